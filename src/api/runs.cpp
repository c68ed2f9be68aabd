// Training, racing and searching. Their settings go through the program's own flags.
#include <dlfcn.h>

#include "base/fail.h"
#include "command/command.h"
#include "experiment/report/report.h"
#include "experiment/report/search_report.h"
#include "relay.h"

namespace headway {
namespace {

Command command_of(std::vector<std::string> words, const RunSettings& settings, Relay& relay) {
  if (settings.out.empty()) refuse("'out' is required: the folder to write");
  words.insert(words.end(), {"--out", settings.out.string()});
  // Before the flags, so that one which lacks its value cannot take a file for it.
  for (const fs::path& file : settings.files) {
    const bool like_a_flag = file.string().starts_with('-') && file != "-";
    words.push_back((like_a_flag ? "." / file : file).string());
  }
  words.insert(words.end(), settings.flags.begin(), settings.flags.end());
  Command command = parse_command(words);
  if (command.name.empty() || command.dry_run)
    refuse("--help and --dry-run are only for the command line");
  for (TrainOptions* const options : {&command.train, &command.race.train, &command.search.train})
    options->while_reading = [&relay] { relay.progressed("reading the text"); };
  return command;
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

TrainSummary v1::train_model(const RunSettings& settings, const Listener& listener) {
  Relay relay(listener);
  const Command command = command_of({"train"}, settings, relay);
  const TrainResult result =
      train(command.train, make_backend(command.common.device, relay), relay);
  relay.finish();
  const RunState& state = result.state;
  return {state.step,
          result.tokens,
          result.parameters,
          state.times.train,
          state.best.loss(),
          state.best.bits_per_byte(),
          run_json(result, settings.out)};
}

CompareSummary v1::compare_architectures(const RunSettings& settings, const Listener& listener) {
  Relay relay(listener);
  const Command command = command_of({"compare"}, settings, relay);
  const Race race = compare(command.race, make_backend(command.common.device, relay), relay);
  const Analysis analysis = analyse(race);
  write_race_files(settings.out, race, analysis);
  relay.finish();
  check_baselines(race, analysis);
  CompareSummary summary{{}, race_json(race, analysis)};
  for (size_t i = 0; i < race.entrants.size(); ++i) {
    const Speedup& speedup = analysis.standings[i].speedup;
    summary.results.push_back({race.entrants[i].label, analysis.standings[i].bits_per_byte,
                               speedup.value, speedup.low, speedup.high, speedup.verdict});
  }
  return summary;
}

SearchSummary v1::search_architecture(SearchMethod method, const RunSettings& settings,
                                      const Listener& listener) {
  Relay relay(listener);
  const Command command =
      command_of({"search", method == SearchMethod::par ? "par" : "evolve"}, settings, relay);
  const DeviceOptions& device = command.common.device;
  const auto workers = make_workers(find_program(), settings.out, device, relay);
  const SearchReport report = report_of(
      settings.out, search::run_search(command.search, *make_backend(worker_device(device), relay),
                                       *workers, relay));
  write_search_files(report);
  relay.finish();
  const search::Findings& findings = report.search.findings;
  return {settings.out / search::kBestFile, findings.speedup, findings.verdict,
          search_json(report)};
}

}  // namespace headway
