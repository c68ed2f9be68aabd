#include "compile/decoding_step.h"

#include <algorithm>
#include <map>

#include "base/fail.h"
#include "graph/ops.h"
#include "graph/primitive.h"

namespace headway {
namespace {

class StepBuilder final : public StepContext {
 public:
  StepBuilder(Graph& graph, const Shape& sequence, int64_t tokens)
      : graph_(graph), batch_(sequence[kBatch]), context_(sequence[kTime]), tokens_(tokens) {
    if (static_cast<double>(batch_ * context_) > kIndexLimit) {
      refuse("a decoder holds at most {} tokens over all its rows", kIndexLimit);
    }
  }

  [[nodiscard]] Shape shorten(const Shape& shape) const override {
    if (shape.roles[kTime] != Role::time) return shape;
    if (shape[kTime] != context_) refuse("a sequence whose length changes cannot be decoded");
    return shape.with(kTime, tokens_, Role::time);
  }

  Tensor positions() override {
    return first_position() + iota(graph_, kTime, tokens_, Role::time);
  }

  Tensor history(Tensor x) override {
    if (x.shape().roles[kTime] != Role::time) return x;
    const Tensor cache = cache_of(x);
    return reshape(cache, cache.shape().with(kHead, x.shape()).with(kChannel, x.shape()));
  }

  Tensor earlier(Tensor x, int64_t steps) override {
    const Tensor rows = gather(cache_of(x), cache_row(positions() - static_cast<double>(steps)));
    return reshape(rows, rows.shape().with(kHead, x.shape()).with(kChannel, x.shape()));
  }

  Tensor recur(const Shape& shape, const std::function<Tensor(Tensor)>& next) override {
    const Tensor state = new_cache(shape);
    const Tensor before = gather(state, cache_row(first_position() - 1));
    const Tensor y = next(reshape(before, before.shape().with(kHead, shape).with(kChannel, shape)));
    write_cache(state, y);
    return y;
  }

  // Names the caches after the node of the full graph that needs them.
  void begin_node(NodeId id) { node_ = id; }

 private:
  Tensor first_position() {
    const Shape per_row = Shape{}.with(kBatch, batch_, Role::batch);
    return graph_.input({kPositionInput, InputKind::data, per_row, DType::int32});
  }

  // Where a position is kept in a cache, or -1 if it lies outside the context.
  Tensor cache_row(Tensor position) {
    const auto context = static_cast<double>(context_);
    const Tensor inside = less(-1, position) * less(position, context);
    return select(inside, iota(graph_, kBatch, batch_, Role::batch) * context + position, -1);
  }

  // [B, context, 1, H * C]
  Tensor new_cache(const Shape& of) {
    return graph_.input(
        {.name = fmt::format("cache/{}", node_),
         .kind = InputKind::state,
         .shape = sequence_shape(batch_, context_, of[kHead] * of.width(), Role::source_time),
         .grows = batch_ == 1});
  }

  Tensor write_cache(Tensor state, Tensor x) {
    const Tensor cache =
        put(state, merge_heads(broadcast(x, positions().shape())), cache_row(positions()));
    graph_.set_update(state, cache);
    return cache;
  }

  // With the new tokens' values of `x` written in.
  Tensor cache_of(Tensor x) {
    Tensor& cache = caches_[x.id];
    if (!cache) cache = write_cache(new_cache(x.shape()), x);
    return cache;
  }

  Graph& graph_;
  int64_t batch_;
  int64_t context_;
  int64_t tokens_;
  NodeId node_ = kNoNode;
  std::map<NodeId, Tensor> caches_;
};

Shape sequence_of(const Graph& graph) {
  const auto found = std::ranges::find_if(
      graph.inputs(), [](const Input& input) { return input.shape.roles[kTime] == Role::time; });
  if (found == graph.inputs().end()) refuse("the model does not read its tokens");
  return found->shape;
}

}  // namespace

Graph derive_decoding_step(const Graph& full, int64_t tokens) {
  Graph step;
  StepBuilder builder(step, sequence_of(full), tokens);
  rewrite(full, step, [&](NodeId id, const Tensors& copies) {
    const Node& node = full[id];
    if (node.op == Op::input) {
      Input input = full.input_of(id);
      input.shape = builder.shorten(input.shape);
      return step.input(input);
    }
    const auto rule = primitive(node.op).step;
    if (rule == nullptr) return Tensor{};
    Tensors operands;
    for (const NodeId operand : node.operands) operands.push_back(copies[operand]);
    builder.begin_node(id);
    try {
      return rule(builder, node, operands);
    } catch (const InputError& error) {
      refuse("{}: {}", full.origin(id), error.what());
    }
  });
  return step;
}

}  // namespace headway
