#include "train/step.h"

#include "compile/gradient.h"
#include "graph/noise.h"
#include "graph/ops.h"
#include "support/fail.h"

namespace headway {
namespace {

constexpr const char* kNormOutput = "@norm";

// Everything is a sum over tokens until the update, so micro-batches simply add up.
struct Sums {
  Tensor loss;
  Tensor count;
  std::vector<Tensor> gradients;
};

std::vector<Tensor> inputs_in(Graph& graph, const std::vector<Input>& inputs) {
  std::vector<Tensor> tensors;
  tensors.reserve(inputs.size());
  for (const Input& input : inputs) tensors.push_back(graph.input(input));
  return tensors;
}

Sums add_backward_pass(Graph& graph, const std::vector<Input>& parameters) {
  const Tensor per_token = graph.tensor(graph.output(kLossOutput));
  graph.clear_outputs();
  const Tensor scored =
      less(-1, graph.input({kTargetsInput, InputKind::data, per_token.shape(), DType::int32}));
  const Gradients gradients =
      differentiate(select(scored, per_token, 0), inputs_in(graph, parameters));
  return {sum_all(gradients.loss), sum_all(scored), gradients.of};
}

void add_update(const AdamW& optimizer, const std::vector<Input>& parameters, const Sums& sums) {
  Graph& graph = *sums.loss.graph;
  const Tensor count = maximum(sums.count, 1);
  graph.set_output(kLossOutput, sums.loss / count);
  graph.set_output(kNormOutput, add_adamw_update(optimizer, inputs_in(graph, parameters),
                                                 sums.gradients, count, sums.loss));
}

// The running sums, as state.
Sums totals_in(Graph& graph, const std::vector<Input>& parameters) {
  Sums totals{graph.input({"total/@loss", InputKind::state, {}}),
              graph.input({"total/@count", InputKind::state, {}}),
              {}};
  for (const Input& parameter : parameters)
    totals.gradients.push_back(graph.input(state_like(parameter, "total/")));
  return totals;
}

std::vector<Tensor> listed(const Sums& sums) {
  std::vector<Tensor> all = sums.gradients;
  all.insert(all.end(), {sums.loss, sums.count});
  return all;
}

}  // namespace

std::vector<const Plan*> StepPlans::all() const {
  return accumulate ? std::vector{&*accumulate, &update} : std::vector{&update};
}

double StepPlans::flops() const {
  return count_flops(accumulate ? accumulate->graph : update.graph) *
         static_cast<double>(settings.micro_batches);
}

StepPlans plan_step(const Architecture& architecture, const StepSettings& settings,
                    const Workspace& workspace) {
  Sizes sizes = settings.sizes;
  if (sizes.batch % settings.micro_batches != 0) {
    refuse(
        "a batch of {} cannot be split into {} equal parts; make --batch a multiple of "
        "--accumulate",
        sizes.batch, settings.micro_batches);
  }
  sizes.batch /= settings.micro_batches;
  Graph lowered = lower(architecture, sizes, Mode::training);
  StepPlans plans{settings, parameters_of(lowered)};
  if (plans.parameters.empty())
    refuse("{} has no parameters to train; add a 'param'", architecture.name);
  Graph graph = workspace.tune(std::move(lowered));
  const Sums sums = add_backward_pass(graph, plans.parameters);
  if (settings.micro_batches == 1) {
    add_update(settings.optimizer, plans.parameters, sums);
    plans.update = make_plan(graph);
    return plans;
  }

  const std::vector<Tensor> parts = listed(sums);
  const std::vector<Tensor> totals = listed(totals_in(graph, plans.parameters));
  for (size_t i = 0; i < parts.size(); ++i) graph.set_update(totals[i], totals[i] + parts[i]);
  plans.accumulate = make_plan(graph);

  Graph update;
  const Sums finished = totals_in(update, plans.parameters);
  add_update(settings.optimizer, plans.parameters, finished);
  for (const Tensor total : listed(finished))
    update.set_update(total, broadcast(update.constant(0), total.shape()));
  plans.update = make_plan(update);
  return plans;
}

Stepper::Stepper(const StepPlans& plans, Workspace& workspace)
    : settings_(plans.settings),
      update_(workspace.load(plans.update)),
      batch_(settings_.sizes.batch / settings_.micro_batches, settings_.sizes.context) {
  if (plans.accumulate) accumulate_ = workspace.load(*plans.accumulate);
}

StepResult Stepper::run(int64_t step, double rate, const Fill& fill) {
  const int64_t batch = settings_.sizes.batch;
  Program& reader = accumulate_ ? *accumulate_ : update_;
  for (int64_t row = 0; row < batch; row += batch / settings_.micro_batches) {
    fill(step * batch + row, batch_);
    reader.write(kTokensInput, batch_.tokens);
    reader.write(kTargetsInput, batch_.targets);
    reader.write(kNoiseKeyInput, noise_key(settings_.seed, step, row));
    if (accumulate_) accumulate_->run();
  }
  set_adamw_inputs(update_, settings_.optimizer, step, rate);
  update_.run();
  return {update_.scalar(kLossOutput), update_.scalar(kNormOutput)};
}

}  // namespace headway
