#include <exception>
#include <new>

#include "cli/commands.h"
#include "cli/ranks.h"
#include "cli/signals.h"
#include "headway/error.h"

int main(int argc, char** argv) {
  using namespace headway::cli;  // NOLINT(google-build-using-namespace)
  install_signal_handlers();
  try {
    join_ranks({argv, argv + argc});
    const int status = run_command(parse_command(std::vector<std::string>(argv + 1, argv + argc)));
    leave_ranks();
    return status;
  } catch (const headway::InputError& error) {
    return leave_with({error.what(), true});
  } catch (const std::bad_alloc&) {
    return leave_with({"out of memory"});
  } catch (const std::exception& error) {
    return leave_with({error.what()});
  }
}
