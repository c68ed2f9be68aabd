#include "cli/signals.h"

#include <unistd.h>

#include <atomic>
#include <csignal>

#include "cli/commands.h"

namespace headway::cli {
namespace {

std::atomic<bool> deferred = false;
std::atomic<bool> requested = false;

void on_signal(int /*number*/) {
  if (!deferred) ::_exit(kExitInterrupted);
  requested = true;
}

}  // namespace

void install_signal_handlers() {
  std::signal(SIGINT, on_signal);
  std::signal(SIGTERM, on_signal);
  std::signal(SIGUSR1, on_signal);  // mpirun passes this one on, and sends no SIGKILL after it
  if (std::signal(SIGHUP, on_signal) == SIG_IGN) std::signal(SIGHUP, SIG_IGN);  // under nohup
  std::signal(SIGXFSZ, SIG_IGN);  // a file-size limit is then a write error like any other
}

void defer_interrupts() {
  deferred = true;
  // Ctrl-C also ends a `tee` that reads the progress, and that must not stop the saving.
  std::signal(SIGPIPE, SIG_IGN);
}

bool interrupt_requested() { return requested; }

void stop_deferring_interrupts() { deferred = false; }

}  // namespace headway::cli
