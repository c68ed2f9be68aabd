// The commands that run a race or a search, and draw results.
#include "app/experiments.h"
#include "base/words.h"
#include "cli/commands.h"
#include "cli/observer.h"

namespace headway::cli {
namespace {

void print_report(const ReportSummary& report, const GeneralFlags& general) {
  print_result(general.json ? report.json : report.text);
  print_note("report", report.page.string());
}

}  // namespace

int run_compare(const Command& command) {
  const GeneralFlags& general = command.general;
  const app::DeviceOptions device = on_all_ranks(general.device);
  ConsoleObserver observer;
  const auto [race, analysis, report] =
      app::compare({command.race, command.train}, device, observer);
  if (race.finished || general.json) print_report(report, general);
  if (!race.finished) {
    print_note("interrupted",
               "continue with: headway compare --resume --out " + shell_path(command.train.out));
    return kExitInterrupted;
  }
  if (device.ranks().rank() == 0) check_baselines(race, analysis);
  return 0;
}

int run_search(const Command& command) {
  const GeneralFlags& general = command.general;
  Cluster cluster;
  ConsoleObserver observer;
  const std::optional<app::Searched> done =
      app::search_architecture({command.search, command.train, command.search_method},
                               general.device, "/proc/self/exe", observer, &cluster);
  if (!done) return 0;
  if (done->search.finished || general.json) print_report(done->report, general);
  if (done->search.finished) return 0;
  print_note("interrupted", "continue with the same command and --resume");
  return kExitInterrupted;
}

int run_worker(const WorkerFlags& flags, const GeneralFlags& general) {
  ConsoleObserver observer;
  work_for_search(flags.folder, flags.most_bytes, general.device, observer);
  return 0;
}

int run_report(const ReportFlags& flags, const GeneralFlags& general) {
  const ReportSummary report = app::report(flags.folder, flags.out);
  if (report.text.empty()) {
    print_result(general.json ? report.json : report.page.string() + "\n");
  } else {
    print_report(report, general);
  }
  return 0;
}

}  // namespace headway::cli
