#include "decode/timing.h"

#include <algorithm>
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

}  // namespace

DecodingTime time_decoding(const Architecture& architecture, const Sizes& sizes, int64_t passes,
                           const std::shared_ptr<Backend>& backend) {
  Workspace workspace(backend);
  Decoder decoder(architecture, sizes, workspace);
  initialise(workspace, parameters_of(decoder.graph()), 0);
  const int64_t tokens = std::clamp<int64_t>(sizes.context - 1, 1, 512);
  std::vector<double> times(passes);
  for (double& time : times) {
    decoder.reset();
    decoder.feed(std::array{0});  // this one also prepares the weights
    const Stopwatch clock;
    for (int64_t i = 0; i < tokens; ++i)
      decoder.feed(std::array{static_cast<TokenId>(i % sizes.vocab)});
    time = clock.seconds() / static_cast<double>(tokens);
  }
  return {median_of(times), bytes_of_matrices(decoder.graph())};
}

}  // namespace headway
