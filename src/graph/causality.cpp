#include "graph/causality.h"

#include <algorithm>

#include "base/fail.h"
#include "graph/primitive.h"

namespace headway {
namespace {

Reach reach_of(const Graph& graph, const Node& node, Reaches operands) {
  if (const auto rule = primitive(node.op).reach) return rule(graph, node, operands);
  const bool sees = reach_within_rows(graph, node, operands).lead != Reach::kNothing;
  return {.lead = sees ? Reach::kEverything : Reach::kNothing};
}

// The node where the leak that reaches `id` begins.
NodeId find_leak(const Graph& graph, const std::vector<Reach>& reaches, NodeId id) {
  for (;;) {
    const std::vector<NodeId>& operands = graph[id].operands;
    const auto leaking =
        std::ranges::find_if(operands, [&](NodeId x) { return reaches[x].lead > 0; });
    if (leaking == operands.end()) return id;
    id = *leaking;
  }
}

std::string_view advice(const Node& node, bool unmasked) {
  if (unmasked) return "it uses the scores of later keys; mask them first";
  if (node.op == Op::mix) {
    return "the weights of later steps are not known to be zero; use mask(weights, 0), or mask "
           "the scores before softmax";
  }
  if (node.op == Op::window) return "it reads a later step; shift by 0 or more";
  return "it combines values from all steps; use shift, or a masked mix";
}

std::vector<Reach> reaches_up_to(const Graph& graph, NodeId last) {
  std::vector<Reach> reaches(last + 1);
  for (NodeId id = 0; id <= last; ++id) {
    std::vector<Reach> operands;
    for (const NodeId operand : graph[id].operands) operands.push_back(reaches[operand]);
    reaches[id] = reach_of(graph, graph[id], operands);
  }
  return reaches;
}

}  // namespace

bool later_keys_are_zero(const Graph& graph, NodeId node) {
  const Reach reach = reaches_up_to(graph, node).back();
  return reach.edge && reach.fill == 0;
}

void check_causal(const Graph& graph, NodeId node) {
  const std::vector<Reach> reaches = reaches_up_to(graph, node);
  if (reaches[node].lead_of_whole_row() <= 0) return;

  const NodeId leak = find_leak(graph, reaches, node);
  const auto has_later_keys = [&](NodeId x) { return reaches[x].key_lead != Reach::kNothing; };
  const bool unmasked =
      has_later_keys(leak) || std::ranges::any_of(graph[leak].operands, has_later_keys);
  refuse("{}: this could see the future: {}", graph.origin(leak), advice(graph[leak], unmasked));
}

}  // namespace headway
