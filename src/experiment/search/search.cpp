#include "experiment/search/search.h"

#include <algorithm>

#include "base/fail.h"
#include "base/words.h"
#include "experiment/compare/schedule.h"
#include "experiment/search/confirmation.h"
#include "experiment/search/evolution.h"
#include "experiment/search/learner.h"
#include "experiment/search/par.h"
#include "experiment/search/racing.h"
#include "experiment/search/stored.h"
#include "experiment/search/terms.h"
#include "train/pair_setup.h"

namespace headway::search {
namespace {

constexpr std::array kOwnFiles = {kBestFile,   kSeedFolder,  kFinalistsFolder, kFinalFolder,
                                  kReportFile, kResultsFile, kJournalFile};

// A journal without a state is what is left of a search that never began.
std::optional<Search> earlier_search(const TrainOptions& options) {
  const fs::path& out = options.out;
  if (options.resume && options.overwrite)
    refuse("--resume keeps a search and --overwrite replaces it; give only one");
  const bool has_journal = fs::exists(out / kJournalFile);
  for (const char* name : kOwnFiles) {
    if (!has_journal && fs::exists(out / name))
      refuse("{} already holds {}, which is not from a search; choose another --out", out.string(),
             name);
  }
  if (!has_journal || options.overwrite) return std::nullopt;
  std::optional<Search> search = Journal(out / kJournalFile, true).load();
  if (search && search->terms.yardstick == 0) return std::nullopt;
  if (search && !options.resume) {
    refuse(
        "{} already holds a search; choose another --out, continue it with --resume, or replace it "
        "with --overwrite",
        out.string());
  }
  return search;
}

// The journal has the genome as it was cut, which a later Headway might do differently.
Space stored_space(const Journal& journal, const RunSetup& seed, const Terms& terms) {
  const Architecture& original = seed.model.architecture;
  return {original,
          parse_architecture(journal.fact("base").value_or(""), original.name),
          seed.model.sizes(1),
          from_stored<Genome>(journal.fact("genome").value_or("")),
          terms.fewest_parameters,
          terms.most_parameters,
          seed.model.kind != ModelKind::language};
}

// For pairs, they begin with the flags that take the place of FILE.
std::string train_flags_of(const RunSetup& seed) {
  const Model& model = seed.model;
  const std::string own = model.kind == ModelKind::translator ? "--source FILE --target FILE "
                          : model.kind == ModelKind::parser   ? "--trees FILE "
                          : model.kind == ModelKind::denoiser ? "--objective spans "
                                                              : "";
  return fmt::format(
      "{}{}--tokenizer {} --vocab {}{} --batch {}", own, model.composes ? "--normalize nfc " : "",
      model.tokenizer.kind(), model.tokenizer.size(),
      seed.pairs ? "" : fmt::format(" --context {}", model.context), seed.recipe.batch);
}

// Nothing in the folder is touched until the options, the text and the seed have been accepted.
Search begin(const SearchOptions& options, const Backend& backend, int workers,
             TrainObserver& observer) {
  Search search;
  Terms& terms = search.terms = terms_of(options, workers);
  const RunSetup seed = set_up_seed(options, terms, backend, observer);
  const Model& model = seed.model;
  terms.seed = model.architecture.name;
  terms.rate = seed.recipe.schedule.peak;
  terms.train_flags = train_flags_of(seed);
  std::optional<Space> space;
  if (terms.method == "par") {
    supernet_of(model.architecture, model.sizes(1), 0, 0);
  } else {
    space = make_space(model.architecture, model.sizes(1));
    const int64_t own = express(*space, space->seed).parameters;
    terms.fewest_parameters = options.fewest_parameters.value_or(space->fewest_parameters);
    terms.most_parameters = options.most_parameters.value_or(space->most_parameters);
    if (own < terms.fewest_parameters || own > terms.most_parameters) {
      refuse("the seed's {} parameters are not from {} to {}; change its width with --set", own,
             terms.fewest_parameters, terms.most_parameters);
    }
  }

  const fs::path& out = options.train.out;
  for (const char* name : kOwnFiles) fs::remove_all(out / name);
  Journal journal(out / kJournalFile, true);
  save_seed(out, seed);
  if (space) {
    journal.set_fact("base", to_string(space->base));
    journal.set_fact("genome", to_stored(space->seed));
  }
  return search;
}

// A longer --time extends it.
void reopen(Search& search, const SearchOptions& options, int workers, TrainObserver& observer) {
  const TrainOptions& train = options.train;
  Terms& terms = search.terms;
  const bool par = terms.method == "par";
  if (par != (options.method == "par")) {
    refuse("{} holds the other kind of search; continue it with 'headway search {}'",
           train.out.string(), par ? "par" : "evolve");
  }
  if (names_data(train)) {
    const StoredModel stored = open_model(train.out / kSeedFolder);
    const ModelKind kind = stored.model.kind;
    check_same_kind(train, kind);
    if (!(learns_from_pairs(kind) ? has_same_pairs(train, stored)
                                  : has_same_text(train, stored, Cache(train.cache_folder))))
      refuse(
          "the text has changed since the search in {} began; leave out the files to go on with "
          "its own copy, or choose a new --out",
          train.out.string());
  }
  observer.note(
      "resume",
      fmt::format("after {}. The saved terms hold, except that a longer --time extends them",
                  format_duration(search.seconds)));
  if (train.seconds.value_or(0) <= terms.seconds) return;
  // Patterns are raced anew, which is only worth it with longer runs.
  if (par) {
    const double proxy = par_proxy(terms, *train.seconds - search.seconds, workers);
    if (proxy <= terms.proxy_seconds) {
      refuse("PAR's search is extended by repeating it with longer runs; give a --time over {}",
             format_duration(search.seconds + terms.proxy_seconds / par_proxy(terms, 1, workers)));
    }
    terms.proxy_seconds = proxy;
  } else {
    const double left = *train.seconds - search.seconds;
    terms.confirmation_runs =
        std::max(terms.confirmation_runs, confirmation_runs(terms, left * workers));
    const double least = 1.25 * confirmation_seconds(terms, workers);
    if (search.explored && left < least) {
      refuse("that leaves no time to evolve before confirming again; give a --time over {}",
             format_duration(search.seconds + least));
    }
  }
  terms.seconds = *train.seconds;
  search.explored = search.finished = false;
}

// Or else the search would mostly find ways to change the rate.
void tune_rate(Runner& runner) {
  runner.enter("tuning the seed's rate");
  Race race = race_of(runner, {{"", runner.seed.model.architecture}}, 0, 0);
  sweep_rates(runner, race, false);
  runner.search.terms.rate *= chosen_rate_factor(race, 0);
  runner.search.terms.tunes_rate = false;
  runner.observer.note("rate", fmt::format("{:.3g} suits the seed best", runner.search.terms.rate));
}

Findings evolve_and_confirm(Runner& runner, const Space& space) {
  Search& search = runner.search;
  const Terms& terms = search.terms;
  const double reserve =
      confirmation_seconds(terms, runner.workers()) + cost_of(terms, terms.proxy_seconds);
  const auto more = [&] {
    // The machine may well be slower than when it was measured.
    std::vector<double> yardsticks = {terms.yardstick};
    for (size_t i = search.candidates.size(); i-- > 0 && yardsticks.size() < 50;) {
      const Outcome& outcome = search.candidates[i].outcome;
      if (outcome.failure.empty()) yardsticks.push_back(outcome.yardstick);
    }
    return search.seconds + reserve * std::max(median_of(yardsticks) / terms.yardstick, 1.0) <
           terms.seconds;
  };
  if (!search.explored) {
    runner.enter(terms.method == "random" ? "trying random candidates" : "evolving");
    evolve(runner, space, more);
    search.explored = true;
  }
  return confirm(runner, space);
}

}  // namespace

Search run_search(const SearchOptions& options, const Backend& backend, Workers& workers,
                  SearchObserver& observer) {
  const Stopwatch clock;
  const fs::path& out = options.train.out;
  const RunFolder lock(out);
  const std::optional<Search> earlier = earlier_search(options.train);
  Search search = earlier ? *earlier : begin(options, backend, workers.size(), observer);
  if (earlier) reopen(search, options, workers.size(), observer);
  if (search.finished) {
    if (!fs::exists(out / kBestFile)) write_file(out / kBestFile, search.findings.file);
    return search;
  }

  Journal journal(out / kJournalFile, true);
  const RunSetup seed = open_seed(out);
  Runner runner(search, seed, out, journal, workers, observer, clock);
  observer.started(ModelKind::language);
  try {
    if (!earlier) calibrate(runner, options);
    describe_terms(search.terms, workers.size(), observer);
    const bool par = search.terms.method == "par";
    if (!par && search.terms.tunes_rate) tune_rate(runner);
    search.findings = par ? search_patterns(runner)
                          : evolve_and_confirm(runner, stored_space(journal, seed, search.terms));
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
