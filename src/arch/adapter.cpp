#include "arch/adapter.h"

#include <algorithm>
#include <cmath>

#include "arch/architecture.h"
#include "graph/ops.h"

namespace headway {

// As in PEFT, A has the spread of a uniform draw within 1 / sqrt(inputs), and B starts at 0.
std::array<Input, 2> adapter_factors(const Input& matrix, int64_t rank) {
  const auto factor = [&](const char* suffix, int64_t rows, int64_t columns, double deviation) {
    return Input{matrix.name + suffix,
                 InputKind::parameter,
                 plain_shape(std::array{rows, columns}),
                 DType::float32,
                 2,
                 {.deviation = deviation}};
  };
  const int64_t inputs = matrix.shape.rows();
  return {factor(kLoraA, inputs, rank, 1 / std::sqrt(3 * static_cast<double>(inputs))),
          factor(kLoraB, rank, matrix.shape.width(), 0)};
}

bool is_head(std::string_view name) {
  return name.starts_with(kTaskLogits) || name.starts_with("pooled.");
}

bool learns_in_adapter(std::string_view name) {
  return name.ends_with(kLoraA) || name.ends_with(kLoraB) || is_head(name);
}

Graph with_adapter(Graph graph, const Adapter& adapter) {
  // What a model learns without gradients, such as its clusters, is frozen too.
  const std::vector<NamedNode> updates = graph.updates();
  graph.clear_updates();
  for (const NamedNode& update : updates) {
    const Input input = *std::ranges::find(graph.inputs(), update.name, &Input::name);
    if (input.kind == InputKind::state)
      graph.set_update(graph.input(input), graph.tensor(update.node));
  }
  Graph adapted;
  rewrite(graph, adapted, [&](NodeId id, const std::vector<Tensor>& copies) {
    const Node& node = graph[id];
    if (node.op == Op::input) {
      Input input = graph.input_of(id);
      if (input.kind == InputKind::parameter && !is_head(input.name)) input.rate = 0;
      return adapted.input(input);
    }
    if (node.op != Op::linear || node.attributes.transposed ||
        graph[node.operands[1]].op != Op::input)
      return Tensor{};
    const Input& weights = graph.input_of(node.operands[1]);
    if (!adapter.matrices.contains(weights.name)) return Tensor{};
    const Tensor x = copies[node.operands[0]];
    const auto [a, b] = adapter_factors(weights, adapter.rank);
    const Tensor narrow = linear(x, adapted.input(a)) * adapter.scale();
    const Tensor change = linear(narrow, adapted.input(b));
    return linear(x, copies[node.operands[1]]) + change;
  });
  return adapted;
}

}  // namespace headway
