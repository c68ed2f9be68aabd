#include <exception>
#include <new>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/signals.h"
#include "headway/error.h"

int main(int argc, char** argv) {
  using namespace headway::cli;  // NOLINT(google-build-using-namespace)
  install_signal_handlers();
  try {
    return run_command_line(argc, argv);
  } catch (const headway::InputError& error) {
    print_error(error.what());
    return kExitBadInput;
  } catch (const std::bad_alloc&) {
    print_error("out of memory");
  } catch (const std::exception& error) {
    print_error(error.what());
  }
  return kExitFailure;
}
