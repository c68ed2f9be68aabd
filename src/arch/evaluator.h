// Runs an architecture's definitions. Their tensor operations add nodes to a graph.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "arch/builtins.h"
#include "arch/names.h"
#include "arch/trace.h"

namespace headway {

constexpr size_t kMostBlocks = 1024;
constexpr NodeId kMostNodes = 200'000;

class Evaluator final : public BuildContext {
 public:
  // Adds what it meets to `trace`, if there is one.
  Evaluator(const Architecture& architecture, const Sizes& sizes, Mode mode, Graph& graph,
            Trace* trace = nullptr);

  // A definition is evaluated once, when first needed, so layers can share its value.
  Value value_of(const Definition& definition);
  [[nodiscard]] const std::map<std::string, Value>& known_values() const { return values_; }

  Graph& graph() override { return graph_; }
  [[nodiscard]] const Sizes& sizes() const override { return sizes_; }
  [[nodiscard]] Mode mode() const override { return mode_; }
  [[nodiscard]] std::optional<int> layer() const override { return layer_; }
  [[nodiscard]] int64_t branches() const override { return branches_; }
  Tensor parameter(const std::vector<int64_t>& dims, Input settings,
                   const std::string& suffix) override;
  Effects& effects() override { return effects_; }
  int64_t new_noise_stream() override { return noise_streams_++; }
  Value stack(Value x, const Pattern& blocks) override;

 private:
  using Locals = std::map<std::string, Value>;
  using Arguments = std::vector<std::pair<std::string, Value>>;  // unnamed ones have empty names

  Value evaluate(const Expression& e, Locals& locals);
  Value evaluate_unguarded(const Expression& e, Locals& locals);
  Value evaluate_block(const Expression& block, Locals locals);
  Value evaluate_call(const Expression& e, Locals& locals);
  Value evaluate_branches(const Expression& e, Locals locals);
  Pattern evaluate_pattern(const Expression& e);
  Value look_up(const std::string& name, const Locals& locals);
  Value call(const Function& function, const Arguments& arguments);
  Value call_in_scope(const Function& function, const Arguments& arguments);
  Value evaluate_body(const Definition& function, Locals& locals);
  [[nodiscard]] std::string blame(const Place& place) const;

  const Architecture& architecture_;
  Sizes sizes_;
  Mode mode_;
  Graph& graph_;
  Trace* trace_;
  std::map<std::string, const Definition*> definitions_;
  std::map<std::string, Value> values_;
  std::set<const Definition*> unfinished_;  // values being evaluated
  std::set<const Definition*> calls_;       // functions being called
  std::vector<const Place*> call_sites_;
  std::vector<std::string> scope_;  // the bindings that a new parameter is named after
  // A definition that uses what it replaces puts a mark in the scope, so that its own parameters
  // take no older name. What it replaces is called in the scope from before that mark.
  std::map<const Definition*, std::string> version_marks_;
  std::map<std::string_view, std::vector<std::string>> unmarked_scopes_;  // by original name
  std::map<std::string, int> parameter_counts_;
  std::set<std::string> parameter_names_;
  std::optional<int> layer_;
  int64_t branches_ = 1;
  int height_ = 0;  // for the trace: of the calls made so far by the function being run
  Effects effects_;
  int64_t noise_streams_ = 0;
  int depth_ = 0;
  int64_t steps_ = 0;
};

}  // namespace headway
