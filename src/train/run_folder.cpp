#include "train/run_folder.h"

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "cluster/agreement.h"
#include "train/metrics.h"
#include "train/replicas.h"

namespace headway {
namespace {

using nlohmann::json;

constexpr const char* kLockFile = ".headway-lock";
constexpr const char* kCheckpointFolder = "checkpoint";
// Exists from before the first file of a run is written until the last one is.
constexpr const char* kStartingMark = "checkpoint/starting";

template <typename State, typename Visit>
void for_each_state_field(State& state, const Visit& visit) {
  visit("step", state.step);
  visit("train_seconds", state.times.train);
  visit("prepare_seconds", state.times.prepare);
  visit("valid_seconds", state.times.validate);
  visit("save_seconds", state.times.save);
  visit("smoothed_loss", state.smoothed_loss);
  visit("gauges", state.gauges);
  visit("validated_step", state.validated_step);
  visit("validated_progress", state.validated_progress);
  visit("best_step", state.best_step);
  visit("best_tokens", state.best.tokens);
  visit("best_bytes", state.best.bytes);
  visit("best_nats", state.best.nats);
  visit("worse_validations", state.worse_validations);
  visit("metrics_bytes", state.metrics_bytes);
  visit("stop_reason", state.stop_reason);
  visit("finished", state.finished);
}

const char* learned_file(const Model& model) {
  return model.architecture.adapter ? kAdapterFile : kWeightsFile;
}

void check_not_foreign(const fs::path& folder, const std::string& name) {
  if (is_foreign_file(folder, name))
    refuse("{} already holds a model's file, {}, that Headway did not write; choose another --out",
           folder.string(), name);
}

}  // namespace

RunFolder::RunFolder(fs::path folder, const Cluster& ranks)
    : folder_(std::move(folder)),
      path_(folder_),
      ranks_(ranks),
      created_(writes() && !fs::exists(folder_)) {
  if (!writes()) return;
  create_folder(folder_);
  for (;;) {
    File lock = File::append(folder_ / kLockFile);
    if (!try_lock(lock))
      refuse("another run is using {}; wait for it, or choose another --out", folder_.string());
    // The last owner deletes the file as it leaves, and may have done so since it was opened.
    if (!is_still_named(lock)) continue;
    lock_ = std::move(lock);
    break;
  }
  install_finished_replacement(folder_);
  for (const fs::path& place : {folder_, replacement_in(folder_)}) {
    remove_abandoned_files(place);
    remove_abandoned_files(place / kCheckpointFolder);
  }
}

RunFolder::~RunFolder() {
  if (!writes()) return;
  std::error_code ignored;
  fs::remove(folder_ / kLockFile, ignored);
  if (created_) fs::remove(folder_, ignored);  // succeeds only if the run never started
}

bool RunFolder::has_model() const {
  return on_any(ranks_, writes() && fs::exists(latest_run_in(folder_) / kConfigFile));
}

void RunFolder::claim(bool overwrite) {
  if (!writes() || (!fs::exists(folder_ / kConfigFile) && fs::exists(folder_ / kStartingMark)))
    return;
  const bool is_own = holds_own_model(folder_);
  if (is_own && overwrite) {
    path_ = replacement_in(folder_);
  } else if (is_own) {
    refuse(
        "{} already holds a model; choose another --out, continue it with --resume, or replace it "
        "with --overwrite",
        folder_.string());
  } else {
    for (const char* name : kModelFiles) check_not_foreign(folder_, name);
  }
}

void RunFolder::start(const Model& model, const std::string& training, Workspace& workspace,
                      const std::vector<Input>& parameters, const RunState& state,
                      const std::function<void(const fs::path&)>& write_frozen) {
  copy_from_first_rank(ranks_, workspace, parameters);
  if (!writes()) return;
  if (path_ != folder_) {
    check_not_foreign(folder_, model.tokenizer.file_name());
    check_not_foreign(folder_, learned_file(model));
    for (size_t i = 0; i < model.tables.size(); ++i) check_not_foreign(folder_, kCountsFiles.at(i));
  }
  if (!curves_folder_.empty()) curves_.emplace(curves_folder_, 0);
  if (path_ == folder_) fs::remove_all(replacement_in(folder_));
  create_folder(path_ / kCheckpointFolder);
  File::append(path_ / kStartingMark).sync();
  fs::remove(path_ / kConfigFile);  // first, as it makes the rest a model
  for (const char* name : kModelFiles) fs::remove(path_ / name);
  metrics_ = File::append(path_ / kMetricsFile);
  if (model.architecture.adapter) write_frozen(path_ / kWeightsFile);
  save_weights(model, workspace, parameters);
  save_checkpoint(workspace, state.finished ? std::vector<Input>() : parameters, state);
  save_description(path_, model, training);
  fs::remove(path_ / kStartingMark);
}

RunState RunFolder::resume() {
  if (writes()) path_ = latest_run_in(folder_);
  RunState state = read_run_state(path_, ranks_);
  if (!writes()) return state;
  fs::remove(path_ / kStartingMark);
  if (state.finished) return state;
  if (!curves_folder_.empty()) curves_.emplace(curves_folder_, state.step + 1);
  metrics_ = File::append(path_ / kMetricsFile);
  if (metrics_->size() > state.metrics_bytes) metrics_->truncate(state.metrics_bytes);
  return state;
}

void RunFolder::load_checkpoint(Workspace& workspace, const std::vector<Input>& tensors) const {
  load_pooled(ranks_, path_ / kCheckpointFile, workspace, tensors);
}

void RunFolder::load_weights(const Model& model, Workspace& workspace,
                             const std::vector<Input>& parameters) const {
  load_pooled(ranks_, path_ / learned_file(model), workspace, parameters);
}

void RunFolder::save_weights(const Model& model, Workspace& workspace,
                             const std::vector<Input>& parameters) const {
  // A table of n-grams for many labels would be most of a folder, and needs few digits.
  constexpr int64_t kLargeTable = 1'000'000;
  std::vector<Input> stored = parameters;
  for (Input& one : stored) {
    if (model.tokenizer.gives_ngrams() && one.sparse && one.shape.size() > kLargeTable)
      one.storage = Storage::bf16;
  }
  save_pooled(ranks_, path_ / learned_file(model), workspace, stored);
}

void RunFolder::save_checkpoint(Workspace& workspace, const std::vector<Input>& tensors,
                                RunState state) {
  if (metrics_) {
    metrics_->sync();
    state.metrics_bytes = metrics_->size();
  }
  json stored;
  for_each_state_field(state, [&](const char* key, const auto& field) { stored[key] = field; });
  stored.update({{"tokens", state.tokens},
                 {"validations", state.validations},
                 {"check_share", state.check_share},
                 {"count_seconds", state.count_seconds},
                 {"fit_seconds", state.fit_seconds},
                 {"best_share", state.best.share}});
  if (std::isfinite(state.loss_before))
    stored.update({{"loss_before", state.loss_before}, {"loss_after", state.loss_after}});
  if (std::isfinite(state.best.quality)) stored["best_quality"] = state.best.quality;
  if (!state.best.metric.empty())
    stored.update({{"best_metric", state.best.metric}, {"best_breakdown", state.best.breakdown}});
  save_pooled(ranks_, path_ / kCheckpointFile, workspace, tensors, {{"run", stored.dump()}});
}

void RunFolder::add_metrics(const std::string& json_line) {
  if (metrics_) metrics_->write(json_line + "\n");
  if (curves_) curves_->add(json_line);
}

void RunFolder::finish() {
  if (path_ == folder_) return;
  metrics_.reset();
  mark_replacement_finished(folder_);
  install_finished_replacement(folder_);
  path_ = folder_;
}

fs::path latest_run_in(const fs::path& folder) {
  return fs::exists(replacement_in(folder) / kConfigFile) ? replacement_in(folder) : folder;
}

void note_if_unfinished(const fs::path& folder, Logger& logger) {
  const fs::path in_use = folder_in_use(folder);
  if (latest_run_in(folder) != in_use) {
    logger.note("warning", fmt::format("a run that is to replace {} has not finished, so this is "
                                       "still the old model",
                                       folder.string()));
  }
  try {
    if (!has_checkpoint(in_use)) return;
    if (const RunState state = read_run_state(in_use); !state.finished)
      logger.note("warning", fmt::format("the run in {} has not finished: it was saved at step {}",
                                         folder.string(), state.step));
  } catch (const InputError&) {
    return;  // only --resume needs the checkpoint, and that reports its damage
  }
}

bool has_lock_file(const fs::path& folder) { return fs::exists(folder / kLockFile); }
bool has_checkpoint(const fs::path& folder) { return fs::exists(folder / kCheckpointFile); }

RunState read_run_state(const fs::path& folder, const Cluster& ranks) {
  const fs::path path = folder / kCheckpointFile;
  const bool reads = ranks.rank() == 0;
  if (reads && !has_checkpoint(folder)) {
    refuse(
        "{} has no checkpoint to resume; to train its weights further, use --from with another "
        "--out",
        folder.string());
  }
  Metadata metadata = reads ? TensorFile(path).metadata() : Metadata();
  const std::string text = ranks.broadcast(metadata["run"]);
  RunState state;
  try {
    const json stored = json::parse(text);
    for_each_state_field(state,
                         [&](const char* key, auto& field) { stored.at(key).get_to(field); });
    // A stored run may lack these.
    state.tokens = stored.value("tokens", state.tokens);
    state.validations = stored.value("validations", state.validations);
    state.count_seconds = stored.value("count_seconds", state.count_seconds);
    state.fit_seconds = stored.value("fit_seconds", state.fit_seconds);
    state.check_share = stored.value("check_share", state.check_share);
    state.loss_before = stored.value("loss_before", state.loss_before);
    state.loss_after = stored.value("loss_after", state.loss_after);
    state.best.share = stored.value("best_share", state.best.share);
    state.best.quality = stored.value("best_quality", state.best.quality);
    state.best.metric = stored.value("best_metric", "");
    state.best.breakdown = stored.value("best_breakdown", "");
  } catch (const json::exception& error) {
    refuse("{} is not a checkpoint: {}", path.string(), error.what());
  }
  return state;
}

}  // namespace headway
