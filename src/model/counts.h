// What an architecture's `counts.` definitions add to a language model (docs/counts.md).
#pragma once

#include "data/counts/counting.h"
#include "data/counts/mixture.h"
#include "model/model.h"

namespace headway {

struct CountsWanted {
  CountSettings table{};
  int64_t cache_tokens = 0;
};

// None for a model with a task's head. Throws if one is out of range.
CountsWanted counts_wanted(const Model& model);
bool mixes_counts(const Model& model);

// Nothing unless it mixes counts. `read_gate` gives it its gate.
std::optional<Mixture> mixture_of(const Model& model);

// It is stored with the weights, but is fitted on held-out text and not by training's steps.
Input gate_parameter();
void read_gate(Workspace& workspace, Mixture& mixture);

// The `final` values of a program's latest run: a row for each token, which may be empty.
class States {
 public:
  States() = default;
  // For the programs of a graph from `lower`.
  explicit States(const Graph& graph);

  void read(const Program& program, int64_t tokens);
  std::span<const float> operator[](int64_t token) const {
    return std::span(values_).subspan(token * width_, width_);
  }

 private:
  int64_t width_ = 0;
  std::vector<float> values_;
};

// Gives a model the table of the text that it is about to learn from, of at most so many tokens.
// It keeps the largest of the tables that it had.
void count_text(Model& model, const TokenFile& text, int64_t most_tokens, int threads);

}  // namespace headway
