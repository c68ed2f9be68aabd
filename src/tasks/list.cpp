#include "tasks/list.h"

#include "base/fail.h"
#include "data/chats.h"

namespace headway {

const Task& task_named(std::string_view kind) {
  for (const Task* task : all_tasks()) {
    if (task->kind == kind) return *task;
  }
  refuse("a model of the kind \"{}\" needs a newer Headway", kind);
}

const Task& task_of(const Model& model, const Provenance& provenance) {
  return provenance.objective == kRepliesObjective ? chat_task() : task_of(model);
}

const Task& choose_task(const DataRequest& request, const std::function<bool()>& encoder_at_hand) {
  const size_t named = request.training_files().size() - request.files.size();
  if (named + (request.files.empty() ? 0 : 1) > (request.source.empty() ? 1 : 2))
    refuse("train on one kind of data: FILE, or --source and --target, or --pairs, or --trees");
  if (!request.trees.empty() && !request.valid_source.empty())
    refuse("give the validation trees with --valid");
  const std::string& objective = request.objective;
  if (named > 0 && !objective.empty() && objective != "next")
    refuse("--objective {} is for plain text, and not for pairs", objective);
  if (named > 0 && !(request.include.empty() && request.exclude.empty()))
    refuse("--include and --exclude are for folders of text; leave them out");
  // Its records decide what kind of head it has.
  if (!request.labelled.empty()) return labelled_task(labelled::Output::label);
  if (named > 0) return request.trees.empty() ? translator_task() : parser_task();

  if (!request.files.empty() &&
      !(request.valid_source + request.valid_target + request.normalize).empty()) {
    refuse(
        "--valid-source, --valid-target and --normalize are for pairs, and FILE is plain text; for "
        "a file of pairs, use --pairs");
  }
  if (objective == kRepliesObjective) return chat_task();
  // Masking is all that an encoder can learn from, so it needs no --objective.
  if (objective == "masked" || (objective.empty() && encoder_at_hand())) return encoder_task();
  return objective == "spans" ? denoiser_task() : language_task();
}

const Task& choose_new_task(const DataRequest& request, bool has_parent,
                            const std::function<bool()>& encoder_at_hand) {
  const Task& named = choose_task(request, encoder_at_hand);
  const ColumnOptions& columns = request.columns;
  const bool is_labelled = named.form == kLabelled;
  if ((&named != &language_task() && !is_labelled) || request.training_files().empty() ||
      !(request.objective + columns.task + columns.label + columns.answer + columns.learn)
           .empty() ||
      request.text_fields.size() + columns.texts.size() + columns.choices.size() > 0)
    return named;
  const ChatEvidence found = look_for_chats(
      request.training_files()[0], request.encoding.empty() ? columns.encoding : request.encoding);
  if (!found.holds_chats || (found.has_text && !has_parent) ||
      (is_labelled && (found.may_be_labelled || encoder_at_hand())))
    return named;
  return chat_task();
}

void check_same_task(const DataRequest& request, const Task& stored, const fs::path& folder) {
  const Task& wanted = choose_task(request, [] { return false; });
  if (stored.form == kChats && wanted.form != kPairs && request.objective.empty()) return;
  if (stored.form == kLabelled && wanted.form != kLabelled)
    refuse("{} was begun by finetune; to continue it, repeat that command with --resume",
           folder.string());
  if (request.training_files().empty() || &wanted == &stored) return;
  if (wanted.form == stored.form && wanted.form != kPairs && request.objective.empty()) return;
  refuse("{} began with another {}; choose a new --out", folder.string(),
         wanted.form == kText && stored.form == kText ? "--objective" : "kind of data");
}

}  // namespace headway
