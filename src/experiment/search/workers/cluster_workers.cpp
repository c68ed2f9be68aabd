// A worker's number is its rank. An empty message tells a rank to stop, and is its last word too.
#include <thread>

#include "base/machine.h"
#include "experiment/search/record.h"
#include "experiment/search/workers/workers.h"

namespace headway::search {
namespace {

// Waiting inside MPI would spin, on the core that the rank's worker is timed on.
constexpr double kPollSeconds = 0.005;

class ClusterWorkers final : public Workers {
 public:
  ClusterWorkers(Cluster& cluster, std::unique_ptr<Workers> own)
      : cluster_(cluster), own_(std::move(own)) {}
  ClusterWorkers(const ClusterWorkers&) = delete;
  ClusterWorkers& operator=(const ClusterWorkers&) = delete;

  ~ClusterWorkers() override {
    for (int rank = 1; rank < cluster_.size(); ++rank) cluster_.send(rank, "");
    for (int working = cluster_.size() - 1; working > 0;) {
      const std::optional<Cluster::Message> message = cluster_.receive();
      if (!message) std::this_thread::sleep_for(std::chrono::duration<double>(kPollSeconds));
      if (message && message->text.empty()) --working;
    }
  }

  [[nodiscard]] int size() const override { return cluster_.size(); }

  void start(int worker, const Trial& trial) override {
    worker == 0 ? own_->start(0, trial) : cluster_.send(worker, to_stored(trial));
  }

  std::optional<Reply> wait(double seconds) override {
    for (const Stopwatch watch; watch.seconds() < seconds;) {
      if (const std::optional<Cluster::Message> message = cluster_.receive())
        return Reply{message->rank, from_stored<Outcome>(message->text)};
      if (std::optional<Reply> reply = own_->wait(kPollSeconds)) return reply;
    }
    return std::nullopt;
  }

 private:
  Cluster& cluster_;
  std::unique_ptr<Workers> own_;
};

}  // namespace

std::unique_ptr<Workers> make_cluster_workers(Cluster& cluster, std::unique_ptr<Workers> own) {
  return std::make_unique<ClusterWorkers>(cluster, std::move(own));
}

void lend_worker(Cluster& cluster, Workers& own) {
  for (;;) {
    if (const std::optional<Cluster::Message> message = cluster.receive()) {
      if (message->text.empty()) return cluster.send(0, "");
      own.start(0, from_stored<Trial>(message->text));
    }
    if (const std::optional<Reply> reply = own.wait(kPollSeconds))
      cluster.send(0, to_stored(reply->outcome));
  }
}

}  // namespace headway::search
