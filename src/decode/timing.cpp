#include "decode/timing.h"

#include <algorithm>
#include <deque>
#include <set>

#include "decode/pair_decoder.h"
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
      : sizes_(sizes), workspace_(backend) {
    const Graph graph = lower(architecture, sizes, Mode::inference);
    if (!reads_source(graph)) decoder_.emplace(architecture, sizes, workspace_);
    const Graph& used = decoder_ ? decoder_->graph() : graph;
    initialise(workspace_, parameters_of(used), 0);
    weight_bytes_ = bytes_of_matrices(used);
    if (!decoder_) pair_decoder_.emplace(architecture, sizes, workspace_);
  }

  void time_pass() {
    const int64_t tokens = std::clamp<int64_t>(sizes_.context - 1, 1, 512);
    if (decoder_) {
      decoder_->reset();
      decoder_->feed(std::array{0});  // this one also prepares the weights
    }
    const Stopwatch clock;
    if (pair_decoder_)
      pair_decoder_->start(std::array{std::vector<TokenId>(sizes_.source_steps())}, 1);
    for (int64_t i = 0; i < tokens; ++i) {
      const std::array token = {static_cast<TokenId>(i % sizes_.vocab)};
      if (decoder_) decoder_->feed(token);
      if (pair_decoder_) pair_decoder_->feed(token);
    }
    times_.push_back(clock.seconds() / static_cast<double>(tokens));
  }

  [[nodiscard]] DecodingTime result() const { return {median_of(times_), weight_bytes_}; }

 private:
  Sizes sizes_;
  Workspace workspace_;
  std::optional<Decoder> decoder_;  // one of these two
  std::optional<PairDecoder> pair_decoder_;
  int64_t weight_bytes_ = 0;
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
