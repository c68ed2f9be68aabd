#include "experiment/search/runner.h"

#include <algorithm>
#include <deque>

namespace headway::search {
namespace {

// The time that scoring may take, as a share of training.
constexpr double kScoringShare = 0.08;

// Of a worker's thread, for so much of the budget.
double on_one_thread(const SearchConfig& settings, double seconds) {
  return seconds * settings.step_seconds / settings.charge.of(settings.step_seconds);
}

}  // namespace

double cost_of(const SearchConfig& settings, double seconds) {
  return std::max(on_one_thread(settings, seconds), 2 * settings.step_seconds) *
             (1.06 + kScoringShare) +
         2 * settings.step_seconds + 0.02;
}

Runner::Runner(Search& record, const RunPlan& setup, fs::path out, Journal& journal,
               Workers& workers, SearchObserver& watcher, Stopwatch since_start)
    : search(record),
      seed(setup),
      folder(std::move(out)),
      observer(watcher),
      journal_(journal),
      workers_(workers),
      clock_(since_start),
      busy_(workers.size()) {
  // Preparing the text is part of the search's time, but not of its workers'.
  search.seconds += clock_.lap();
}

Trial Runner::trial(const std::string& architecture, int seed_offset, double seconds) const {
  const SearchConfig& settings = search.settings;
  // The same for every budget, so that the rungs of a race are scored on the same text.
  const double affordable =
      kScoringShare * on_one_thread(settings, settings.proxy_seconds) / settings.token_seconds;
  return {.architecture = architecture,
          .seed = static_cast<uint64_t>(seed.recipe.seed + seed_offset),
          .rate = settings.rate,
          .seconds = seconds,
          .yardstick = settings.yardstick,
          .deadline = 4 * cost_of(settings, std::max(seconds, settings.proxy_seconds)) +
                      20 * settings.step_seconds + 5,
          .scored_tokens =
              std::max(std::llround(affordable),
                       static_cast<long long>(seed.recipe.batch * one_row(seed.model).context)),
          .threads = settings.threads,
          .charge = settings.charge};
}

std::optional<double> Runner::time_on_all_threads(const std::string& architecture, uint64_t key,
                                                  Yardstick yardstick) {
  constexpr double kShareOfBudget = 0.1;
  constexpr double kFewestSteps = 8;
  const SearchConfig& settings = search.settings;
  if (settings.threads == 1 || workers_.threads() < settings.threads) return std::nullopt;
  Trial timing = trial(architecture, 0,
                       std::max(kShareOfBudget * settings.proxy_seconds,
                                kFewestSteps * settings.charge.of(settings.step_seconds)));
  timing.seed = key;
  timing.charge = {};
  timing.only_times = true;
  if (yardstick == Yardstick::on_all_threads) {
    timing.yardstick_threads = settings.threads;
    timing.yardstick = settings.charge.of(settings.yardstick);
  }
  const Outcome outcome = run_all({timing})[0];
  return outcome.failure.empty() ? std::optional(outcome.step_seconds) : std::nullopt;
}

int Runner::busy_workers() const {
  return static_cast<int>(std::count(busy_.begin(), busy_.end(), true));
}

int Runner::start(const Trial& trial) {
  const auto worker =
      static_cast<int>(std::find(busy_.begin(), busy_.end(), false) - busy_.begin());
  workers_.start(worker, trial);
  busy_[worker] = true;
  return worker;
}

Reply Runner::wait() {
  constexpr double kSecondsBetweenSaves = 30;
  for (;;) {
    const std::optional<Reply> reply = workers_.wait(0.1);
    tick();
    // First, as the signal that asked for this may also have ended a worker.
    if (observer.interrupted()) throw Interrupted();
    observer.advanced(search);
    if (reply) {
      busy_[reply->worker] = !reply->outcome.ended;
      search.busy_seconds += reply->outcome.busy_seconds;
      return *reply;
    }
    if (since_saved_.seconds() > kSecondsBetweenSaves) save();
  }
}

std::vector<Outcome> Runner::run_all(const std::vector<Trial>& trials,
                                     const std::function<void(size_t, const Outcome&)>& news) {
  std::vector<Outcome> outcomes(trials.size());
  std::deque<size_t> waiting;
  for (size_t i = 0; i < trials.size(); ++i) {
    const std::optional<Outcome> known = journal_.find_run(trials[i]);
    outcomes[i] = known.value_or(Outcome{});
    if (!known) waiting.push_back(i);
  }
  // The longest first, so that the workers finish together.
  std::ranges::stable_sort(waiting, std::greater(), [&](size_t i) { return trials[i].seconds; });
  std::vector<size_t> assigned(workers());
  const auto fill_workers = [&] {
    for (; !waiting.empty() && busy_workers() < workers(); waiting.pop_front())
      assigned[start(trials[waiting.front()])] = waiting.front();
  };
  for (fill_workers(); busy_workers() > 0;) {
    const auto [worker, outcome] = wait();
    const size_t i = assigned[worker];
    if (!outcome.ended) {
      if (news) news(i, outcome);
      continue;
    }
    const bool again = !is_settled(outcome) && outcomes[i].failure.empty();
    outcomes[i] = outcome;
    if (again) waiting.push_back(i);
    fill_workers();
    if (is_settled(outcome)) journal_.add_run(trials[i], outcome);
    save();
  }
  return outcomes;
}

void Runner::enter(const std::string& phase) {
  search.phase = phase;
  observer.advanced(search);
}

void Runner::save() {
  tick();
  journal_.save(search);
  since_saved_.lap();
}

void Runner::tick() {
  const double seconds = clock_.lap();
  search.seconds += seconds;
  search.worker_seconds += seconds * workers();
}

}  // namespace headway::search
