#include "compile/gradient.h"

#include <algorithm>

#include "graph/ops.h"
#include "graph/primitive.h"

namespace headway {
namespace {

// Which nodes up to `last` vary with one of the inputs.
std::vector<bool> varying_nodes(const Graph& graph, NodeId last,
                                const std::vector<Tensor>& inputs) {
  std::vector<bool> varies(graph.size());
  for (const Tensor input : inputs) varies[input.id] = true;
  for (NodeId id = 0; id <= last; ++id) {
    if (primitive(graph[id].op).gradient == nullptr) continue;
    varies[id] = std::ranges::any_of(graph[id].operands, [&](NodeId x) { return varies[x]; });
  }
  return varies;
}

Tensor total_of(const Tensors& parts) {
  Tensor total = parts.front();
  for (size_t i = 1; i < parts.size(); ++i) total = total + parts[i];
  return total;
}

// `loss` again, with each head_loss that has a gradient kernel read from that kernel.
Tensor share_head_losses(Tensor loss) {
  Graph& graph = *loss.graph;
  const NodeId end = graph.size();
  Tensors shared(loss.id + 1);
  for (NodeId id = 0; id <= loss.id; ++id) {
    const Node& node = graph[id];
    Tensors operands;
    bool changed = false;
    for (const NodeId operand : node.operands) {
      operands.push_back(shared[operand]);
      changed = changed || shared[operand].id != operand;
    }
    shared[id] = changed ? graph.add(node.op, operands, node.attributes) : graph.tensor(id);
    for (NodeId later = id + 1; node.op == Op::head_loss && later < end; ++later) {
      const Node& kernel = graph[later];
      if (kernel.op == Op::head_gradient && kernel.attributes == node.attributes &&
          std::equal(node.operands.begin(), node.operands.end(), kernel.operands.begin())) {
        shared[id] = result(graph.tensor(later), 0, node.shape);
      }
    }
  }
  return shared[loss.id];
}

}  // namespace

Gradients differentiate(Tensor loss, const std::vector<Tensor>& inputs) {
  Graph& graph = *loss.graph;
  const std::vector<bool> varies = varying_nodes(graph, loss.id, inputs);
  // A node's parts are added up only when it is reached, so that the sum fuses with its users.
  std::vector<Tensors> parts(graph.size());
  parts[loss.id] = {broadcast(graph.constant(1), loss.shape())};
  for (NodeId id = loss.id; id >= 0; --id) {
    const Node& node = graph[id];
    if (parts[id].empty() || !varies[id] || node.op == Op::input) continue;
    const Tensors gradients = primitive(node.op).gradient({graph.tensor(id), total_of(parts[id])});
    for (size_t i = 0; i < gradients.size(); ++i) {
      const NodeId operand = node.operands[i];
      if (gradients[i] && varies[operand]) {
        parts[operand].push_back(sum_to(gradients[i], graph[operand].shape));
      }
    }
  }

  Gradients gradients{.loss = share_head_losses(loss), .of = {}};
  for (const Tensor input : inputs) {
    const Tensors& own = parts[input.id];
    gradients.of.push_back(own.empty() ? broadcast(graph.constant(0), input.shape())
                                       : total_of(own));
  }
  return gradients;
}

}  // namespace headway
