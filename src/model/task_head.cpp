#include "model/task_head.h"

#include "base/fail.h"

namespace headway {

Architecture without_memory(Architecture architecture) {
  for (const std::string name : {"memory", "eval_memory"}) {
    const Definition* const defined = architecture.find(name);
    if (defined != nullptr && !defined->is_function) apply_setting(architecture, name + "=0");
  }
  return architecture;
}

void add_task_head(Model& model, ModelKind kind, std::vector<std::string> labels) {
  const std::string& name = model.architecture.name;
  if (model.architecture.find("final") == nullptr)
    refuse(
        "{} does not define 'final', the values before its logits, so a head has nothing to read",
        name);
  model.kind = kind;
  model.labels = std::move(labels);
  const std::string head = kind == ModelKind::answerer
                               ? "score_ends(final)"
                               : fmt::format("score_labels(pooled, {})",
                                             kind == ModelKind::chooser ? 2 : model.labels.size());
  model.architecture = with_definitions(with_library(without_memory(model.architecture), "heads"),
                                        fmt::format("{} = {}", kTaskLogits, head));
  if (has_memory(lower(model.architecture, model.sizes(1), Mode::training)))
    refuse(
        "{} has a memory that 'memory = 0' does not turn off, and a task's examples do not follow "
        "one another",
        name);
}

}  // namespace headway
