#include "compile/hoisting.h"

#include <algorithm>

#include "base/fail.h"
#include "graph/primitive.h"

namespace headway {

Hoisted hoist(const Graph& graph, std::string_view prefix,
              const std::vector<std::string_view>& steady) {
  const auto changes = [&](const Input& input) {
    return input.kind != InputKind::parameter &&
           std::ranges::none_of(steady, [&](auto start) { return input.name.starts_with(start); });
  };
  std::vector<bool> varies(graph.size());
  std::vector<bool> costly(graph.size());  // a kernel lies behind it
  std::vector<bool> stored(graph.size());
  const std::vector<bool> live = live_nodes(graph);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    varies[id] = node.shape.roles[kTime] == Role::time ||
                 (node.op == Op::input && changes(graph.input_of(id))) ||
                 std::ranges::any_of(node.operands, [&](NodeId x) { return varies[x]; });
    costly[id] = primitive(node.op).kind == Kind::kernel ||
                 std::ranges::any_of(node.operands, [&](NodeId x) { return costly[x]; });
    for (const NodeId x : node.operands) {
      if (live[id] && varies[id] && !varies[x] && costly[x]) stored[x] = true;
    }
  }

  Hoisted hoisted{graph, {}};
  hoisted.prepare.clear_outputs();
  hoisted.prepare.clear_updates();
  rewrite(graph, hoisted.rest, [&](NodeId id, const Tensors& /*copies*/) {
    if (!stored[id]) return Tensor{};
    const Input state{fmt::format("{}{}", prefix, id), InputKind::state, graph[id].shape,
                      graph[id].type};
    hoisted.prepare.set_update(hoisted.prepare.input(state), hoisted.prepare.tensor(id));
    return hoisted.rest.input(state);
  });
  return {prune(hoisted.prepare), prune(hoisted.rest)};
}

}  // namespace headway
