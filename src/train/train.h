// Training a model, from text files to a model folder.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "headway/error.h"
#include "train/options.h"
#include "train/run_folder.h"

namespace headway {

// Validation during a run scores a fixed sample of this size. The final figure covers all the text.
constexpr int64_t kValidationSampleTokens = 32768;

struct Progress {
  int64_t step = 0;
  double done = 0;  // the share of the budget
  double loss = 0;  // smoothed
  double tokens_per_second = 0;
  double seconds_left = 0;
  double seconds = 0;  // of training so far
};

// How a run talks to whoever started it. The library itself never prints.
class TrainObserver {
 public:
  virtual ~TrainObserver() = default;
  // A choice that the run made, or something that the user should know.
  virtual void note(std::string_view /*topic*/, const std::string& /*text*/) {}
  // From here on there is work that an interrupt should save.
  virtual void started(ModelKind /*kind*/) {}
  virtual void stepped(const Progress& /*progress*/) {}
  virtual void validated(int64_t /*step*/, const Score& /*score*/, bool /*is_best*/) {}
  // Asked after every step. True saves a checkpoint and ends the run.
  virtual bool interrupted() { return false; }
};

// The loss stopped being finite.
class Diverged : public Error {
 public:
  using Error::Error;
};

struct TrainResult {
  RunState state;  // not `finished` after an interrupt
  int64_t tokens = 0;
  int64_t parameters = 0;
  ModelKind kind = ModelKind::language;
};

// Every one of the `ranks` makes this call, with a back end that exchanges through them.
TrainResult train(const TrainOptions& options, const std::shared_ptr<Backend>& backend,
                  TrainObserver& observer, const Cluster& ranks = Cluster::alone());

struct TrainPlan {
  Model model;
  Recipe recipe;
  int64_t parameters = 0;
  int64_t memory_bytes = 0;
  int64_t text_tokens = 0;
  double expected_tokens = 0;  // if the run was sized automatically
};

// What a new run would do. It prepares the text in the cache, and writes nothing else.
TrainPlan plan_training(const TrainOptions& options, const std::shared_ptr<Backend>& backend,
                        TrainObserver& observer, const Cluster& ranks = Cluster::alone());

struct RunSetup;

// Starts, continues or just reports a run that is already settled, on this rank alone.
TrainResult train(const RunSetup& setup, const fs::path& out,
                  const std::shared_ptr<Backend>& backend, TrainObserver& observer);

// Likewise, but as `out`, `resume` and `overwrite` in the options say.
TrainResult train(RunSetup setup, const TrainOptions& options,
                  const std::shared_ptr<Backend>& backend, TrainObserver& observer);

}  // namespace headway
