// The nodes that stand for composites once they are recognised (compile/recognise.h). Their meaning
// is their definition in graph/composites.h. Causality and the one-token step are settled on that
// definition, before recognition, so they need no rules here.
#include "graph/ops.h"
#include "graph/primitive.h"

namespace headway {
namespace {

// The gradient kernel of `b`, which takes the same operands, what the forward pass has `kept` if
// anything, and the incoming gradient.
Tensor gradient_kernel(Op op, const Backward& b, Tensor kept = {}) {
  Tensors operands;
  for (size_t i = 0; i < b.y.node().operands.size(); ++i) operands.push_back(b.x(i));
  if (kept) operands.push_back(kept);
  operands.push_back(b.g);
  return b.y.graph->add(op, operands, b.attributes());
}

Tensors attention_gradient(const Backward& b) {
  const Tensor kernel =
      gradient_kernel(Op::attention_gradient, b, result(b.y, 1, b.y.shape().with(kChannel, 2)));
  Tensors gradients;
  for (int i = 0; i < 3; ++i) gradients.push_back(result(kernel, i, b.x(i).shape()));
  gradients.resize(b.y.node().operands.size());
  if (b.attributes().biased) gradients[5] = result(kernel, 3, b.x(5).shape());
  for (int i = 0; b.attributes().relative && i < 2; ++i) {
    const size_t operand = gradients.size() - 2 + i;
    gradients[operand] = result(kernel, 4 + i, b.x(operand).shape());
  }
  return gradients;
}

Tensors head_gradient(const Backward& b) {
  const Tensor kernel = gradient_kernel(Op::head_gradient, b);
  Tensors gradients = {result(kernel, 1, b.x(0).shape()), result(kernel, 2, b.x(1).shape()), {}};
  if (b.attributes().biased) gradients.push_back(result(kernel, 3, b.x(3).shape()));
  if (b.attributes().replaced) gradients.push_back(result(kernel, 4, b.y.shape()));
  return gradients;
}

// Counted as the definition is: the masked half is included, and recomputed scores are not.
template <int kPasses>
double attention_flops(const Graph& graph, const Node& node) {
  const Shape& q = graph[node.operands[0]].shape;
  const Shape& v = graph[node.operands[2]].shape;
  return 2.0 * kPasses * static_cast<double>(q.rows()) * static_cast<double>(v[kTime]) *
         static_cast<double>((node.attributes.relative ? 2 : 1) * q.width() + v.width());
}

template <int kPasses>
double head_flops(const Graph& graph, const Node& node) {
  return 2.0 * kPasses * static_cast<double>(graph[node.operands[0]].shape.rows()) *
         static_cast<double>(graph[node.operands[1]].shape.size());
}

}  // namespace

std::vector<Primitive> tuned_primitives() {
  return {
      // (q, k, v, first, last, bias if `biased`, noise key if `rate` > 0, the distance queries and
      // keys if `relative`), with scale `number`, dropout `rate` and noise stream `index`. Its
      // result 1 is two numbers for each query, which a back end may keep for the gradient.
      {.op = Op::attention,
       .name = "attention",
       .shape = [](Shapes s, const Attributes&) { return s[0].with(kChannel, s[2]); },
       .gradient = attention_gradient,
       .flops = attention_flops<1>},
      // Results: the gradients of q, k, v, the bias, and the distance queries and keys.
      {.op = Op::attention_gradient,
       .name = "attention_gradient",
       .shape = shape_from_attributes,
       .flops = attention_flops<2>},
      // (x, weights, targets, bias if `biased`, the target's own logit if `replaced`): the
      // cross-entropy of each row, with z-loss `number`.
      {.op = Op::head_loss,
       .name = "head_loss",
       .shape = [](Shapes s, const Attributes&) { return s[0].with(kChannel, 1); },
       .gradient = head_gradient,
       .flops = head_flops<1>},
      // Results: the loss itself, then the gradients of x, the weights, the bias and that logit.
      {.op = Op::head_gradient,
       .name = "head_gradient",
       .shape = shape_from_attributes,
       .flops = head_flops<3>},
      // Result `index` of its operand, of `shape`.
      {.op = Op::result, .name = "result", .kind = Kind::result, .shape = shape_from_attributes},
  };
}

}  // namespace headway
