#include "train/step.h"

#include <algorithm>

#include "base/fail.h"
#include "compile/exchanges.h"
#include "compile/frozen_part.h"
#include "compile/gradient.h"
#include "compile/packing.h"
#include "compile/recomputation.h"
#include "graph/noise.h"
#include "graph/ops.h"
#include "model/batch_input.h"
#include "train/muon.h"
#include "train/recipe.h"

namespace headway {
namespace {

constexpr const char* kNormOutput = "@norm";
constexpr std::string_view kTotalPrefix = "total/";

using Assignments = std::vector<std::pair<Tensor, Tensor>>;  // a target and its next value

// Carries what each micro-batch finds to the update. Everything is a sum over tokens until then, so
// the parts simply add up. With one micro-batch there is nothing to carry.
class Totals {
 public:
  explicit Totals(int64_t parts) : parts_(parts) {}

  Tensor sum(Tensor part) {
    if (parts_ == 1) return part;
    Tensor& total = sums_[part.id];
    if (!total) {
      total = new_state(*part.graph, part.shape());
      after_part.emplace_back(total, total + part);
      after_update.emplace_back(total, broadcast(part.graph->constant(0), part.shape()));
    }
    return total;
  }

  // The rows of all the parts, one after another.
  Tensor rows(Tensor part) {
    if (parts_ == 1) return part;
    Graph& graph = *part.graph;
    const int64_t count = part.shape().rows();
    const Shape own{{1, 1, count, part.shape().width()}};
    const Tensor total = new_state(graph, own.with(kHead, parts_ * count));
    const Tensor places =
        micro_batch(graph) * static_cast<double>(count) + iota(graph, kHead, count);
    after_part.emplace_back(total, put(total, reshape(part, own), places));
    return total;
  }

  Assignments after_part;
  Assignments after_update;

 private:
  Tensor new_state(Graph& graph, const Shape& shape) const {
    // Batches of other shapes have as many rows of a sparse table as they have tokens.
    return graph.input({fmt::format("{}{}/{}", kTotalPrefix, after_part.size(), shape.rows()),
                        InputKind::state, shape});
  }

  int64_t parts_;
  std::map<NodeId, Tensor> sums_;
};

// The gradient of a sparse table as a list of rows, and the list of their indices.
std::pair<Tensor, Tensor> rows_of(const Input& parameter, Tensor gradient) {
  if (gradient.op() == Op::add) {
    const auto first = rows_of(parameter, gradient.operand(0));
    const auto second = rows_of(parameter, gradient.operand(1));
    return {concatenate(first.first, second.first, kHead),
            concatenate(first.second, second.second, kHead)};
  }
  if (gradient.op() != Op::scatter) {
    refuse("{} is sparse, so training must use it through 'lookup' alone; remove 'sparse'",
           parameter.name);
  }
  const auto listed = [](Tensor x) {
    return reshape(x, {{1, 1, x.shape().rows(), x.shape().width()}});
  };
  return {listed(gradient.operand(0)), listed(gradient.operand(1))};
}

ParameterGradient total_gradient(const Input& parameter, Tensor gradient, int64_t parts,
                                 Totals& totals) {
  if (!parameter.sparse) return {parameter, totals.sum(gradient)};
  const auto [values, indices] = rows_of(parameter, gradient);
  if (parts > 1 && static_cast<double>(parts * values.shape().rows()) > kIndexLimit)
    refuse("a step may look up at most {} rows of a sparse table; lower --batch", kIndexLimit);
  return {parameter, totals.rows(values), totals.rows(indices)};
}

// All that an update learns from a batch.
struct Findings {
  std::vector<ParameterGradient> gradients;
  Tensor loss;
  Tensor count;                      // of the tokens that are scored
  std::map<NodeId, Tensor> tallies;  // for each `tally` of the architecture's own updates
};

// Replaces each by that of all the ranks together.
void pool_findings(Findings& findings, int64_t ranks) {
  std::vector<Tensor*> sums = {&findings.loss, &findings.count};
  std::vector<Tensor*> lists;
  for (auto& [node, tally] : findings.tallies) sums.push_back(&tally);
  for (ParameterGradient& gradient : findings.gradients) {
    (gradient.rows ? lists : sums).push_back(&gradient.sum);
    if (gradient.rows) lists.push_back(&gradient.rows);
  }
  const auto replace = [](const std::vector<Tensor*>& places, const auto& exchange) {
    std::vector<Tensor> parts(places.size());
    std::ranges::transform(places, parts.begin(), [](const Tensor* place) { return *place; });
    const std::vector<Tensor> wholes = exchange(parts);
    for (size_t i = 0; i < places.size(); ++i) *places[i] = wholes[i];
  };
  replace(sums, sum_over_ranks);
  replace(lists, [&](const auto& parts) { return gather_over_ranks(parts, ranks); });
}

// Takes the updates out of `graph`: those of memories, and those of parameters.
std::pair<Assignments, Assignments> take_updates(Graph& graph) {
  std::pair<Assignments, Assignments> taken;
  for (const NamedNode& update : graph.updates()) {
    const Input input = *std::ranges::find(graph.inputs(), update.name, &Input::name);
    (input.kind == InputKind::state ? taken.first : taken.second)
        .emplace_back(graph.input(input), graph.tensor(update.node));
  }
  graph.clear_updates();
  return taken;
}

void assign(Graph& graph, const Assignments& assignments) {
  for (const auto& [target, value] : assignments) graph.set_update(target, value);
}

Sizes micro_batch_sizes(const StepSettings& settings) {
  Sizes sizes = settings.sizes;
  if (sizes.batch % settings.parts() != 0) {
    refuse("a batch of {} cannot be split into {} equal parts; make --batch a multiple of {}",
           sizes.batch, settings.parts(),
           settings.ranks == 1               ? "--accumulate"
           : settings.recipe.accumulate == 1 ? "the number of ranks"
                                             : "the number of ranks times --accumulate");
  }
  sizes.batch /= settings.parts();
  sizes.ranks = settings.ranks;
  sizes.micro_batches = settings.recipe.accumulate;
  return sizes;
}

// Adds the backward pass and the update of every parameter. Gives the mean loss and the norm.
std::pair<Tensor, Tensor> add_learning(Tensor per_token, std::vector<Input> learned,
                                       const StepSettings& settings, const Assignments& own_updates,
                                       Totals& totals) {
  Graph& graph = *per_token.graph;
  std::erase_if(learned, [](const Input& parameter) { return parameter.rate == 0; });
  std::vector<Tensor> weights;
  weights.reserve(learned.size());
  for (const Input& parameter : learned) weights.push_back(graph.input(parameter));
  const Tensor scored =
      less(-1, graph.input({kTargetsInput, InputKind::data, per_token.shape(), DType::int32}));
  const Gradients found = differentiate(select(scored, per_token, 0), weights);

  Findings findings;
  for (size_t i = 0; i < learned.size(); ++i) {
    // No gradient passes through a `sign`, say, and then a table has no rows to update.
    const Tensor gradient = found.of[i];
    if (learned[i].sparse && gradient.op() == Op::broadcast && gradient.operand(0).constant() == 0)
      continue;
    findings.gradients.push_back(total_gradient(learned[i], gradient, settings.parts(), totals));
  }
  findings.loss = totals.sum(sum_all(found.loss));
  findings.count = totals.sum(sum_all(scored));
  for (const auto& [target, value] : own_updates) {
    substitute(value, [&](Tensor x) {
      if (x.op() != Op::scatter) return Tensor{};
      findings.tallies[x.id] = totals.sum(x);
      return x;
    });
  }
  if (settings.ranks > 1) pool_findings(findings, settings.ranks);

  const Tensor loss = findings.loss;
  const Tensor count = maximum(findings.count, 1);
  const Update update = add_optimizer_update(settings.recipe, findings.gradients, count, loss);
  for (const auto& [target, value] : own_updates) {
    const Tensor whole = substitute(value, [&](Tensor x) {
      return x.op() == Op::scatter ? findings.tallies.at(x.id) : Tensor{};
    });
    graph.set_update(target, select(update.finite, whole, target));
  }
  return {loss / count, update.norm};
}

// Gives the rest of the graph.
Graph split_off_frozen(Graph graph, const std::vector<Input>& parameters,
                       const Workspace& workspace, StepPlans& plans) {
  plans.changing = {kTargetsInput, kTruthsInput};
  for (const NamedNode& update : graph.updates()) plans.changing.insert(update.name);
  for (const Input& parameter : parameters) {
    if (parameter.rate > 0) plans.changing.insert(parameter.name);
  }
  std::optional<FrozenSplit> split = split_frozen(graph, plans.changing);
  if (!split) return graph;
  plans.frozen = make_plan(workspace.tune(std::move(split->frozen)));
  return std::move(split->rest);
}

}  // namespace

std::vector<const Plan*> StepPlans::all() const {
  std::vector plans = accumulate ? std::vector{&*accumulate, &update} : std::vector{&update};
  if (frozen) plans.push_back(&*frozen);
  return plans;
}

double StepPlans::flops() const {
  return count_flops(accumulate ? accumulate->graph : update.graph) *
         static_cast<double>(settings.parts());
}

std::vector<Input> StepPlans::state() const {
  std::vector<Input> lasting;
  for (const Plan* plan : all()) {
    std::ranges::copy_if(plan->graph.inputs(), std::back_inserter(lasting), [](const Input& input) {
      return input.kind == InputKind::state && !input.name.starts_with(kTotalPrefix);
    });
  }
  return lasting;
}

StepPlans plan_step(const Architecture& architecture, const StepSettings& settings,
                    const Workspace& workspace) {
  Graph lowered = lower(architecture, micro_batch_sizes(settings), Mode::training);
  StepPlans plans{settings, parameters_of(lowered)};
  if (plans.parameters.empty())
    refuse("{} has no parameters to train; add a 'param'", architecture.name);
  const std::vector<Input> assigned =
      assign_optimizers(settings.recipe, plans.parameters, hidden_matrices(lowered));
  if (settings.sizes.packed) lowered = for_packed_rows(std::move(lowered)).value();
  if (settings.splits_frozen)
    lowered = split_off_frozen(std::move(lowered), assigned, workspace, plans);
  Graph graph = workspace.tune(std::move(lowered), precision_of(settings.recipe));
  const NodeId forward_end = graph.size();
  const Tensor per_token = graph.tensor(graph.output(kLossOutput));
  std::vector<NamedNode> gauges = graph.outputs();
  std::erase_if(gauges,
                [](const NamedNode& output) { return !output.name.starts_with(kGaugePrefix); });
  graph.clear_outputs();
  const auto [memories, own_updates] = take_updates(graph);

  Totals totals(settings.recipe.accumulate);
  const auto [loss, norm] = add_learning(per_token, assigned, settings, own_updates, totals);
  graph.set_output(kLossOutput, loss);
  graph.set_output(kNormOutput, norm);
  if (settings.recipe.accumulate > 1) {
    assign(graph, totals.after_update);
    plans.update = make_plan(graph);
    graph.clear_outputs();
    graph.clear_updates();
  }
  assign(graph, memories);
  assign(graph, totals.after_part);
  for (const NamedNode& gauge : gauges) graph.set_output(gauge.name, graph.tensor(gauge.node));
  (settings.recipe.accumulate > 1 ? plans.accumulate.emplace() : plans.update) =
      settings.recomputes ? make_plan(with_recomputation(graph, forward_end)) : make_plan(graph);
  plans.update.precision = precision_of(settings.recipe);
  if (plans.accumulate) plans.accumulate->precision = precision_of(settings.recipe);
  return plans;
}

Stepper::Stepper(const StepPlans& plans, Workspace& workspace, FrozenCache* cache)
    : settings_(plans.settings),
      update_(workspace.load(plans.update)),
      cache_(cache),
      batch_(settings_.sizes.batch / settings_.parts(), settings_.sizes.context,
             settings_.sizes.source_steps()) {
  if (plans.accumulate) accumulate_ = workspace.load(*plans.accumulate);
  if (plans.frozen) frozen_.emplace(*plans.frozen, workspace);
}

void Stepper::write_part(int64_t step, int32_t part, const Fill& fill) {
  const int64_t batch = settings_.sizes.batch;
  const int64_t row =
      (settings_.rank * settings_.recipe.accumulate + part) * batch / settings_.parts();
  Program& reader = accumulate_ ? *accumulate_ : update_;
  fill(step * batch + row, batch_);
  write_batch(reader, batch_);
  if (frozen_) cache_->supply(*frozen_, batch_, reader);
  reader.write(kMicroBatchInput, std::array{part});
  reader.write(kNoiseKeyInput, noise_key(settings_.recipe.seed, step, row));
  reader.write(kSharedNoiseKeyInput, noise_key(settings_.recipe.seed, step, 0));
}

StepResult Stepper::run(int64_t step, double learning_rate, const Fill& fill, bool read_ahead) {
  for (int32_t part = 0; part < settings_.recipe.accumulate; ++part) {
    if (part > 0 || step != step_read_ahead_) write_part(step, part, fill);
    if (accumulate_) accumulate_->run();
  }
  set_optimizer_inputs(update_, settings_.recipe, step, learning_rate);
  update_.run();
  step_read_ahead_ = read_ahead ? step + 1 : -1;
  if (read_ahead) write_part(step + 1, 0, fill);
  return {update_.scalar(kLossOutput), update_.scalar(kNormOutput)};
}

std::vector<std::vector<double>> Stepper::time_instructions() {
  std::vector<std::vector<double>> seconds;
  if (accumulate_) seconds.push_back(accumulate_->executable->time_instructions());
  seconds.push_back(update_.executable->time_instructions());
  return seconds;
}

Gauges Stepper::gauges() const {
  const Program& reader = accumulate_ ? *accumulate_ : update_;
  Gauges gauges;
  for (const auto& [name, buffer] : reader.buffers) {
    if (name.starts_with(kGaugePrefix))
      gauges[name.substr(kGaugePrefix.size())] = reader.scalar(name);
  }
  return gauges;
}

}  // namespace headway
