// The commands that run a search, work for one, and draw one.
#include "base/fail.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/signals.h"
#include "experiment/report/search_report.h"
#include "experiment/search/worker.h"

namespace headway::cli {
namespace {

class SearchView final : public search::SearchObserver {
 public:
  void note(std::string_view topic, const std::string& text) override { print_note(topic, text); }
  void started(ModelKind /*kind*/) override { defer_interrupts(); }
  bool interrupted() override { return interrupt_requested(); }

  void advanced(const search::Search& search) override {
    if (bar_.due()) {
      bar_.show(std::min(search.seconds / search.terms.seconds, 1.0), search_headline(search),
                search_details(search));
    }
  }

 private:
  ProgressBar bar_;
};

void print_search(const SearchReport& report, const fs::path& page, const Common& common) {
  print_result(common.json ? search_json(report) : search_text(report));
  print_note("report", page.string());
}

}  // namespace

int run_search(const search::SearchOptions& options, const Common& common) {
  const fs::path& out = options.train.out;
  Cluster cluster;
  SearchView view;
  std::unique_ptr<search::Workers> workers =
      make_workers("/proc/self/exe", out, common.device, view, cluster);
  if (cluster.rank() > 0) {
    search::lend_worker(cluster, *workers);
    return 0;
  }
  if (cluster.size() > 1) workers = search::make_cluster_workers(cluster, std::move(workers));
  const std::shared_ptr<Backend> backend = make_backend(worker_device(common.device), view);
  const SearchReport report = report_of(out, search::run_search(options, *backend, *workers, view));
  write_search_files(report);
  if (report.search.finished || common.json) print_search(report, out / kReportFile, common);
  if (report.search.finished) return 0;
  print_note("interrupted", "continue with the same command and --resume");
  return kExitInterrupted;
}

int run_worker(const WorkerFlags& flags, const Common& common) {
  search::serve_trials(flags.folder, flags.most_bytes,
                       [&] { return open_device({.device = worker_device(common.device)}); });
  return 0;
}

int run_search_report(const fs::path& folder, const fs::path& page, const Common& common) {
  const SearchReport report = report_of(folder, search::load_search(folder));
  if (page == folder / kReportFile) {
    write_search_files(report);
  } else {
    write_file(page, search_page(report));
  }
  print_search(report, page, common);
  return 0;
}

}  // namespace headway::cli
