#include "cli/observer.h"

#include "base/fail.h"
#include "experiment/report/report.h"

namespace headway::cli {

void ConsoleObserver::stepped(const Progress& progress) {
  if (bar_.due()) bar_.show(progress.done, describe_progress(progress));
}

void ConsoleObserver::validated(int64_t step, const Score& score, bool is_best) {
  print_note(fmt::format("step {}", step), describe_validation(score, kind_, is_best));
}

}  // namespace headway::cli
