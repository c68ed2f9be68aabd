// Hands trials to the workers, keeps the search's clock, and writes its journal.
#pragma once

#include <functional>

#include "base/machine.h"
#include "experiment/search/journal.h"
#include "experiment/search/search.h"
#include "experiment/search/workers/seed_folder.h"

namespace headway::search {

// Thrown by a Runner that is waiting when the observer asks it to stop.
struct Interrupted : std::exception {};

// What a worker takes for a run of so many seconds, with its scoring and its start, at the
// machine's usual speed.
double cost_of(const SearchConfig& settings, double seconds);

// One on a single thread relates the threads' speed to a worker's, but is blind to a slowing of the
// other cores. Models are compared by one that meets whatever they meet.
enum class Yardstick : uint8_t { on_one_thread, on_all_threads };

class Runner {
 public:
  // Keeps references. `since_start` has run since the search was started or resumed.
  Runner(Search& record, const RunPlan& setup, fs::path out, Journal& journal, Workers& workers,
         SearchObserver& watcher, Stopwatch since_start);

  // On the search's half of the validation text, at its rate. `seed` counts from the recipe's.
  [[nodiscard]] Trial trial(const std::string& architecture, int seed, double seconds) const;

  [[nodiscard]] int workers() const { return workers_.size(); }
  [[nodiscard]] int busy_workers() const;
  // Gives the number of the worker, of which one must be idle.
  int start(const Trial& trial);
  // The next reply, of which one must be due.
  Reply wait();

  // Those that the journal has are not made again. One whose outcome is not settled is tried twice.
  std::vector<Outcome> run_all(const std::vector<Trial>& trials,
                               const std::function<void(size_t, const Outcome&)>& news = {});

  // Its step on the threads that the budget is for, while all the workers are idle. Nothing if that
  // is one thread, or more than they now have. Another `key` gives another timing.
  std::optional<double> time_on_all_threads(const std::string& architecture, uint64_t key,
                                            Yardstick yardstick);

  void enter(const std::string& phase);
  void save();

  Search& search;
  const RunPlan& seed;
  const fs::path folder;
  SearchObserver& observer;

 private:
  void tick();

  Journal& journal_;
  Workers& workers_;
  Stopwatch clock_;
  Stopwatch since_saved_;
  std::vector<bool> busy_;
};

}  // namespace headway::search
