// Workers that are processes on this machine, and the two ends of their sockets.
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <optional>
#include <string>

#include "base/fail.h"
#include "base/files.h"
#include "base/machine.h"
#include "base/words.h"
#include "experiment/search/record.h"
#include "experiment/search/workers/trial_run.h"
#include "experiment/search/workers/workers.h"

namespace headway::search {
namespace {

// Lines of text over the socket between a search and one of its workers.
class Channel {
 public:
  explicit Channel(File socket) : socket_(std::move(socket)) {}

  [[nodiscard]] int descriptor() const { return socket_.descriptor(); }

  // To an end that has gone, it sends nothing; `fill` then tells.
  void send(const std::string& line) const {
    const std::string text = line + "\n";
    for (size_t sent = 0; sent < text.size();) {
      const ssize_t count = ::send(descriptor(), &text[sent], text.size() - sent, MSG_NOSIGNAL);
      if (count < 0 && errno != EINTR) return;
      if (count > 0) sent += count;
    }
  }

  // Waits for more text. False once the other end has gone.
  bool fill() {
    std::array<char, 16384> block{};
    const ssize_t count = ::recv(descriptor(), block.data(), block.size(), 0);
    if (count > 0) arrived_.append(block.data(), count);
    return count > 0 || (count < 0 && errno == EINTR);
  }

  // The next whole line that has arrived.
  std::optional<std::string> take() {
    const size_t end = arrived_.find('\n');
    if (end == std::string::npos) return std::nullopt;
    std::string line = arrived_.substr(0, end);
    arrived_.erase(0, end + 1);
    return line;
  }

 private:
  File socket_;
  std::string arrived_;
};

class WorkerProcess {
 public:
  // Not by fork, after which OpenMP hangs. In a group of its own, so that Ctrl-C reaches only the
  // search, which would otherwise take the worker's end for its candidate's fault.
  explicit WorkerProcess(std::vector<std::string> command) {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
      fail("cannot start a worker: {}", std::strerror(errno));
    channel.emplace(File(ends[0], "a worker"));
    const File theirs(ends[1], "a worker");
    std::vector<char*> arguments;
    arguments.reserve(command.size() + 1);
    for (std::string& word : command) arguments.push_back(word.data());
    arguments.push_back(nullptr);

    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    ::posix_spawn_file_actions_init(&actions);
    ::posix_spawn_file_actions_adddup2(&actions, theirs.descriptor(), STDIN_FILENO);
    ::posix_spawnattr_init(&attributes);
    ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    const int error =
        ::posix_spawn(&id_, arguments[0], &actions, &attributes, arguments.data(), environ);
    ::posix_spawnattr_destroy(&attributes);
    ::posix_spawn_file_actions_destroy(&actions);
    if (error != 0) fail("cannot start a worker from {}: {}", command[0], std::strerror(error));
  }
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess() { end(); }

  // Its status, as from `wait`.
  int end() {
    int status = 0;
    if (id_ < 0) return status;
    ::kill(-id_, SIGKILL);
    while (::waitpid(id_, &status, 0) < 0 && errno == EINTR) {
    }
    id_ = -1;
    return status;
  }

  std::optional<Channel> channel;
  double deadline = 0;  // 0 while it is idle
  Stopwatch since_start;

 private:
  pid_t id_ = -1;
};

class LocalWorkers final : public Workers {
 public:
  LocalWorkers(std::vector<std::string> command, int count)
      : command_(std::move(command)), processes_(count) {}

  [[nodiscard]] int size() const override { return static_cast<int>(processes_.size()); }
  [[nodiscard]] int threads() const override { return size(); }

  void start(int worker, const Trial& trial) override {
    std::unique_ptr<WorkerProcess>& process = processes_.at(worker);
    if (!process) process = std::make_unique<WorkerProcess>(command_);
    process->deadline = trial.deadline;
    process->since_start.lap();
    process->channel->send(to_stored(trial));
  }

  std::optional<Reply> wait(double seconds) override {
    if (std::optional<Reply> reply = take_reply()) return reply;
    std::vector<pollfd> sockets;
    sockets.reserve(processes_.size());
    for (const auto& process : processes_)
      sockets.push_back({process ? process->channel->descriptor() : -1, POLLIN, 0});
    if (::poll(sockets.data(), sockets.size(), static_cast<int>(1000 * seconds)) < 0)
      return std::nullopt;
    for (int worker = 0; worker < size(); ++worker) {
      WorkerProcess* const process = processes_[worker].get();
      if (process == nullptr) continue;
      const bool spoke = sockets[worker].revents != 0;
      const bool died = spoke && !process->channel->fill();
      const bool busy = process->deadline > 0;
      if (!died && (spoke || !busy || process->since_start.seconds() < process->deadline)) continue;
      const int status = process->end();
      const std::string failure =
          !died                 ? "hung: no result within " + format_duration(process->deadline)
          : WIFSIGNALED(status) ? std::string("died: ") + ::strsignal(WTERMSIG(status))
                                : fmt::format("died: exit status {}", WEXITSTATUS(status));
      processes_[worker].reset();
      if (busy) return Reply{worker, {failure}};
    }
    return take_reply();
  }

 private:
  std::optional<Reply> take_reply() {
    for (int worker = 0; worker < size(); ++worker) {
      WorkerProcess* const process = processes_[worker].get();
      const std::optional<std::string> line =
          process != nullptr ? process->channel->take() : std::nullopt;
      if (!line) continue;
      Reply reply{worker, from_stored<Outcome>(*line)};
      if (reply.outcome.ended) process->deadline = 0;
      return reply;
    }
    return std::nullopt;
  }

  std::vector<std::string> command_;
  std::vector<std::unique_ptr<WorkerProcess>> processes_;
};

// A plan's memory is checked before it is allocated. This is for whatever that check cannot see.
void limit_process([[maybe_unused]] int64_t most_bytes) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit none{0, 0};
  ::setrlimit(RLIMIT_CORE, &none);
#ifndef __SANITIZE_ADDRESS__  // which reserves terabytes
  constexpr rlim_t kProgramBytes = rlim_t{256} << 20U;
  rlimit data{};
  ::getrlimit(RLIMIT_DATA, &data);
  data.rlim_cur = std::min(data.rlim_cur, static_cast<rlim_t>(most_bytes) + kProgramBytes);
  ::setrlimit(RLIMIT_DATA, &data);
#endif
}

}  // namespace

std::unique_ptr<Workers> make_local_workers(std::vector<std::string> command, int count) {
  return std::make_unique<LocalWorkers>(std::move(command), count);
}

void serve_trials(const fs::path& folder, int64_t most_bytes, const BackendMaker& make_backend) {
  limit_process(most_bytes);
  Channel channel(File::standard_input());
  const auto answer = [&](const Outcome& outcome) { channel.send(to_stored(outcome)); };
  TrialMaker maker(folder, most_bytes, make_backend);
  while (channel.fill()) {
    while (const std::optional<std::string> line = channel.take())
      answer(maker.make(from_stored<Trial>(*line), answer));
  }
}

}  // namespace headway::search
