// The commands that run a race and draw results.
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/observer.h"
#include "cli/ranks.h"
#include "experiment/report/report.h"

namespace headway::cli {
namespace {

void print_race(const Race& race, const Analysis& analysis, const fs::path& page,
                const Common& common) {
  print_result(common.json ? race_json(race, analysis) : race_text(race, analysis));
  print_note("report", page.string());
}

}  // namespace

int run_compare(const CompareOptions& options, const Common& common) {
  const fs::path& out = options.train.out;
  ConsoleObserver observer;
  const Race race = compare(options, open_device(common, ranks()), observer, *ranks());
  if (ranks()->rank() > 0) return race.finished ? 0 : kExitInterrupted;
  const Analysis analysis = analyse(race);
  write_race_files(out, race, analysis);
  if (race.finished || common.json) print_race(race, analysis, out / kReportFile, common);
  if (!race.finished) {
    print_note("interrupted",
               fmt::format("continue with: headway compare --resume --out {}", out.string()));
    return kExitInterrupted;
  }
  check_baselines(race, analysis);
  return 0;
}

int run_report(const ReportFlags& flags, const Common& common) {
  const fs::path folder = flags.folder;
  const fs::path page = flags.out.empty() ? folder / kReportFile : fs::path(flags.out);
  if (!flags.out.empty() && page.extension() != ".html" && page.extension() != ".htm")
    refuse("--out names the page to write, so it must end in .html");
  if (fs::exists(folder / search::kJournalFile)) return run_search_report(folder, page, common);
  if (fs::exists(folder / kRaceFile)) {
    const Race race = load_race(folder);
    const Analysis analysis = analyse(race);
    if (flags.out.empty()) {
      write_race_files(folder, race, analysis);
    } else {
      write_file(page, race_page(race, analysis));
    }
    print_race(race, analysis, page, common);
    return 0;
  }
  if (!fs::exists(folder / kConfigFile)) {
    refuse(
        "{} holds no race, search or model; give the --out folder of 'compare', 'search' or "
        "'train'",
        flags.folder);
  }
  write_file(page, run_page(folder));
  if (common.json) {
    print_json({{"report", page.string()}});
  } else {
    print_result(page.string() + "\n");
  }
  return 0;
}

}  // namespace headway::cli
