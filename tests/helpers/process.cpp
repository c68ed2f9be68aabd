#include "helpers/process.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>

#include "base/fail.h"
#include "base/machine.h"

namespace headway::testing {
namespace {

std::string contents_of(const File& file) {
  std::string text(file.size(), '\0');
  file.read_at(0, text.data(), text.size());
  return text;
}

}  // namespace

Process::Process(const std::string& script, const fs::path& folder)
    : out_(File::unnamed(folder)), err_(File::unnamed(folder)) {
  std::string shell = "bash";
  std::string flag = "-c";
  std::string command = fmt::format(
      "cd '{}'; export PATH='{}':$PATH XDG_CACHE_HOME=$PWD/cache CUDA_VISIBLE_DEVICES=; exec "
      "</dev/null; {}",
      folder.string(), fs::path(HEADWAY_PROGRAM).parent_path().string(), script);
  const std::array<char*, 4> arguments = {shell.data(), flag.data(), command.data(), nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, out_.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, err_.descriptor(), STDERR_FILENO);
  const int error = posix_spawnp(&id_, shell.c_str(), &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail("cannot start bash");
}

Process::~Process() {
  if (id_ < 0) return;
  signal(SIGKILL);
  ::waitpid(id_, nullptr, 0);
}

void Process::signal(int number) const {
  // To `kill`, an id of -1 would mean every process.
  if (id_ > 0) ::kill(id_, number);
}

Outcome Process::wait() {
  if (id_ <= 0) fail("the process has already ended");
  int status = 0;
  ::waitpid(std::exchange(id_, -1), &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), contents_of(out_),
          contents_of(err_)};
}

bool eventually(const std::function<bool()>& condition) {
  for (const Stopwatch clock; clock.seconds() < 60;
       std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
    if (condition()) return true;
  }
  return false;
}

}  // namespace headway::testing
