#include "search/worker.h"

#include <sys/prctl.h>
#include <sys/resource.h>

#include <csignal>

#include "search/channel.h"
#include "search/learner.h"
#include "search/stored.h"

namespace headway::search {
namespace {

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

void serve_trials(const fs::path& folder, int64_t most_bytes,
                  const std::function<std::shared_ptr<Backend>()>& make_backend) {
  limit_process(most_bytes);
  Channel channel(File::standard_input());
  const auto answer = [&](const Outcome& outcome) { channel.send(to_stored(outcome)); };
  const RunSetup seed = open_seed(folder);
  std::optional<SteadyClock> clock;

  const auto attempt = [&](const Trial& trial) {
    std::optional<Learner> learner;
    std::string failure;
    try {
      if (!clock) clock.emplace(seed, make_backend());
      learner.emplace(seed, trial, make_backend(), most_bytes - clock->bytes(), *clock);
      trial.supernet ? learner->train_supernet(answer) : learner->train();
    } catch (const Diverged& error) {
      failure = std::string("diverged: ") + error.what();
    } catch (const DeviceLost&) {
      throw;  // only a new process can use the device again, and the search starts one
    } catch (const Error& error) {
      failure = std::string("refused: ") + error.what();
    } catch (const std::bad_alloc&) {
      failure = "out of memory";
    }
    Outcome outcome = learner ? learner->outcome() : Outcome{};
    outcome.failure = failure;
    return outcome;
  };
  while (channel.fill()) {
    while (const std::optional<std::string> line = channel.take())
      answer(attempt(from_stored<Trial>(*line)));
  }
}

}  // namespace headway::search
