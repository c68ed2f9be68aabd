// The folder that a run writes. Whenever the process dies, what it has saved still loads.
#pragma once

#include <optional>

#include "tasks/dataset.h"
#include "train/event_file.h"
#include "train/step.h"

namespace headway {

// The parts of a run's time. They add up to the whole.
struct Times {
  double train = 0;
  double prepare = 0;
  double validate = 0;
  double save = 0;

  [[nodiscard]] double total() const { return train + prepare + validate + save; }
};

// What a checkpoint holds beside tensors.
struct RunState {
  int64_t step = 0;
  int64_t tokens = 0;
  Times times;
  double count_seconds = 0;  // the part of `times.train` before the first step
  double fit_seconds = 0;    // of the budget, that are kept for the last Scorer::fit
  double smoothed_loss = 0;
  Gauges gauges;
  int64_t validations = 0;
  double check_share = 1;       // of the usual sample, that each of them scores
  int64_t validated_step = -1;  // the latest validation, and the share of the budget by then
  double validated_progress = 0;
  int64_t best_step = -1;  // the weights in the model file; -1 until some are validated
  Score best;
  // On one sample: of the inherited weights, if they were validated, and of the best.
  double loss_before = NAN;
  double loss_after = NAN;
  int64_t worse_validations = 0;  // in a row
  uint64_t metrics_bytes = 0;
  std::string stop_reason;  // empty while there is training left to do
  bool finished = false;    // the best weights have their final score, in `best`
};

// Every rank makes the same calls. Rank 0 alone touches the files, and tells the others.
class RunFolder {
 public:
  // Takes the folder's lock, so that no other run can use it. Keeps a reference to `ranks`.
  explicit RunFolder(fs::path folder, const Cluster& ranks = Cluster::alone());
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;
  ~RunFolder();

  // Where the run's files are. That is inside the folder while it has another model to keep.
  [[nodiscard]] const fs::path& path() const { return path_; }
  [[nodiscard]] bool has_model() const;
  // Before `start`. Throws if that would replace a file that Headway did not write, or without
  // `overwrite`, anything but the remains of a start that was killed.
  void claim(bool overwrite);

  // Before `start` or `resume`: the metrics also go to TensorBoard in `folder`, if it has a name.
  void draw_curves_in(const fs::path& folder) { curves_folder_ = folder; }

  // Saves a new model, at step 0. If it has an adapter, the `parameters` are that, and
  // `write_frozen` puts the rest in the file that it is given.
  void start(const Model& model, const std::string& training, Workspace& workspace,
             const std::vector<Input>& parameters, const RunState& state,
             const std::function<void(const fs::path&)>& write_frozen = {});
  // Also drops the metrics that were written after the checkpoint.
  RunState resume();
  void load_checkpoint(Workspace& workspace, const std::vector<Input>& tensors) const;
  void load_weights(const Model& model, Workspace& workspace,
                    const std::vector<Input>& parameters) const;

  void save_weights(const Model& model, Workspace& workspace,
                    const std::vector<Input>& parameters) const;
  void save_checkpoint(Workspace& workspace, const std::vector<Input>& tensors, RunState state);
  void add_metrics(const std::string& json_line);
  // After a finished run's last checkpoint. Only now does it replace a model that was there.
  void finish();

 private:
  [[nodiscard]] bool writes() const { return ranks_.rank() == 0; }

  fs::path folder_;
  fs::path path_;
  const Cluster& ranks_;
  bool created_;
  std::optional<File> lock_;
  std::optional<File> metrics_;
  fs::path curves_folder_;
  std::optional<EventFile> curves_;
};

// Where the run is that --resume would continue.
fs::path latest_run_in(const fs::path& folder);
// Warns if the model is not the result of its folder's latest run.
void note_if_unfinished(const fs::path& folder, Logger& logger);

// Whether a run is using the folder, or was killed while it did.
bool has_lock_file(const fs::path& folder);
bool has_checkpoint(const fs::path& folder);

// The state in a folder's checkpoint. Reading it takes no lock and writes nothing.
RunState read_run_state(const fs::path& folder, const Cluster& ranks = Cluster::alone());

}  // namespace headway
