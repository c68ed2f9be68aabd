#include "compile/packing.h"

#include "compile/recognise.h"
#include "graph/composites.h"
#include "graph/ops.h"
#include "graph/primitive.h"
#include "headway/error.h"

namespace headway {
namespace {

bool is_position(const Node& node) {
  return node.op == Op::iota && node.shape.roles[kTime] == Role::time;
}

bool keeps_tokens_apart(const Graph& graph, const Node& node) {
  if (node.shape.roles[kChannel] == Role::key_time) return false;
  const Shape& from = node.operands.empty() ? node.shape : graph[node.operands[0]].shape;
  switch (node.op) {
    case Op::attention:
      return !node.attributes.biased && !node.attributes.relative &&
             is_position(graph[node.operands[4]]);
    case Op::input: return graph.inputs()[node.attributes.index].kind != InputKind::state;
    case Op::window: return node.attributes.axis > kTime;
    case Op::gather: return from.roles[kTime] == Role::plain;
    case Op::reshape:
    case Op::sum_rows:
      return node.shape[kBatch] == from[kBatch] && node.shape[kTime] == from[kTime];
    case Op::linear:
    case Op::take:
    case Op::random: return true;
    default:
      return primitive(node.op).kind == Kind::elementwise ||
             primitive(node.op).kind == Kind::row_reduce;
  }
}

Graph with_tree_attention(const Graph& tuned, const Shape& per_token) {
  constexpr double kUnseen = -1e30;
  const Shape per_key =
      Shape{}.with(kBatch, per_token).with(kChannel, per_token[kTime], Role::key_time);
  Graph graph;
  const auto data = [&](const char* name, const Shape& shape) {
    return graph.input({name, InputKind::data, shape});
  };
  rewrite(tuned, graph, [&](NodeId id, const Tensors& copies) {
    const Node& node = tuned[id];
    if (is_position(node)) return data(kPositionsInput, per_token);
    if (node.op != Op::attention) return Tensor{};
    const auto operand = [&](size_t i) { return copies[node.operands[i]]; };
    const Tensor place = iota(graph, kTime, per_token[kTime], Role::time);
    Tensor bias = select(less(data(kLastDescendantsInput, per_key), place), kUnseen, 0);
    if (operand(3).constant() != 0.0)  // a window
      bias = select(less(data(kKeyPositionsInput, per_key), operand(3)), kUnseen, bias);
    const Attributes& a = node.attributes;
    return attention({operand(0),
                      operand(1),
                      operand(2),
                      data(kRootsInput, per_token),
                      place,
                      a.number,
                      bias,
                      {a.rate, a.rate > 0 ? operand(5) : Tensor{}, a.index}});
  });
  return prune(graph);
}

}  // namespace

std::optional<Graph> for_packed_rows(Graph graph) {
  const Graph tuned = recognise_composites(
      std::move(graph), [](const Composite& found) { return found.op == Op::attention; });
  Shape per_token;
  for (NodeId id = 0; id < tuned.size(); ++id) {
    const Node& node = tuned[id];
    if (!keeps_tokens_apart(tuned, node)) return std::nullopt;
    if (node.op == Op::input && node.shape.roles[kTime] == Role::time) per_token = node.shape;
  }
  try {
    return with_tree_attention(tuned, per_token);
  } catch (const InputError&) {
    return std::nullopt;  // it reshapes its positions, which now differ between rows
  }
}

}  // namespace headway
