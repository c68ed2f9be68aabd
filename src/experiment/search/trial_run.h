// The seed that a worker holds, and the two kinds of run that it makes with the trainer.
#pragma once

#include <functional>

#include "experiment/search/steady_clock.h"
#include "experiment/search/trial.h"
#include "train/trainer.h"

namespace headway::search {

// The seed's model, recipe and text, in the folder of a search.
void save_seed(const fs::path& folder, const RunPlan& plan, const Dataset::Writer& write_tokens);
RunPlan open_seed(const fs::path& folder);

// Trains by the steady clock, and stops at the first hurdle whose bar it misses. Of a supernet,
// `news` is told each snapshot. A failure is part of the outcome.
Outcome run_trial(const RunPlan& seed, const Trial& trial, const std::shared_ptr<Backend>& backend,
                  int64_t most_bytes, SteadyClock& clock,
                  const std::function<void(const Outcome&)>& news = {});

// What `work` throws, as an outcome has it. Empty if it throws nothing.
std::string failure_of(const std::function<void()>& work);

}  // namespace headway::search
