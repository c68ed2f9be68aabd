// Training or fine-tuning a model, from a request to a model folder.
#pragma once

#include <memory>

#include "headway/error.h"
#include "train/plan.h"
#include "train/run_folder.h"
#include "train/trainer.h"

namespace headway {

// How a run talks to whoever started it.
class TrainObserver : public Logger {
 public:
  // From here on there is work that an interrupt should save.
  virtual void started() {}
  virtual void stepped(const Progress& /*progress*/) {}
  virtual void validated(const Task& /*task*/, int64_t /*step*/, const Score& /*score*/,
                         bool /*is_best*/) {}
  // Asked after every step. True saves a checkpoint and ends the run.
  virtual bool interrupted() { return false; }
};

struct TrainResult {
  RunState state;  // not `finished` after an interrupt
  int64_t parameters = 0;
  const Task* task = nullptr;
};

// Every one of the `ranks` makes this call, with a back end that exchanges through them. Throws
// Diverged if the loss stops being finite.
TrainResult train(const TrainRequest& request, const std::shared_ptr<Backend>& backend,
                  TrainObserver& observer, const Cluster& ranks = Cluster::alone());

// Starts, continues or just reports a run that is already planned, on this rank alone.
TrainResult train(const RunPlan& plan, const fs::path& out, const std::shared_ptr<Backend>& backend,
                  TrainObserver& observer, const Pace& pace = {});

struct DryRun {
  RunPlan plan;
  int64_t parameters = 0;
  int64_t memory_bytes = 0;
  int64_t text_tokens = 0;
};

// What a new run would do. It prepares the text in the cache, and writes nothing else.
DryRun dry_run(const TrainRequest& request, const std::shared_ptr<Backend>& backend, Logger& logger,
               const Cluster& ranks = Cluster::alone());

}  // namespace headway
