// Tells an architecture of the budget, the machine and the text, and takes the sizes that it
// chooses. The rule itself is in its file; see presets/sizing.arch.
#pragma once

#include "arch/sizing.h"
#include "backend/backend.h"
#include "base/settings.h"
#include "cluster/cluster.h"

namespace headway {

struct RunFacts {
  double flops = 1;  // that a step can expect in a second
  int threads = 1;
  double free_bytes = 0;
  int64_t parts = 1;  // of a batch
  int64_t text_bytes = 1;
  int64_t text_tokens = 1;
};

// Of the ranks together, which go at the pace of the slowest. The memory is that of one.
RunFacts measure_machine(const Backend& backend, Precision precision, const TrainSettings& chosen,
                         const Cluster& ranks);

// More than any model could read within the budget.
double readable_bytes(const TrainSettings& chosen, int threads);

// The subwords that the architecture wants, if it says. The tokens are not known yet.
std::optional<int64_t> size_vocabulary(const Architecture& architecture,
                                       const TrainSettings& chosen, const RunFacts& facts);

struct Sizing {
  Architecture architecture;  // with its sizes fixed
  TrainSettings settings;     // that it chose for this run
  double tokens = 0;          // that the run should read, if it says
  int rung = 0;
  double work = 0;  // of a token
};

Sizing size_run(const Architecture& architecture, const TrainSettings& chosen,
                const RunFacts& facts, int64_t vocab);

// The tokens that a run of that size would read in a second, if a step of it can be timed.
using StepTimer = std::function<std::optional<double>(const Sizing&, int64_t vocab)>;

// Times real steps on random tokens. It is empty where the estimate of `measure_machine` is known
// to hold, which is up to two cores, and where the budget is not one of time.
StepTimer step_timer(Backend& backend, const std::string& precision, const TrainSettings& chosen,
                     const Cluster& ranks);

// Sizes the run, corrects `facts.flops` by a step of that size, and does so again if that changes
// it.
Sizing size_timed_run(const Architecture& architecture, const TrainSettings& chosen,
                      RunFacts& facts, int64_t vocab, const StepTimer& timer);

// With the sizes that it has when it is told nothing.
Architecture unsized(const Architecture& architecture);

}  // namespace headway
