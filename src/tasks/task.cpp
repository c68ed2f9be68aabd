#include "tasks/task.h"

#include <algorithm>
#include <array>

#include "base/fail.h"

namespace headway {

bool Task::can(Use use) const { return std::ranges::count(uses, use) > 0; }

void Task::check_parent(const StoredModel& parent) const {
  if (parent.model.kind != kind) refuse_kind(parent, noun);
}

void Task::check_architecture(const Architecture& architecture, const Sizes& sizes) const {
  const Graph graph = lower(architecture, sizes, Mode::training);
  check_not_encoder(architecture, graph);
  if (!reads_source(graph)) {
    refuse("{} never reads source(), so it cannot be {}; use --arch transformer, or extend that",
           architecture.name, noun);
  }
  check_no_memory(architecture, graph);
}

void check_not_encoder(const Architecture& architecture, const Graph& graph) {
  if (architecture.find("logits") == nullptr)
    refuse("{} is a classifier, so it learns from a labelled file, with 'headway finetune'",
           architecture.name);
  if (is_encoder(graph))
    refuse("{} is an encoder alone, so it learns from plain text, with --objective masked",
           architecture.name);
}

void check_no_memory(const Architecture& architecture, const Graph& graph) {
  if (has_memory(graph))
    refuse("{} has a memory, but pairs do not follow one another", architecture.name);
}

void require_use(const StoredModel& stored, Use use) {
  constexpr std::array kWanted = {"a language model",   "a language model",
                                  "a translator",       "a parser",
                                  "a fine-tuned model", "a language model or an encoder"};
  if (!task_of(stored.model).can(use)) refuse_kind(stored, kWanted.at(static_cast<size_t>(use)));
}

StoredModel open_model(const fs::path& folder, Use use) {
  StoredModel stored = open_model(folder);
  require_use(stored, use);
  return stored;
}

void refuse_kind(const StoredModel& stored, std::string_view wanted) {
  const Task& own = task_of(stored.model);
  refuse("{} is {}, not {}; use {}", stored.folder.string(), own.noun, wanted, own.advice);
}

}  // namespace headway
