#include "cli/observer.h"

#include "report/report.h"
#include "support/fail.h"

namespace headway::cli {

void ConsoleObserver::stepped(const Progress& progress) {
  if (bar_.due()) bar_.show(progress.done, describe_progress(progress));
}

void ConsoleObserver::validated(int64_t step, const Score& score, bool is_best) {
  print_note(fmt::format("step {}", step), describe_validation(score, kind_, is_best));
}

}  // namespace headway::cli
