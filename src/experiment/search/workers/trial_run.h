// The runs that a worker makes with the trainer.
#pragma once

#include <deque>
#include <functional>

#include "experiment/compare/steady_clock.h"
#include "experiment/search/workers/seed_folder.h"
#include "experiment/search/workers/workers.h"

namespace headway::search {

class TrialMaker {
 public:
  // For the search in `folder`.
  TrialMaker(fs::path folder, int64_t most_bytes, BackendMaker make_backend);

  // Trains by the steady clock, and stops at the first hurdle whose bar it misses. Of a supernet,
  // `news` is told each snapshot. A failure is part of the outcome.
  Outcome make(const Trial& trial, const std::function<void(const Outcome&)>& news);

 private:
  // The vocabulary, the order, the least count, and the most tokens.
  using CountKey = std::array<int64_t, 4>;

  const OpenSeed& text_for(int64_t vocab, bool unseen);
  OpenSeed plan_for(const Trial& trial);
  // Gives the seconds that the budget is charged for it.
  double count(RunPlan& plan, int threads);
  void run(const Trial& trial, const std::function<void(const Outcome&)>& news, Outcome& outcome);

  fs::path folder_;
  int64_t most_bytes_;
  BackendMaker make_backend_;
  RunPlan seed_;
  std::optional<SteadyClock> clock_;
  int clock_threads_ = 1;
  std::map<std::pair<int64_t, bool>, OpenSeed> texts_;
  std::deque<std::pair<CountKey, decltype(Model::tables)>> counts_;  // the latest
};

}  // namespace headway::search
