// The commands that time a device, and check it.
#include "app/selftest.h"
#include "cli/commands.h"
#include "cli/observer.h"

namespace headway::cli {

int run_bench(const app::BenchRequest& request, const GeneralFlags& general) {
  ConsoleObserver observer;
  const auto [text, json] = app::bench(request, on_all_ranks(general.device), observer);
  print_result(general.json ? json : text);
  return 0;
}

int run_selftest(bool brief, const GeneralFlags& general) {
  ConsoleObserver observer;
  const auto [ok, text, json] = app::check_device(brief, general.device, observer);
  print_result(general.json ? json : text);
  return ok ? 0 : kExitFailure;
}

}  // namespace headway::cli
