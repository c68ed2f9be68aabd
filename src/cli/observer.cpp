#include "cli/observer.h"

#include "base/fail.h"
#include "experiment/report/report.h"
#include "experiment/report/search_report.h"

namespace headway::cli {

void ConsoleObserver::stepped(const Progress& progress) {
  if (bar_.due()) bar_.show(progress.done, describe_progress(progress));
}

void ConsoleObserver::validated(const Task& task, int64_t step, const Score& score, bool is_best) {
  print_note(fmt::format("step {}", step), describe_validation(score, task, is_best));
}

void ConsoleObserver::advanced(const search::Search& search) {
  if (bar_.due())
    bar_.show(app::share_done(search), search_headline(search), search_details(search));
}

void ConsoleObserver::progressed(const char* activity, std::optional<double> done) {
  if (done && bar_.due()) bar_.show(*done, activity);
}

}  // namespace headway::cli
