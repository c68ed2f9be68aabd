#include "cli/ranks.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cluster/agreement.h"

namespace headway::cli {
namespace {

// How long a rank that has failed waits for the others to hear of it, before it ends them unheard.
constexpr double kFarewellSeconds = 3;

// Each rank would do all of the work, and print all of it.
constexpr std::array kSolitaryCommands = {"eval",    "generate", "translate", "parse",
                                          "score",   "report",   "selftest",  "finetune",
                                          "predict", "import",   "serve"};
// These describe a machine, so they may differ.
constexpr std::array kLocalFlags = {"--threads", "--cache-dir"};

std::shared_ptr<const Cluster> joined;

std::vector<std::string> shared_arguments(std::span<const char* const> arguments) {
  std::vector<std::string> words;
  for (size_t i = 1; i < arguments.size(); ++i) {
    const std::string word = arguments[i];
    if (std::ranges::count(kLocalFlags, word.substr(0, word.find('='))) == 0) {
      words.push_back(word);
    } else if (word.find('=') == std::string::npos) {
      ++i;
    }
  }
  return words;
}

// After the first word that differs, the rest may only be out of place.
void check_same_arguments(const Cluster& cluster, const std::vector<std::string>& words) {
  for (size_t i = 0; on_any(cluster, i < words.size()); ++i) {
    check_agreement(cluster,
                    {{i == 0 ? "the command" : fmt::format("the word after '{}'", words[i - 1]),
                      i < words.size() ? fmt::format("'{}'", words[i]) : "absent"}});
  }
}

int status_of(const Cluster::Failure& failure) {
  return failure.bad_input ? kExitBadInput : kExitFailure;
}

}  // namespace

void join_ranks(std::span<const char* const> arguments) {
  const std::string command = arguments.size() > 1 ? arguments[1] : "";
  // A search joins them itself, as its workers inherit the launcher's environment and must not.
  if (command == "search" || command.starts_with('-')) return;
  joined = std::make_shared<const Cluster>();
  if (joined->size() == 1) return;
  if (joined->rank() > 0) silence_console();
  check_agreement(*joined, {{"Headway's version", HEADWAY_VERSION}});
  check_same_arguments(*joined, shared_arguments(arguments));
  if (std::ranges::count(kSolitaryCommands, command) > 0)
    refuse("'{}' runs in one process, and {} ranks were launched; start it without mpirun or srun",
           command, joined->size());
}

const std::shared_ptr<const Cluster>& ranks() { return joined; }

void leave_ranks() {
  if (joined) joined->meet();
  joined.reset();
}

int leave_with(const Cluster::Failure& failure) {
  const Cluster& cluster = joined ? *joined : Cluster::alone();
  const std::optional<Cluster::Failure> known = cluster.share_failure(failure, kFarewellSeconds);
  if (!known) {
    print_error(fmt::format("rank {}: {}", cluster.rank(), failure.message));
    cluster.abort(status_of(failure));
  } else if (cluster.rank() == 0) {
    print_error(known->message);
  }
  joined.reset();
  return status_of(known.value_or(failure));
}

}  // namespace headway::cli
