#include "compile/recomputation.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/ops.h"
#include "graph/primitive.h"

namespace headway {
namespace {

// Where each segment begins. Their number grows as the root of the depth, and each cut is at the
// narrowest place near its share of the graph.
std::vector<NodeId> segment_starts(const Graph& graph, const std::vector<NodeId>& last_user) {
  const auto end = static_cast<NodeId>(last_user.size());
  std::vector<int64_t> crossing(end + 1);  // the elements that a cut before each node would keep
  double kernels = 0;
  for (NodeId id = 0; id < end; ++id) {
    if (graph[id].op == Op::input || last_user[id] <= id) continue;
    crossing[id + 1] += graph[id].shape.size();
    crossing[last_user[id] + 1] -= graph[id].shape.size();
    kernels += primitive(graph[id].op).kind == Kind::kernel ? 1 : 0;
  }
  std::partial_sum(crossing.begin(), crossing.end(), crossing.begin());
  const auto length = static_cast<NodeId>(end / std::ceil(std::sqrt(kernels + 1) / 3));
  std::vector<NodeId> starts = {0};
  for (NodeId middle = length; length >= 4 && middle + length / 2 < end; middle += length) {
    const auto near = crossing.begin() + middle;
    starts.push_back(static_cast<NodeId>(std::min_element(near - length / 4, near + length / 4) -
                                         crossing.begin()));
  }
  return starts;
}

}  // namespace

Graph with_recomputation(const Graph& graph, NodeId forward_end) {
  const std::vector<bool> live = live_nodes(graph);
  std::vector<NodeId> last_user(forward_end, kNoNode);
  for (NodeId id = 0; id < forward_end; ++id) {
    for (const NodeId operand : graph[id].operands)
      last_user[operand] = live[id] ? id : last_user[operand];
  }
  const std::vector<NodeId> starts = segment_starts(graph, last_user);

  Graph target;
  Tensors again(starts.back());  // the last segment's values are still fresh
  const auto recomputed = [&](NodeId wanted, const Tensors& copies) {
    if (wanted >= starts.back()) return copies[wanted];
    if (again[wanted]) return again[wanted];
    const auto next = std::ranges::upper_bound(starts, wanted);
    const NodeId first = *(next - 1);
    for (NodeId id = first; id < *next; ++id) {
      if (!live[id]) continue;
      again[id] = copies[id];
      if (graph[id].operands.empty() || last_user[id] >= *next) continue;
      Tensors operands;
      for (const NodeId x : graph[id].operands) {
        // Equal nodes are merged, so what is kept has to enter as something new.
        const bool is_kept = x < first || last_user[x] >= *next;
        const bool is_activation = !graph[x].operands.empty() && graph[x].type == DType::float32;
        operands.push_back(!is_kept        ? again[x]
                           : is_activation ? apply(Op::detach, copies[x])
                                           : copies[x]);
      }
      again[id] = target.add(graph[id].op, operands, graph[id].attributes);
    }
    return again[wanted];
  };
  rewrite(graph, target, [&](NodeId id, const Tensors& copies) {
    if (id < forward_end || graph[id].operands.empty()) return Tensor{};
    Tensors operands;
    for (const NodeId x : graph[id].operands) operands.push_back(recomputed(x, copies));
    return target.add(graph[id].op, operands, graph[id].attributes);
  });
  return target;
}

}  // namespace headway
