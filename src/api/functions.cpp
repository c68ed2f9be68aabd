// The library's functions: all that it does without a loaded model.
#include <dlfcn.h>

#include "app/experiments.h"
#include "app/export.h"
#include "app/import.h"
#include "app/score.h"
#include "app/training.h"
#include "base/fail.h"
#include "cli/flags/command.h"
#include "listener_observer.h"

namespace headway {
namespace {

TrainRequest request_of(const RunSettings& settings) {
  return {.data = {.files = {settings.files.begin(), settings.files.end()},
                   .source = settings.source,
                   .target = settings.target,
                   .pairs = settings.pairs,
                   .trees = settings.trees,
                   .valid_files = {settings.valid.begin(), settings.valid.end()},
                   .valid_source = settings.valid_source,
                   .valid_target = settings.valid_target,
                   .test_files = {settings.test.begin(), settings.test.end()},
                   .text_fields = settings.text_fields,
                   .include = settings.include,
                   .exclude = settings.exclude,
                   .encoding = settings.encoding,
                   .columns = settings.columns,
                   .objective = settings.objective,
                   .normalize = settings.normalize},
          .out = settings.out,
          .from = settings.from,
          .tensorboard = settings.tensorboard,
          .resume = settings.resume,
          .overwrite = settings.overwrite,
          .architecture = settings.arch,
          .set = settings.set,
          .frozen = settings.freeze,
          .settings = settings.training};
}

// So that the parser cannot take it for a flag.
std::string as_word(const fs::path& file) {
  return file.string().starts_with('-') && file != "-" ? "." / file : file;
}

// The typed settings, changed by any flags. `words` begin the command line that those end.
cli::Command command_of(std::vector<std::string> words, const RunSettings& settings) {
  cli::Command command;
  command.general.device = {settings.device, settings.threads, settings.cache_dir};
  command.train = request_of(settings);
  command.race = settings.race;
  command.search = settings.search;
  if (settings.flags.empty()) return command;
  words.insert(words.end(), {"--out", settings.out});
  // Before the flags, so that one which lacks its value cannot take a file for it.
  for (const fs::path& file : settings.files) {
    if (words[0] == "finetune") words.emplace_back("--train");
    words.push_back(as_word(file));
  }
  words.insert(words.end(), settings.flags.begin(), settings.flags.end());
  command = parse_command(words, std::move(command));
  if (command.name.empty() || command.dry_run)
    refuse("--help and --dry-run are only for the command line");
  return command;
}

void require_out(const RunSettings& settings) {
  if (settings.out.empty()) refuse("'out' is required: the folder to write");
}

TrainSummary run_training(const cli::Command& command, const Listener& listener) {
  ListenerObserver observer(listener);
  TrainSummary summary = app::train(command.train, command.general.device, observer).summary;
  observer.rethrow();
  return summary;
}

// Found when the library is loaded, as its path may be relative to the folder that was current.
const fs::path kLibraryFolder = [] {
  Dl_info library{};
  std::error_code unknown;
  if (::dladdr(&kLibraryFolder, &library) == 0) return fs::path();
  return fs::canonical(library.dli_fname, unknown).parent_path();
}();

fs::path find_program() {
  for (const char* place : {"headway", "../bin/headway", "../../bin/headway"}) {
    if (fs::is_regular_file(kLibraryFolder / place)) return kLibraryFolder / place;
  }
  fail("a search needs the program 'headway', which is not installed with the library in {}",
       kLibraryFolder.string());
}

}  // namespace

std::string v1::version() { return HEADWAY_VERSION; }

void v1::parse_setting(TrainSettings& settings, std::string_view name, const std::string& text) {
  const Setting* const setting = find_setting(name);
  if (setting == nullptr) refuse("'{}' is not a training setting", name);
  give_text(settings, *setting, text, setting->flag());
}

TrainSummary v1::train_model(const RunSettings& settings, const Listener& listener) {
  require_out(settings);
  return run_training(command_of({"train"}, settings), listener);
}

PlanSummary v1::plan_training(const RunSettings& settings, const Listener& listener) {
  const cli::Command command = command_of({"train"}, settings);
  ListenerObserver observer(listener);
  return app::plan(command.train, command.general.device, observer);
}

TrainSummary v1::finetune_model(const RunSettings& settings, const Listener& listener) {
  require_out(settings);

  if (settings.files.size() != 1 || settings.valid.size() > 1)
    refuse("fine-tuning takes one labelled file, and at most one for validation");
  cli::Command command = command_of({"finetune"}, settings);
  command.train.data.files.clear();
  command.train.data.labelled = settings.files[0];
  return run_training(command, listener);
}

CompareSummary v1::compare_architectures(const RunSettings& settings, const Listener& listener) {
  require_out(settings);
  const cli::Command command = command_of({"compare"}, settings);
  ListenerObserver observer(listener);
  const auto [race, analysis, report] =
      app::compare({command.race, command.train}, command.general.device, observer);
  observer.rethrow();
  check_baselines(race, analysis);
  CompareSummary summary{{}, report.json};
  for (size_t i = 0; i < race.entrants.size(); ++i) {
    const Speedup& speedup = analysis.standings[i].speedup;
    summary.results.push_back({race.entrants[i].label, analysis.standings[i].bits_per_byte,
                               speedup.value, speedup.low, speedup.high, speedup.verdict});
  }
  return summary;
}

SearchSummary v1::search_architecture(SearchMethod method, const RunSettings& settings,
                                      const Listener& listener) {
  require_out(settings);
  cli::Command command =
      command_of({"search", method == SearchMethod::par ? "par" : "evolve"}, settings);
  if (method != SearchMethod::evolve)
    command.search_method = method == SearchMethod::par ? "par" : "random";
  ListenerObserver observer(listener);
  const auto [found, report] =
      app::search_architecture({command.search, command.train, command.search_method},
                               command.general.device, find_program(), observer)
          .value();
  observer.rethrow();
  return {settings.out / search::kBestFile, found.findings.speedup, found.findings.verdict,
          report.json};
}

ImportSummary v1::import_model(const ImportSettings& settings, const Listener& listener) {
  ListenerObserver observer(listener);
  return app::import_folder(settings, {"cpu"}, observer);
}

ExportSummary v1::export_model(const ExportSettings& settings, const Listener& listener) {
  ListenerObserver observer(listener);
  return app::export_folder(settings, observer);
}

OutputScore v1::score_output(const ScoreSettings& settings, const Listener& listener) {
  ListenerObserver observer(listener);
  return app::score(settings, observer);
}

ReportSummary v1::write_report(const fs::path& folder, const fs::path& page) {
  return app::report(folder, page);
}

}  // namespace headway
