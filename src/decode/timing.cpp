#include "decode/timing.h"

#include <algorithm>
#include <deque>
#include <set>

#include "model/weights.h"
#include "support/machine.h"

namespace headway {
namespace {

int64_t bytes_of_matrices(const Graph& graph) {
  std::set<NodeId> counted;
  int64_t bytes = 0;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const bool chooses = node.op == Op::expert_linear;
    if ((node.op != Op::linear && !chooses) || !counted.insert(node.operands[1]).second) continue;
    const Shape& weights = graph[node.operands[1]].shape;
    bytes += weights.size() / (chooses ? weights[1] : 1) * int64_t{sizeof(float)};
  }
  return bytes;
}

class DecodingTimer {
 public:
  DecodingTimer(const Architecture& architecture, const Sizes& sizes,
                const std::shared_ptr<Backend>& backend)
      : sizes_(sizes), workspace_(backend), decoder_(architecture, sizes, workspace_) {
    initialise(workspace_, parameters_of(decoder_.graph()), 0);
  }

  void time_pass() {
    const int64_t tokens = std::clamp<int64_t>(sizes_.context - 1, 1, 512);
    decoder_.reset();
    decoder_.feed(std::array{0});  // this one also prepares the weights
    const Stopwatch clock;
    for (int64_t i = 0; i < tokens; ++i)
      decoder_.feed(std::array{static_cast<TokenId>(i % sizes_.vocab)});
    times_.push_back(clock.seconds() / static_cast<double>(tokens));
  }

  [[nodiscard]] DecodingTime result() const {
    return {median_of(times_), bytes_of_matrices(decoder_.graph())};
  }

 private:
  Sizes sizes_;
  Workspace workspace_;
  Decoder decoder_;
  std::vector<double> times_;
};

}  // namespace

DecodingTime time_decoding(const Architecture& architecture, const Sizes& sizes, int64_t passes,
                           const std::shared_ptr<Backend>& backend) {
  DecodingTimer timer(architecture, sizes, backend);
  for (int64_t pass = 0; pass < passes; ++pass) timer.time_pass();
  return timer.result();
}

std::vector<double> time_decoding_in_turns(const std::vector<Decodable>& models,
                                           const std::shared_ptr<Backend>& backend) {
  constexpr int kFewestRounds = 3;
  constexpr int kMostRounds = 21;
  std::deque<DecodingTimer> timers;
  for (const auto& [architecture, sizes] : models)
    timers.emplace_back(architecture, sizes, backend);
  const Stopwatch clock;
  for (int round = 0; round < (clock.seconds() < 1 ? kMostRounds : kFewestRounds); ++round) {
    for (DecodingTimer& timer : timers) timer.time_pass();
  }
  std::vector<double> seconds;
  seconds.reserve(timers.size());
  for (const DecodingTimer& timer : timers) seconds.push_back(timer.result().token_seconds);
  return seconds;
}

}  // namespace headway
