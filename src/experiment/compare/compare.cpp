#include "experiment/compare/compare.h"

#include <algorithm>

#include "base/fail.h"
#include "base/machine.h"
#include "base/words.h"
#include "experiment/compare/own_files.h"
#include "experiment/compare/planning.h"
#include "experiment/compare/schedule.h"
#include "experiment/compare/steady_clock.h"
#include "train/metrics.h"
#include "train/replicas.h"
#include "train/trainer.h"

namespace headway {
namespace {

constexpr const char* kSideBySide =
    "runs were made side by side on several ranks; those on one machine share its memory and "
    "caches";

// Times one run's steps, and shows its progress as a part of the whole race's.
class RunWatcher final : public TrainObserver {
 public:
  RunWatcher(TrainObserver& outer, double seconds_done, double own_seconds, double seconds_left)
      : outer_(outer), done_(seconds_done), own_(own_seconds), left_(seconds_left) {}

  void started() override { outer_.started(); }
  bool interrupted() override { return outer_.interrupted(); }

  void stepped(const Progress& progress) override {
    if (first_.step == 0) first_ = progress;
    last_ = progress;
    Progress whole = progress;
    whole.done = (done_ + progress.done * own_) / (done_ + left_);
    whole.seconds_left = left_ - progress.done * own_;
    outer_.stepped(whole);
  }

  [[nodiscard]] double mean_step() const {
    // A resumed run took its earlier steps at a pace of their own.
    if (first_.step > 1) return last_.seconds / static_cast<double>(last_.step);
    const auto steps = static_cast<double>(last_.step - first_.step);
    return steps < 3 ? 0 : (last_.seconds - first_.seconds) / steps;
  }

 private:
  TrainObserver& outer_;
  double done_;
  double own_;
  double left_;
  Progress first_;
  Progress last_;
};

class RaceRunner {
 public:
  RaceRunner(PlannedRace planned, const CompareOptions& options, std::shared_ptr<Backend> backend,
             TrainObserver& observer, const Cluster& ranks)
      : race_(std::move(planned.race)),
        data_(std::move(planned.data)),
        task_(task_named(race_.kind)),
        options_(options.train),
        backend_(std::move(backend)),
        observer_(observer),
        ranks_(ranks),
        baseline_(plan_for(race_.entrants[0])) {
    for (const Entrant& entrant : race_.entrants) {
      const RunPlan plan = plan_for(entrant);
      const Dataset& dataset = *plan.dataset;
      const Sizes batch = dataset.batches(plan.model, plan.recipe, 1)->usual;
      amounts_.push_back({batch.batch * batch.context,
                          dataset.scored_tokens(plan.model, Split::valid),
                          dataset.scored_tokens(plan.model, Split::test)});
    }
    // The steady clock needs steps that all do the same work, and room for a second model.
    if (baseline_.dataset->batches(baseline_.model, baseline_.recipe, 1)->one_shape &&
        steady_.emplace(baseline_, backend_).bytes() > backend_->free_bytes() / 3)
      steady_.reset();
  }

  Race run() {
    if (ranks_.size() > 1 && std::ranges::count(race_.notes, kSideBySide) == 0)
      race_.notes.emplace_back(kSideBySide);
    save();
    announce();
    // A rank that has no run yet must outlive an interrupt too.
    if (ranks_.size() > 1) observer_.started();
    for (Round round; !(round = next_round(race_, ranks_.size())).empty();) {
      if (on_any(ranks_, observer_.interrupted()) || !run_round(round)) return race_;
    }
    race_.finished = true;
    save();
    return race_;
  }

 private:
  using Round = std::vector<std::optional<Job>>;

  // Of an entrant's tokens that are predicted.
  struct Amounts {
    int64_t step = 0;
    int64_t valid = 0;
    int64_t test = 0;
  };

  RunPlan plan_for(const Entrant& entrant) {
    return data_->plan_for(entrant, parse_architecture(entrant.text, entrant.architecture));
  }

  void save() const {
    if (ranks_.rank() == 0) save_race(options_.out, race_);
  }

  // Every rank records every run. False if one was interrupted.
  bool run_round(const Round& round) {
    const std::optional<Job>& job = round[ranks_.rank()];
    const std::optional<Run> own = job ? make(*job) : std::nullopt;
    for (const std::string& text : ranks_.gather(own ? pack(*own) : "")) {
      if (text.empty()) continue;
      const Run& run = race_.runs.emplace_back(unpack_run(text));
      save();
      // Only the models of the full budget are worth their space.
      if (run.job.rung > 0 && ranks_.rank() == 0) remove_own_files(folder_of(run.job));
      report(run);
    }
    return !on_any(ranks_, job && !own);
  }

  [[nodiscard]] fs::path folder_of(const Job& job) const {
    const Recipe recipe = recipe_for(race_, job);
    std::string name = fmt::format("{}-seed{}", job.entrant + 1, recipe.seed);
    if (job.rung > 0) name += fmt::format("-rung{}-x{}", job.rung, job.rate_factor);
    return options_.out / kRunsFolder / name;
  }

  // Scoring a token costs about a third of what training on it does, and decoding it with a beam
  // about four times.
  double seconds_for(const Job& job) {
    const Entrant& entrant = race_.entrants[job.entrant];
    const auto& [step, valid, test] = amounts_[job.entrant];
    const Recipe recipe = recipe_for(race_, job);
    const int64_t scored = valid +
                           (recipe.validations - 1) * std::min(valid, kValidationSampleTokens) +
                           (job.rung == 0 ? test : 0);
    const int64_t decoded = job.rung == 0 && !task_.quality.empty() ? valid + test : 0;
    const double steps = static_cast<double>(recipe.steps) +
                         (static_cast<double>(scored) / 3 + 4 * static_cast<double>(decoded)) /
                             static_cast<double>(step);
    return recipe.time + steps * entrant.step_seconds + 0.1;
  }

  double seconds_left() {
    double seconds = 0;
    for (const Job& job : planned_jobs(race_)) seconds += seconds_for(job);
    return seconds / ranks_.size();
  }

  void announce() {
    for (const Entrant& entrant : race_.entrants)
      observer_.note("entrant", fmt::format("{}; {} parameters", entrant.label,
                                            format_count(static_cast<double>(entrant.parameters))));
    for (const std::string& note : race_.notes) observer_.note("note", note);
    std::vector<std::string> budgets(race_.rungs);
    for (int rung = 0; rung < race_.rungs; ++rung) budgets[rung] = race_.budget(rung);
    observer_.note(
        "budget",
        fmt::format("{} for each entrant and each of {} seeds{}", join(budgets), race_.seeds,
                    race_.sweep ? ", after a sweep of 3 rates at " + race_.budget(1) : ""));
    observer_.note("device", race_.hardware);
    if (ranks_.size() > 1)
      observer_.note("ranks",
                     fmt::format("{}, each with such a device and runs of its own", ranks_.size()));
    observer_.note("time",
                   fmt::format("{} runs will take about {}; keep the machine otherwise idle",
                               planned_jobs(race_).size(), format_duration(seconds_left())));
  }

  // All runs go by the clock of the first that ended well, at the machine's speed in that one.
  Pace next_pace() {
    const auto first = std::ranges::find(race_.runs, false, &Run::diverged);
    const bool has_first = first != race_.runs.end();
    if (has_first && first->yardstick == 0) steady_.reset();
    if (!steady_) return {};
    steady_->restart(has_first ? first->yardstick : 0);
    return [this](double seconds) { return steady_->add_step(seconds); };
  }

  // Nothing if it was interrupted.
  std::optional<Run> make(const Job& job) {
    const Entrant& entrant = race_.entrants[job.entrant];
    RunPlan plan = plan_for(entrant);
    plan.recipe = recipe_for(race_, job);
    plan.recipe.checkpoint_every =
        options_.settings.checkpoint_every.value_or(Recipe().checkpoint_every);
    plan.decodes = job.rung == 0;
    const fs::path folder = folder_of(job);
    const double own = seconds_for(job);
    RunWatcher watcher(observer_, clock_.seconds(), own, std::max(seconds_left(), own));
    RunState state;
    try {
      state = train(plan, folder, backend_, watcher, next_pace()).state;
    } catch (const Diverged&) {
      return Run{.job = job, .diverged = true};
    }
    if (!state.finished) return std::nullopt;

    Run run{.job = job,
            .end = {state.times.train, static_cast<double>(state.step), state.best.bits_per_byte()},
            .loss = state.best.loss(),
            .step_seconds =
                steady_ && watcher.mean_step() > 0 ? steady_->step_seconds() : watcher.mean_step(),
            .gauges = state.gauges,
            .yardstick = steady_ ? steady_->yardstick() : 0};
    for (const Metric& metric : read_metrics(folder).validation)
      run.curve.push_back({std::max(metric.seconds, 1e-3), metric.step, metric.bits_per_byte});
    const auto add_quality = [&](const char* data, const Score& score) {
      if (!std::isnan(score.quality))
        run.gauges[fmt::format("{} {}", data, task_.quality)] = score.quality;
    };
    add_quality("validation", state.best);
    if (job.rung == 0 && !race_.test_files.empty()) {
      const StoredModel stored = open_model(folder);
      Workspace workspace = stored.load_for_inference(backend_);
      const int64_t rows = plan.recipe.batch / plan.recipe.accumulate;
      const Score score = plan.dataset->scorer(stored.model, workspace, rows, Split::test)
                              ->score({})
                              .value_or(Score());
      add_quality("test", score);
      run.test_bits_per_byte = score.bits_per_byte();
      if (!std::isfinite(run.test_bits_per_byte)) return Run{.job = job, .diverged = true};
    }
    return run;
  }

  void report(const Run& run) {
    const Recipe recipe = recipe_for(race_, run.job);
    const size_t made = race_.runs.size();
    observer_.note(fmt::format("run {}/{}", made, made + planned_jobs(race_).size()),
                   fmt::format("{}, {}, {}: {}", race_.entrants[run.job.entrant].label,
                               run.job.sweep ? fmt::format("lr {:.3g}", recipe.lr)
                                             : fmt::format("seed {}", recipe.seed),
                               race_.budget(run.job.rung),
                               run.diverged ? "diverged"
                                            : fmt::format("{:.4f} bits per byte after {} steps",
                                                          run.end.bits_per_byte, run.end.steps)));
  }

  Race race_;
  std::unique_ptr<RaceRecords> data_;
  const Task& task_;
  std::vector<Amounts> amounts_;  // for each entrant
  const TrainRequest& options_;
  std::shared_ptr<Backend> backend_;
  TrainObserver& observer_;
  const Cluster& ranks_;
  RunPlan baseline_;
  std::optional<SteadyClock> steady_;
  Stopwatch clock_;
};

void check_unused(const TrainRequest& options) {
  const bool has_race = fs::exists(options.out / kRaceFile);
  if (has_race && !options.overwrite) {
    refuse(
        "{} already holds a race; choose another --out, continue it with --resume, or replace it "
        "with --overwrite",
        options.out.string());
  }
  for (const char* name :
       {kRunsFolder, kConfigFile, kReportFile, kResultsFile, kResultsTable, kRunsTable}) {
    if (!has_race && fs::exists(options.out / name))
      refuse("{} already holds {}, which is not from a race; choose another --out",
             options.out.string(), name);
  }
}

// Without its data if it has finished.
PlannedRace open_race(const CompareOptions& options, const std::shared_ptr<Backend>& backend,
                      TrainObserver& observer) {
  const fs::path& out = options.train.out;
  if (fs::exists(out / kRaceFile)) check_own_page(out / kReportFile);
  if (!options.train.resume || !fs::exists(out / kRaceFile)) {
    check_unused(options.train);
    return plan_race(options, backend, observer);
  }

  Race race = load_race(out);
  observer.note("resume",
                fmt::format("{} runs are done. The saved plan holds, except that more --seeds "
                            "are added",
                            race.runs.size()));
  if (options.seeds > race.seeds) {
    // A second look at the results gives luck a second chance.
    if (race.finished && race.seeds > 1)
      race.earlier_entrants += static_cast<int>(comparisons_of(race).size());
    race.seeds = *options.seeds;
    race.finished = false;
  }
  if (race.finished && options.train.data.training_files().empty()) return {race, nullptr};
  PlannedRace planned = reopen_race(race, options, observer);
  if (race.finished) return {race, nullptr};
  const std::string hardware = describe_hardware(*backend);
  if (hardware != race.hardware) {
    refuse(
        "this race began on {}, and its times cannot be compared with those on {}; resume it "
        "there, with the same --threads",
        race.hardware, hardware);
  }
  return planned;
}

// Gives the other ranks the race that rank 0 has planned, on the data that each reads for itself.
void share_race(PlannedRace& planned, const CompareOptions& options, TrainObserver& observer,
                const Cluster& ranks) {
  const std::string race = ranks.broadcast(pack(planned.race));
  if (ranks.rank() > 0) planned.race = unpack_race(race);
  if (planned.race.finished) return;
  if (ranks.rank() > 0) {
    if (!has_lock_file(options.train.out))
      refuse(
          "it does not see the folder {} that rank 0 has; --out must be on a disk that all ranks "
          "share",
          options.train.out.string());
    planned.data = std::make_unique<RaceRecords>(planned.race, options.train, observer);
  }
  const Records& records = planned.data->records();
  check_agreement(ranks, {checksum_fact("the data", records.provenance.fingerprint),
                          checksum_fact("the test data", records.test_fingerprint)});
}

}  // namespace

Race compare(const CompareOptions& options, const std::shared_ptr<Backend>& backend,
             TrainObserver& observer, const Cluster& ranks) {
  if (options.train.resume && options.train.overwrite)
    refuse("--resume keeps a race and --overwrite replaces it; give only one");
  check_unpiped(ranks, options.train.data);
  check_agreement(ranks, {{"the hardware", fmt::format("'{}'", describe_hardware(*backend))}});
  const RunFolder lock(options.train.out, ranks);
  PlannedRace planned = ranks.rank() == 0 ? open_race(options, backend, observer) : PlannedRace{};
  if (ranks.size() > 1) share_race(planned, options, observer, ranks);
  if (planned.race.finished) return planned.race;
  const bool is_new = !options.train.resume || !fs::exists(options.train.out / kRaceFile);
  if (is_new && ranks.rank() == 0) remove_own_files(options.train.out / kRunsFolder);
  return RaceRunner(std::move(planned), options, backend, observer, ranks).run();
}

}  // namespace headway
