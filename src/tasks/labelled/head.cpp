#include "tasks/labelled/head.h"

#include <algorithm>
#include <array>

#include "base/fail.h"

namespace headway::labelled {
namespace {

constexpr std::array<std::string_view, 3> kKinds = {"classifier", "chooser", "answerer"};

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

void add_head(Model& model, Output output, const std::vector<std::string>& labels) {
  const std::string& name = model.architecture.name;
  if (model.architecture.find("final") == nullptr)
    refuse(
        "{} does not define 'final', the values before its logits, so a head has nothing to read",
        name);
  model.kind = kind_of(output);
  model.fields[kLabels] = labels;
  const std::string head =
      output == Output::span
          ? "score_ends(final)"
          : fmt::format("score_labels(pooled, {})", output == Output::choice ? 2 : labels.size());
  model.architecture = with_definitions(with_library(without_memory(model.architecture), "heads"),
                                        fmt::format("{} = {}", kTaskLogits, head));
  if (has_memory(lower(model.architecture, model.sizes(1), Mode::training)))
    refuse(
        "{} has a memory that 'memory = 0' does not turn off, and a task's examples do not follow "
        "one another",
        name);
}

Sizes sizes_for(const Model& model, const PairShape& shape) {
  Sizes shorter = model.sizes(shape.rows);
  shorter.longest = model.context;
  shorter.context = std::min(shape.source, model.context);
  try {
    lower(model.architecture, shorter, Mode::inference);
    return shorter;
  } catch (const InputError&) {
    return model.sizes(shape.rows);  // some layers, such as Transformer-XL's, need it all
  }
}

}  // namespace headway::labelled
