// Runs a language model or a translator a few tokens at a time, with caches of what it will need
// again. An Engine is compiled once, and serves any number of Rows.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "arch/lower.h"
#include "backend/workspace.h"
#include "compile/hoisting.h"

namespace headway {

// For a graph that runs many times on the same weights.
Plan inference_plan(Graph graph, const Workspace& workspace);

// A translator's logits, split into what follows from the source alone and the rest.
Hoisted hoist_encoder(const Graph& lowered, std::string_view prefix);

// A language model has all but `copy`. A translator has that and `step`.
enum class Pass : uint8_t {
  step,      // one token, and its logits; a translator's are log-probabilities
  chunk,     // a part of a prompt, and no logits
  tail,      // a quarter as many, for its end
  score,     // a few tokens, and their logits
  prepare,   // what is the same for every token of a segment
  remember,  // moves a whole segment into the model's memory
  copy,      // between the caches of a translator's rows
};
constexpr size_t kPasses = 7;

class Engine {
 public:
  // Refuses a model that does not fit in memory. The caller may fill in the `weights` afterwards.
  Engine(const Architecture& architecture, const Sizes& sizes, Workspace& weights,
         int64_t chunk = 48);

  [[nodiscard]] const Sizes& sizes() const { return sizes_; }
  [[nodiscard]] const Graph& graph() const { return graph_; }
  // What is computed once for a segment or a source, and its states.
  [[nodiscard]] const Graph& hoisted() const { return hoisted_.prepare; }
  // How many it takes of each row.
  [[nodiscard]] int64_t tokens_in(Pass pass) const;

 private:
  friend class Rows;

  const Plan& plan(Pass pass);
  [[nodiscard]] Graph graph_for(Pass pass);

  Sizes sizes_;
  int64_t chunk_;
  Workspace weights_;
  Graph graph_;
  Hoisted hoisted_;
  std::array<std::optional<Plan>, kPasses> plans_;
  int64_t growth_ = 0;  // bytes that each further token adds to the caches of a Rows
};

// A batch of the engine's size, with caches of its own.
class Rows {
 public:
  // Refuses if the caches do not fit in memory, unless they grow with use.
  explicit Rows(std::shared_ptr<Engine> engine);

  [[nodiscard]] const Engine& engine() const { return *engine_; }
  Workspace& workspace() { return workspace_; }
  Program& program(Pass pass);

  // Sets what that pass will read: each row's tokens, and how many its caches hold before them.
  // Throws if there is no memory for them to grow.
  void give(Pass pass, std::span<const int32_t> tokens, std::span<const int32_t> positions);
  // In one reading of the weights. Each gets the bits that it would get alone.
  static void run(Pass pass, std::span<Rows* const> all);

  // Between places in the caches, which are [rows, context].
  void copy_cached(std::span<const int32_t> from, std::span<const int32_t> to);

 private:
  std::shared_ptr<Engine> engine_;
  Workspace workspace_;
  std::array<Program, kPasses> programs_;
  int64_t room_ = 0;  // tokens that there was found to be memory for
};

}  // namespace headway
