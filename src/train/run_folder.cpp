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
constexpr const char* kCheckpointFile = "checkpoint/state.safetensors";
// Exists from before the first file of a run is written until the last one is.
constexpr const char* kStartingMark = "checkpoint/starting";
constexpr std::array kRunFiles = {kConfigFile,       kWeightsFile,     kArchitectureFile,
                                  "tokenizer.model", "tokenizer.json", kMetricsFile,
                                  kCheckpointFile};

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

}  // namespace

RunFolder::RunFolder(fs::path path, const Cluster& ranks)
    : path_(std::move(path)), ranks_(ranks), created_(writes() && !fs::exists(path_)) {
  if (!writes()) return;
  create_folder(path_);
  for (;;) {
    File lock = File::append(path_ / kLockFile);
    if (!try_lock(lock))
      refuse("another run is using {}; wait for it, or choose another --out", path_.string());
    // The last owner deletes the file as it leaves, and may have done so since it was opened.
    if (!is_still_named(lock)) continue;
    lock_ = std::move(lock);
    break;
  }
  remove_abandoned_files(path_);
  remove_abandoned_files(path_ / kCheckpointFolder);
}

RunFolder::~RunFolder() {
  if (!writes()) return;
  std::error_code ignored;
  fs::remove(path_ / kLockFile, ignored);
  if (created_) fs::remove(path_, ignored);  // succeeds only if the run never started
}

bool RunFolder::has_model() const {
  return on_any(ranks_, writes() && fs::exists(path_ / kConfigFile));
}

void RunFolder::check_unused() const {
  if ((!has_model() && fs::exists(path_ / kStartingMark)) || !writes()) return;
  for (const char* name : kRunFiles) {
    if (fs::exists(path_ / name)) {
      refuse(
          "{} already holds a model ({}); choose another --out, continue it with --resume, or "
          "replace it with --overwrite",
          path_.string(), name);
    }
  }
}

void RunFolder::start(const Model& model, const std::string& training, Workspace& workspace,
                      const std::vector<Input>& parameters, const RunState& state) {
  copy_from_first_rank(ranks_, workspace, parameters);
  if (!writes()) return;
  if (!curves_folder_.empty()) curves_.emplace(curves_folder_, 0);
  create_folder(path_ / kCheckpointFolder);
  File::append(path_ / kStartingMark).sync();
  for (const char* name : kRunFiles) fs::remove(path_ / name);
  metrics_ = File::append(path_ / kMetricsFile);
  save_weights(workspace, parameters);
  save_checkpoint(workspace, state.finished ? std::vector<Input>() : parameters, state);
  save_description(path_, model, training);
  fs::remove(path_ / kStartingMark);
}

RunState RunFolder::resume() {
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

void RunFolder::load_weights(Workspace& workspace, const std::vector<Input>& parameters) const {
  load_pooled(ranks_, path_ / kWeightsFile, workspace, parameters);
}

void RunFolder::save_weights(Workspace& workspace, const std::vector<Input>& parameters) const {
  save_pooled(ranks_, path_ / kWeightsFile, workspace, parameters);
}

void RunFolder::save_checkpoint(Workspace& workspace, const std::vector<Input>& tensors,
                                RunState state) {
  if (metrics_) {
    metrics_->sync();
    state.metrics_bytes = metrics_->size();
  }
  json stored;
  for_each_state_field(state, [&](const char* key, const auto& field) { stored[key] = field; });
  stored.update({{"tokens", state.tokens}, {"validations", state.validations}});
  if (std::isfinite(state.best.quality)) stored["best_quality"] = state.best.quality;
  save_pooled(ranks_, path_ / kCheckpointFile, workspace, tensors, {{"run", stored.dump()}});
}

void RunFolder::add_metrics(const std::string& json_line) {
  if (metrics_) metrics_->write(json_line + "\n");
  if (curves_) curves_->add(json_line);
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
    state.best.quality = stored.value("best_quality", state.best.quality);
  } catch (const json::exception& error) {
    refuse("{} is not a checkpoint: {}", path.string(), error.what());
  }
  return state;
}

}  // namespace headway
