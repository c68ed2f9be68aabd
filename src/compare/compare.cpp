#include "compare/compare.h"

#include <algorithm>

#include "compare/planning.h"
#include "compare/schedule.h"
#include "support/fail.h"
#include "support/machine.h"
#include "support/words.h"
#include "train/metrics.h"
#include "train/pair_setup.h"

namespace headway {
namespace {

constexpr const char* kRunsFolder = "runs";

// Times one run's steps, and shows its progress as a part of the whole race's.
class RunWatcher final : public TrainObserver {
 public:
  RunWatcher(TrainObserver& outer, double seconds_done, double own_seconds, double seconds_left)
      : outer_(outer), done_(seconds_done), own_(own_seconds), left_(seconds_left) {}

  void started(ModelKind kind) override { outer_.started(kind); }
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

class Racer {
 public:
  Racer(PlannedRace planned, const CompareOptions& options, std::shared_ptr<Backend> backend,
        TrainObserver& observer)
      : race_(std::move(planned.race)),
        material_(std::move(planned.material)),
        options_(options.train),
        backend_(std::move(backend)),
        observer_(observer) {
    for (const Entrant& entrant : race_.entrants) amounts_.push_back(material_->amounts(entrant));
  }

  Race run() {
    save_race(options_.out, race_);
    announce();
    while (const std::optional<Job> job = next_job(race_)) {
      const std::optional<Run> run = observer_.interrupted() ? std::nullopt : make(*job);
      if (!run) return race_;
      race_.runs.push_back(*run);
      save_race(options_.out, race_);
      std::error_code ignored;  // only the models of the full budget are worth their space
      if (job->rung > 0) fs::remove_all(folder_of(*job), ignored);
      report(*run);
    }
    race_.finished = true;
    save_race(options_.out, race_);
    return race_;
  }

 private:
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
    const auto& [batch, valid, test] = amounts_[job.entrant];
    const Recipe recipe = recipe_for(race_, job);
    const int64_t scored = valid +
                           (recipe.validations - 1) * std::min(valid, kValidationSampleTokens) +
                           (job.rung == 0 ? test : 0);
    const int64_t decoded = job.rung == 0 && learns_from_pairs(race_.kind) ? valid + test : 0;
    const double steps = static_cast<double>(recipe.steps) +
                         (static_cast<double>(scored) / 3 + 4 * static_cast<double>(decoded)) /
                             static_cast<double>(batch.batch * batch.context);
    return recipe.seconds + steps * entrant.step_seconds + 0.1;
  }

  double seconds_left() {
    double seconds = 0;
    for (const Job& job : planned_jobs(race_)) seconds += seconds_for(job);
    return seconds;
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
    observer_.note("time",
                   fmt::format("{} runs will take about {}; keep the machine otherwise idle",
                               planned_jobs(race_).size(), format_duration(seconds_left())));
  }

  // Nothing if it was interrupted.
  std::optional<Run> make(const Job& job) {
    const Entrant& entrant = race_.entrants[job.entrant];
    RunSetup setup =
        material_->setup_for(entrant, parse_architecture(entrant.text, entrant.architecture));
    setup.recipe = recipe_for(race_, job);
    setup.checkpoint_seconds = options_.checkpoint_seconds;
    setup.decodes = job.rung == 0;
    const fs::path folder = folder_of(job);
    const double own = seconds_for(job);
    RunWatcher watcher(observer_, clock_.seconds(), own, std::max(seconds_left(), own));
    RunState state;
    try {
      state = train(setup, folder, backend_, watcher).state;
    } catch (const Diverged&) {
      return Run{.job = job, .diverged = true};
    }
    if (!state.finished) return std::nullopt;

    Run run{.job = job,
            .end = {state.times.train, static_cast<double>(state.step), state.best.bits_per_byte()},
            .loss = state.best.loss(),
            .step_seconds = watcher.mean_step(),
            .gauges = state.gauges};
    for (const Metric& metric : read_metrics(folder).validation)
      run.curve.push_back({std::max(metric.seconds, 1e-3), metric.step, metric.bits_per_byte});
    const auto add_quality = [&](const char* data, const Score& score) {
      if (!std::isnan(score.quality))
        run.gauges[fmt::format("{} {}", data, quality_name(race_.kind))] = score.quality;
    };
    add_quality("validation", state.best);
    if (job.rung == 0 && !race_.test_files.empty()) {
      Workspace workspace(backend_);
      const Score score = material_->test(entrant, setup, folder, workspace);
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
                               run.job.sweep ? fmt::format("lr {:.3g}", recipe.schedule.peak)
                                             : fmt::format("seed {}", recipe.seed),
                               race_.budget(run.job.rung),
                               run.diverged ? "diverged"
                                            : fmt::format("{:.4f} bits per byte after {} steps",
                                                          run.end.bits_per_byte, run.end.steps)));
  }

  Race race_;
  std::unique_ptr<Material> material_;
  std::vector<Material::Amounts> amounts_;  // for each entrant
  const TrainOptions& options_;
  std::shared_ptr<Backend> backend_;
  TrainObserver& observer_;
  Stopwatch clock_;
};

void check_unused(const TrainOptions& options) {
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

}  // namespace

Race compare(const CompareOptions& options, const std::shared_ptr<Backend>& backend,
             TrainObserver& observer) {
  const fs::path& out = options.train.out;
  if (options.train.resume && options.train.overwrite)
    refuse("--resume keeps a race and --overwrite replaces it; give only one");
  const RunFolder lock(out);
  if (!options.train.resume || !fs::exists(out / kRaceFile)) {
    check_unused(options.train);
    PlannedRace planned = plan_race(options, backend, observer);
    fs::remove_all(out / kRunsFolder);
    return Racer(std::move(planned), options, backend, observer).run();
  }

  Race race = load_race(out);
  observer.note("resume",
                fmt::format("{} runs are done. The saved plan holds, whatever the other flags say",
                            race.runs.size()));
  if (race.finished && !names_data(options.train)) return race;
  PlannedRace planned = reopen_race(race, options, observer);
  if (race.finished) return race;
  const std::string hardware = describe_hardware(*backend);
  if (hardware != race.hardware) {
    refuse(
        "this race began on {}, and its times cannot be compared with those on {}; resume it "
        "there, with the same --threads",
        race.hardware, hardware);
  }
  return Racer(std::move(planned), options, backend, observer).run();
}

}  // namespace headway
