#include "app/experiments.h"

#include "app/checks.h"
#include "app/training.h"
#include "base/json.h"
#include "base/machine.h"
#include "experiment/compare/own_files.h"
#include "experiment/report/report.h"
#include "experiment/report/search_report.h"
#include "experiment/search/workers/workers.h"

namespace headway::app {
namespace {

ReportSummary report_race(const fs::path& folder, const Race& race, const Analysis& analysis,
                          const fs::path& page) {
  if (page == folder / kReportFile) {
    write_race_files(folder, race, analysis);
  } else {
    write_file(page, race_page(race, analysis));
  }
  return {page, race_text(race, analysis), race_json(race, analysis)};
}

ReportSummary report_search(const SearchReport& found, const fs::path& page) {
  if (page == found.folder / kReportFile) {
    write_search_files(found);
  } else {
    write_file(page, search_page(found));
  }
  return {page, search_text(found), search_json(found)};
}

// A GPU would compile kernels for every mutant, so it is used only when it is asked for.
DeviceOptions worker_device(const DeviceOptions& device, int threads) {
  return {device.name == "auto" ? "cpu" : device.name, threads, device.cache_folder};
}

// They share four fifths of the memory with any other workers on this machine. A GPU has one.
std::unique_ptr<search::Workers> make_workers(const fs::path& program, const fs::path& folder,
                                              const DeviceOptions& device, Logger& logger,
                                              const Cluster& cluster) {
  const bool on_gpu = device.name == "cuda";
  if (on_gpu && cluster.ranks_on_this_machine() > 1)
    refuse("a search uses one GPU on each machine; start one rank on each");
  const int count = cluster.size() > 1 || on_gpu ? 1
                    : device.threads > 0         ? device.threads
                                                 : available_threads();
  const int64_t free = on_gpu ? make_backend(device, logger)->free_bytes() : available_memory();
  const int64_t memory = free / 5 * 4 / count / cluster.ranks_on_this_machine();
  std::vector<std::string> command = {program,
                                      "search",
                                      "worker",
                                      "--folder",
                                      fs::absolute(folder),
                                      "--memory",
                                      std::to_string(memory),
                                      "--device",
                                      device.name};
  if (!device.cache_folder.empty())
    command.insert(command.end(), {"--cache-dir", fs::absolute(device.cache_folder)});
  return search::make_local_workers(std::move(command), count);
}

}  // namespace

Compared compare(CompareOptions options, const DeviceOptions& device, Observer& observer) {
  check_range("--seeds", options.seeds, 1, 100);
  check_range("--rungs", options.rungs, 2, 7);
  check_choice("--protocol", options.protocol, {"ladder", "first-crossing"});
  options.train = prepare(options.train, device, observer);
  Compared done{
      headway::compare(options, make_backend(device, observer), observer, device.ranks())};
  if (device.ranks().rank() > 0) return done;
  const fs::path& out = options.train.out;
  done.analysis = analyse(done.race);
  done.report = report_race(out, done.race, done.analysis, out / kReportFile);
  return done;
}

std::optional<Searched> search_architecture(search::SearchOptions options,
                                            const DeviceOptions& device, const fs::path& program,
                                            Observer& observer, Cluster* cluster) {
  check_range("--threads", device.threads, 0, 1024);
  check_range("--seeds", options.seeds, 2, 100);
  check_range("--population", options.population, 1, 100'000);
  check_range("--tournament", options.tournament, 1, 100'000);
  check_range("--hurdles", options.hurdles, 0, 10);
  check_range("--min-parameters", options.fewest_parameters, 1, kLargestCount);
  check_range("--max-parameters", options.most_parameters, 1, kLargestCount);
  if (!(options.for_seconds.value_or(1) > 0)) refuse("--for must be more than 0 seconds");
  if (!(options.proxy_seconds.value_or(1) > 0)) refuse("--proxy must be more than 0 seconds");
  if (options.for_seconds && options.proxy_seconds) refuse("give --for or --proxy, not both");
  options.train = prepare(options.train, device, observer);

  const fs::path& out = options.train.out;
  const Cluster& ranks = cluster != nullptr ? *cluster : Cluster::alone();
  std::unique_ptr<search::Workers> workers = make_workers(program, out, device, observer, ranks);
  if (cluster != nullptr && ranks.size() > 1) {
    if (ranks.rank() > 0) {
      search::lend_worker(*cluster, *workers);
      return std::nullopt;
    }
    workers = search::make_cluster_workers(*cluster, std::move(workers));
  }
  const std::shared_ptr<Backend> backend =
      make_backend(worker_device(device, threads_of_budget(options, *workers)), observer);
  const SearchReport found = report_of(out, run_search(options, *backend, *workers, observer));
  return Searched{found.search, report_search(found, out / kReportFile)};
}

void work_for_search(const fs::path& folder, int64_t most_bytes, const DeviceOptions& device,
                     Logger& logger) {
  search::serve_trials(folder, most_bytes, [&](int threads) {
    return make_backend(worker_device(device, threads), logger);
  });
}

ReportSummary report(const fs::path& folder, const fs::path& page) {
  const fs::path path = page.empty() ? folder / kReportFile : page;
  if (path.extension() != ".html" && path.extension() != ".htm")
    refuse("--out names the page to write, so it must end in .html");
  check_own_page(path);
  if (fs::exists(folder / search::kJournalFile))
    return report_search(report_of(folder, search::load_search(folder)), path);
  if (fs::exists(folder / kRaceFile)) {
    const Race race = load_race(folder);
    return report_race(folder, race, analyse(race), path);
  }
  if (!fs::exists(folder / kConfigFile)) {
    refuse(
        "{} holds no race, search or model; give the --out folder of 'compare', 'search' or "
        "'train'",
        folder.string());
  }
  write_file(path, run_page(folder));
  return {path, "", json_line({{"report", path.string()}})};
}

}  // namespace headway::app
