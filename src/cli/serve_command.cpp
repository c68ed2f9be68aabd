#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/observer.h"
#include "cli/signals.h"
#include "serve/server.h"

namespace headway::cli {
namespace {

class ServerView final : public serve::ServerObserver {
 public:
  ServerView(const serve::Options& options, bool json) : options_(options), json_(json) {}

  void listening(const std::string& url, int port) override {
    defer_interrupts();
    if (json_) return print_json({{"url", url}, {"port", port}});
    print_result(fmt::format("Serving {} at {}\n", options_.model, url));
  }

  void answered(const std::string& summary) override {
    if (!options_.quiet) print_note("request", summary);
  }

  bool should_stop() override {
    if (!interrupt_requested()) return false;
    stop_deferring_interrupts();
    print_note("stopping", "finishing the requests in hand; a second signal ends them");
    return true;
  }

 private:
  const serve::Options& options_;
  bool json_;
};

}  // namespace

int run_serve(const serve::Options& options, const GeneralFlags& general) {
  ServerView view(options, general.json);
#ifdef HEADWAY_SERVER
  ConsoleObserver console;
  note_if_unfinished(options.model, console);
  serve::run_server(options, open_device(general), view);
  return 0;
#else
  refuse("this Headway was built without its server; build it with -DHEADWAY_SERVER=ON");
#endif
}

}  // namespace headway::cli
