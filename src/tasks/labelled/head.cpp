#include "tasks/labelled/head.h"

#include <algorithm>
#include <array>

#include "base/fail.h"

namespace headway::labelled {
namespace {

constexpr std::array<std::string_view, 5> kKinds = {"classifier", "chooser", "answerer",
                                                    "regressor", "multi-label-classifier"};

}  // namespace

std::string_view kind_of(Output output) { return kKinds.at(static_cast<size_t>(output)); }

std::optional<Output> output_of(const Model& model) {
  const auto* const found = std::ranges::find(kKinds, model.kind);
  if (found == kKinds.end()) return std::nullopt;
  return static_cast<Output>(found - kKinds.begin());
}

Architecture without_memory(Architecture architecture) {
  for (const std::string name : {"memory", "eval_memory"}) {
    const Definition* const defined = architecture.find(name);
    if (defined != nullptr && !defined->is_function) apply_setting(architecture, name + "=0");
  }
  return architecture;
}

void add_head(Model& model, Output output, const std::vector<std::string>& labels,
              bool weighs_classes) {
  const std::string& name = model.architecture.name;
  if (model.architecture.find("final") == nullptr)
    refuse(
        "{} does not define 'final', the values before its logits, so a head has nothing to read",
        name);
  model.kind = kind_of(output);
  model.fields[kLabels] = labels;
  const std::string head =
      output == Output::span ? "score_ends(final)"
      : output == Output::score
          ? "score_number(pooled)"
          : fmt::format("score_labels(pooled, {})", output == Output::choice ? 2 : labels.size());
  const char* const loss = output == Output::score    ? "number_loss(task_logits)"
                           : output == Output::labels ? "labels_loss(task_logits)"
                           : weighs_classes           ? "class_loss(task_logits)"
                                                      : "cross_entropy(task_logits, targets)";
  // The last token of a small language model knows little of the others.
  const bool averages = !model.bidirectional && model.tokenizer.imported() == nullptr &&
                        model.architecture.find("pooled") == nullptr;
  model.architecture =
      with_definitions(with_library(without_memory(model.architecture), "heads"),
                       fmt::format("{} = {}\n{} = {}\n{}", kTaskLogits, head, kTaskLoss, loss,
                                   averages ? "pooled = running_mean(final)" : ""));
  if (has_memory(lower(model.architecture, model.sizes(1), Mode::training)))
    refuse(
        "{} has a memory that 'memory = 0' does not turn off, and a task's examples do not follow "
        "one another",
        name);
}

Spread spread_of(const Model& model) {
  return {number_of(model.architecture, "task_mean", model.sizes(1)).value_or(0),
          number_of(model.architecture, "task_deviation", model.sizes(1)).value_or(1)};
}

void set_spread(Model& model, const Spread& spread) {
  model.architecture = with_definitions(
      model.architecture,
      fmt::format("task_mean = {:.9g}\ntask_deviation = {:.9g}", spread.mean, spread.deviation));
}

bool pools_text(const Model& model) {
  return model.bidirectional &&
         !is_encoder(lower(model.architecture, model.sizes(1), Mode::inference));
}

Sizes sizes_for(const Model& model, const PairShape& shape) {
  Sizes shorter = model.sizes(shape.rows);
  shorter.longest = model.context;
  shorter.context = std::min(shape.source, model.context);
  try {
    const Graph graph = lower(model.architecture, shorter, Mode::inference);
    if (model.bidirectional && !is_encoder(graph))
      shorter.source = std::exchange(shorter.context, 1);
    return shorter;
  } catch (const InputError&) {
    return model.sizes(shape.rows);  // some layers, such as Transformer-XL's, need it all
  }
}

}  // namespace headway::labelled
