// Writes what the CPU back end computes for an architecture, for test_parity.py to compare with
// PyTorch: the starting weights, the logits and gradients of a second batch, then the losses and
// weights of ten steps.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "backend/cpu/cpu.h"
#include "base/numbers.h"
#include "compile/gradient.h"
#include "graph/noise.h"
#include "graph/ops.h"
#include "imported.h"
#include "model/batch_input.h"
#include "model/tensor_file.h"
#include "model/weights.h"
#include "tasks/text/text_task.h"
#include "train/muon.h"
#include "train/recipe.h"
#include "train/step.h"

namespace headway {
namespace {

constexpr Sizes kSizes{.vocab = 101, .context = 150, .batch = 3, .source = 61};
constexpr int kSteps = 10;
constexpr double kRate = 3e-3;

// Rows of three lengths on each side, with noise for padding.
void pad(Batch& batch) {
  batch.source.resize(kSizes.batch * kSizes.source);
  for (size_t i = 0; i < batch.source.size(); ++i)
    batch.source[i] = static_cast<TokenId>(fold_in(7, i) % kSizes.vocab);
  batch.source_lengths = {kSizes.source, 1, kSizes.source / 2};
  std::fill_n(&batch.targets[kSizes.context / 3], kSizes.context - kSizes.context / 3, -1);
  std::fill_n(&batch.targets[kSizes.context + 1], kSizes.context - 1, -1);
}

void fill(int64_t first, Batch& batch) {
  std::ranges::fill(batch.past, first / kSizes.batch * kSizes.context);
  for (size_t i = 0; i < batch.tokens.size(); ++i) {
    batch.tokens[i] = static_cast<TokenId>(fold_in(first, i) % kSizes.vocab);
    batch.targets[i] = static_cast<TokenId>(fold_in(first, i + 1) % kSizes.vocab);
  }
}

// The uniform numbers that a step draws, if they are one row, as the sampled softmax's are.
std::vector<float> draws_of(const Graph& graph, int64_t step) {
  std::vector<float> draws;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (node.op != Op::random) continue;
    const RowNoise row = row_noise(noise_key(0, step, 0).data(), node.attributes.index, 0);
    for (int64_t i = 0; i < node.shape.width(); ++i) draws.push_back(noise_at(row, i));
  }
  return draws;
}

// Saves the logits, and the gradients of the mean loss. The first batch only fills the memory.
void dump_second_pass(const Architecture& architecture, Mode mode,
                      const std::vector<Input>& parameters, const fs::path& path) {
  Workspace workspace(make_cpu_backend());
  Graph graph = workspace.tune(lower(architecture, kSizes, mode));
  std::vector<Input> saved;
  const auto save = [&](const Input& state, Tensor value) {
    graph.set_update(graph.input(saved.emplace_back(state)), value);
  };
  const Tensor logits = graph.tensor(graph.output(kLogitsOutput));
  save({"logits@", InputKind::state, logits.shape()}, logits);

  std::vector<Tensor> weights;
  for (const Input& parameter : parameters_of(graph)) weights.push_back(graph.input(parameter));
  const Tensor per_token = graph.tensor(graph.output(kLossOutput));
  const Tensor targets =
      graph.input({kTargetsInput, InputKind::data, per_token.shape(), DType::int32});
  const Tensor loss = select(less(targets, 0), 0, per_token) / (kSizes.batch * kSizes.context);
  const Gradients gradients = differentiate(loss, weights);
  for (size_t i = 0; i < weights.size(); ++i) {
    save(state_like(graph.input_of(weights[i].id), "gradient/"), gradients.of[i]);
  }

  Program program = workspace.load(make_plan(graph));
  Batch batch(kSizes.batch, kSizes.context);
  for (const int64_t first : {int64_t{0}, kSizes.batch}) {
    initialise_with_noise(workspace, parameters, 1);  // again, as a pass moves centroids
    fill(first, batch);
    if (reads_source(graph)) pad(batch);
    write_batch(program, batch);
    program.write(kNoiseKeyInput, noise_key(0, first / kSizes.batch, 0));
    program.run();
  }
  save_tensors(path, workspace, saved);
  const nlohmann::json data = {{"tokens", batch.tokens},
                               {"targets", batch.targets},
                               {"source", batch.source},
                               {"lengths", batch.source_lengths}};
  write_file(path.parent_path() / "batch.json", data.dump());
}

void dump(const fs::path& folder, const Architecture& architecture) {
  Workspace workspace(make_cpu_backend());
  Recipe recipe = recipe_of(architecture, kSizes);
  recipe.clip = 0.25;
  recipe.seed = 0;  // as in draws_of
  const StepPlans plans = plan_step(architecture, {kSizes, recipe}, workspace);
  initialise_with_noise(workspace, plans.parameters, 1);
  save_tensors(folder / "before.safetensors", workspace, plans.parameters);
  dump_second_pass(architecture, Mode::training, plans.parameters, folder / "training.safetensors");
  dump_second_pass(architecture, Mode::inference, plans.parameters,
                   folder / "inference.safetensors");

  nlohmann::json run = {{"batch", kSizes.batch}, {"rate", kRate}, {"clip", recipe.clip}};
  const Graph training = lower(architecture, kSizes, Mode::training);
  const auto hidden = hidden_matrices(training);
  for (const Input& parameter : assign_optimizers(recipe, plans.parameters, hidden))
    run["parameters"][parameter.name] =
        nlohmann::json::array({parameter.optimizer, parameter.rate});
  Stepper stepper(plans, workspace);
  for (int step = 0; step < kSteps; ++step) {
    nlohmann::json entry;
    const StepResult result = stepper.run(step, kRate, [&](int64_t first, Batch& batch) {
      fill(first, batch);
      entry = {{"tokens", batch.tokens}, {"targets", batch.targets}};
    });
    entry["draws"] = draws_of(training, step);
    entry["loss"] = result.loss;
    entry["norm"] = result.gradient_norm;
    run["steps"].push_back(entry);
  }
  save_tensors(folder / "after.safetensors", workspace, plans.parameters);
  write_file(folder / "run.json", run.dump());
}

}  // namespace
}  // namespace headway

int main(int argc, char** argv) try {
  if (argc < 3) throw std::invalid_argument("usage: parity_dump FOLDER ARCH|MODEL [KEY=VALUE]...");
  if (std::filesystem::is_directory(argv[2])) {
    headway::dump_imported(argv[1], argv[2]);
    return 0;
  }
  headway::Architecture architecture = headway::load_architecture(argv[2]);
  for (int i = 3; i < argc; ++i) headway::apply_setting(architecture, argv[i]);
  headway::dump(argv[1], architecture);
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
