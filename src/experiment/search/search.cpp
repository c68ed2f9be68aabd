#include "experiment/search/search.h"

#include <algorithm>

#include "base/fail.h"
#include "base/words.h"
#include "experiment/compare/own_files.h"
#include "experiment/search/best_file.h"
#include "experiment/search/choosing.h"
#include "experiment/search/confirmation.h"
#include "experiment/search/exploration.h"
#include "experiment/search/par.h"
#include "experiment/search/planning.h"
#include "experiment/search/racing.h"
#include "experiment/search/record.h"
#include "train/plan.h"

namespace headway::search {
namespace {

constexpr std::array kOwnFiles = {kBestFile,     kSeedFolder, kFinalistsFolder, kFinalFolder,
                                  kLongerFolder, kReportFile, kResultsFile,     kJournalFile};

// A journal without a state is what is left of a search that never began.
std::optional<Search> earlier_search(const TrainRequest& options) {
  const fs::path& out = options.out;
  if (options.resume && options.overwrite)
    refuse("--resume keeps a search and --overwrite replaces it; give only one");
  const bool has_journal = fs::exists(out / kJournalFile);
  for (const char* name : kOwnFiles) {
    if (!has_journal && fs::exists(out / name))
      refuse("{} already holds {}, which is not from a search; choose another --out", out.string(),
             name);
  }
  check_own_page(out / kReportFile);
  if (!has_journal || options.overwrite) return std::nullopt;
  std::optional<Search> search = Journal(out / kJournalFile, true).load();
  if (search && search->settings.confirmation_runs == 0) return std::nullopt;
  if (search && !options.resume) {
    refuse(
        "{} already holds a search; choose another --out, continue it with --resume, or replace it "
        "with --overwrite",
        out.string());
  }
  return search;
}

// The journal has the genome as it was cut and the parts as they were, which a later Headway might
// do differently.
Designs stored_designs(const Journal& journal, const RunPlan& seed, const SearchConfig& settings) {
  std::optional<Space> root;
  if (settings.searches(kPrimitivesSpace)) {
    const Architecture& original = seed.model.architecture;
    root = make_space(original, one_row(seed.model));
    root->base = with_library(parse_architecture(journal.fact("base").value_or(""), original.name),
                              "primitives");
    root->seed = from_stored<Genome>(journal.fact("genome").value_or(""));
  }
  const std::optional<std::string> choices = journal.fact("choices");
  return {seed, settings, choices ? from_stored<Choices>(*choices) : Choices(), root};
}

// Scoring them takes under a tenth of a run.
int64_t tokens_to_score(const SearchConfig& settings) {
  return std::llround(
      std::clamp(1500 * settings.proxy_seconds * settings.threads, 512.0, 131072.0));
}

// Nothing in the folder is touched until the options, the text and the seed have been accepted.
Search begin(const SearchOptions& options, Backend& backend, const Workers& workers,
             TrainObserver& observer) {
  Search search;
  SearchConfig& settings = search.settings = settings_for(options, workers);
  const PlannedSeed seed = plan_seed(options, settings, backend, observer);
  const Model& model = seed.plan.model;
  settings.seed = model.architecture.name;
  settings.presets = join(presets_behind(settings.seed));
  settings.train_flags =
      fmt::format("{}{}", task_of(model).data_flags, model.composes ? " --normalize nfc" : "");
  if (settings.method == "par") supernet_of(model.architecture, one_row(model), 0, 0);
  const PlannedSpaces spaces = plan_spaces(options, seed, settings, observer);
  // Unless settings are searched, all candidates have one rate.
  if (!settings.searches(kSettingsSpace)) settings.rate = seed.plan.recipe.lr;
  settings.tunes_rate = settings.rate > 0 && !options.train.settings.lr;

  const fs::path& out = options.train.out;
  for (const char* name : kOwnFiles) {
    if (fs::is_directory(out / name)) {
      remove_own_files(out / name);
    } else {
      fs::remove(out / name);
    }
  }
  Journal journal(out / kJournalFile, true);
  save_seed(out, {seed.plan.recipe, seed.plan.provenance}, spaces.texts, tokens_to_score(settings));
  journal.set_fact("choices", to_stored(spaces.choices));
  if (spaces.primitives) {
    journal.set_fact("base", to_string(spaces.primitives->base));
    journal.set_fact("genome", to_stored(spaces.primitives->seed));
  }
  return search;
}

// A longer --time extends it.
void reopen(Search& search, const SearchOptions& options, int workers, TrainObserver& observer) {
  const TrainRequest& train = options.train;
  SearchConfig& settings = search.settings;
  const bool par = settings.method == "par";
  if (par != (options.method == "par")) {
    refuse("{} holds the other kind of search; continue it with 'headway search {}'",
           train.out.string(), par ? "par" : "evolve");
  }
  if (!train.data.training_files().empty()) {
    const StoredModel stored = open_model(train.out / kSeedFolder);
    check_same_task(train.data, task_of(stored.model), train.out);
    if (!read_same_records(train, stored))
      refuse(
          "the text has changed since the search in {} began; leave out the files to go on with "
          "its own copy, or choose a new --out",
          train.out.string());
  }
  observer.note(
      "resume",
      fmt::format("after {}. The saved settings hold, except that a longer --time extends them",
                  format_duration(search.seconds)));
  const double seconds = train.settings.time.value_or(0);
  if (seconds <= settings.seconds) return;
  // Patterns are raced anew, which is only worth it with longer runs.
  if (par) {
    const double proxy = par_proxy(settings, seconds - search.seconds, workers);
    if (proxy <= settings.proxy_seconds) {
      refuse("PAR's search is extended by repeating it with longer runs; give a --time over {}",
             format_duration(search.seconds +
                             settings.proxy_seconds / par_proxy(settings, 1, workers)));
    }
    settings.proxy_seconds = proxy;
  } else {
    const double left = seconds - search.seconds;
    settings.confirmation_runs =
        std::max(settings.confirmation_runs, confirmation_runs(settings, left * workers));
    const double least = 1.25 * confirmation_seconds(settings, workers);
    if (search.explored && left < least) {
      refuse("that leaves no time to evolve before confirming again; give a --time over {}",
             format_duration(search.seconds + least));
    }
  }
  // Each look at the unseen text is another chance for luck to win.
  if (std::exchange(search.raced, false))
    settings.earlier_entrants += par ? static_cast<int>(settings.penalties.size()) : 1;
  settings.seconds = seconds;
  search.explored = search.finished = false;
}

// Or else the search would mostly find ways to change the rate.
void tune_rate(Runner& runner) {
  runner.enter("tuning the seed's rate");
  std::vector<Rival> seed = {{"", runner.seed.model.architecture, runner.search.settings.rate}};
  sweep_rates(runner, seed);
  runner.search.settings.rate = seed[0].rate;
  runner.search.settings.tunes_rate = false;
  runner.observer.note("rate",
                       fmt::format("{:.3g} suits the seed best", runner.search.settings.rate));
}

Findings explore_and_confirm(Runner& runner, Designs designs) {
  Search& search = runner.search;
  const SearchConfig& settings = search.settings;
  if (settings.noise == 0) {
    runner.enter("measuring the seed's noise");
    measure_baseline(runner, designs);
  }
  runner.observer.note("noise", describe_baseline(settings));
  const double reserve = confirmation_seconds(settings, runner.workers()) +
                         2 * cost_of(settings, settings.proxy_seconds);
  const auto more = [&] {
    // The machine may well be slower than when it was measured.
    std::vector<double> yardsticks = {settings.yardstick};
    for (size_t i = search.candidates.size(); i-- > 0 && yardsticks.size() < 50;) {
      const Outcome& outcome = search.candidates[i].outcome;
      if (outcome.failure.empty()) yardsticks.push_back(outcome.yardstick);
    }
    return search.seconds + reserve * std::max(median_of(yardsticks) / settings.yardstick, 1.0) <
           settings.seconds;
  };
  if (!search.explored) {
    runner.enter(settings.method == "random" ? "trying random candidates" : "exploring");
    explore(runner, designs, more);
    search.explored = true;
  }
  return confirm(runner, designs);
}

}  // namespace

Search run_search(const SearchOptions& options, Backend& backend, Workers& workers,
                  SearchObserver& observer) {
  const Stopwatch clock;
  const fs::path& out = options.train.out;
  const RunFolder lock(out);
  const std::optional<Search> earlier = earlier_search(options.train);
  Search search = earlier ? *earlier : begin(options, backend, workers, observer);
  if (earlier) reopen(search, options, workers.size(), observer);
  if (search.finished) {
    if (!fs::exists(out / kBestFile)) write_file(out / kBestFile, search.findings.file);
    return search;
  }

  Journal journal(out / kJournalFile, true);
  const RunPlan seed = open_seed(out).plan;
  Runner runner(search, seed, out, journal, workers, observer, clock);
  observer.started();
  try {
    if (!earlier) calibrate(runner, options);
    describe_search(search.settings, workers.size(), observer);
    const bool par = search.settings.method == "par";
    if (!par && search.settings.tunes_rate) tune_rate(runner);
    search.findings =
        par ? search_patterns(runner)
            : explore_and_confirm(runner, stored_designs(journal, seed, search.settings));
    write_file(out / kBestFile, search.findings.file);
    search.finished = true;
    search.phase = "finished";
  } catch (const Interrupted&) {
    search.phase = "interrupted";
  }
  runner.save();
  return search;
}

Search load_search(const fs::path& folder) {
  std::optional<Search> search = Journal(folder / kJournalFile, false).load();
  if (!search) refuse("the search in {} has not begun", folder.string());
  return *search;
}

}  // namespace headway::search
