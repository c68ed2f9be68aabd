// Plain causal attention, through a library. Any other kind runs as its definition.
#include "backend/cuda/steps/scheduler.h"
#include "base/fail.h"
#include "graph/primitive.h"

namespace headway::cuda {
namespace {

// A mask's limit for query `step`, or nothing if it also depends on something else.
std::optional<double> limit_at(Tensor limit, int64_t step) {
  if (limit.constant()) return limit.constant();
  if (limit.op() == Op::iota && limit.node().attributes.axis == kTime) return step;
  const auto scalar = primitive(limit.op()).scalar;
  if (scalar == nullptr) return std::nullopt;
  Scalars operands{};
  for (size_t i = 0; i < limit.node().operands.size(); ++i) {
    const std::optional<double> operand = limit_at(limit.operand(i), step);
    if (!operand) return std::nullopt;
    operands[i] = *operand;
  }
  return scalar(operands);
}

AttentionShape attention_shape(const Shape& queries, const Attributes& attributes) {
  return {queries[kBatch], queries[kTime], queries[kHead], queries.width(),
          static_cast<float>(attributes.number)};
}

// The views up to kLogTotals, after a forward pass that is added unless there has been one.
std::vector<View> after_forward_pass(Scheduler& s, const AttentionPass& pass,
                                     const AttentionShape& shape) {
  std::vector<View>& views =
      s.notes(0, fmt::format("attention {} {} {} {} {}", s.input_identity(1), s.input_identity(2),
                             shape.steps, shape.heads, shape.scale));
  if (!views.empty()) return views;
  const int64_t rows = shape.batch * shape.steps * shape.heads;
  views = {s.scratch(pass.workspace_bytes, Format::byte),
           s.rounded_input(0),
           s.rounded_input(1),
           s.rounded_input(2),
           s.scratch(rows * shape.width, Format::bfloat16),
           s.scratch(rows)};
  s.add(views, pass.queue);
  return views;
}

}  // namespace

bool fuses_attention(Device& device, const Composite& attention) {
  const Attributes& a = attention.attributes;
  const std::vector<Tensor>& x = attention.operands;
  const Shape& queries = x[0].shape();
  if (a.biased || a.relative || a.rate > 0 || queries[kTime] == 1 ||
      x[1].shape().dims != queries.dims || x[2].shape().dims != queries.dims)
    return false;
  for (int64_t step = 0; step < queries[kTime]; ++step) {
    const bool from_start = limit_at(x[3], step).value_or(1) <= 0;
    if (!from_start || limit_at(x[4], step) != static_cast<double>(step)) return false;
  }
  return device.fused_attention(attention_shape(queries, a)) != nullptr;
}

void schedule_attention(Scheduler& s, const Instruction& instruction) {
  const Shape& queries = instruction.inputs[0].shape;
  const AttentionShape shape = attention_shape(queries, instruction.attributes);
  const FusedAttention* const fused = s.device.fused_attention(shape);
  if (fused == nullptr) fail("this plan's attention was chosen for another back end");
  std::vector<View> views = after_forward_pass(s, fused->forward, shape);
  if (instruction.op == Op::attention) return s.give_output(0, views[kMixed]);

  views[kWorkspace] = s.scratch(fused->backward.workspace_bytes, Format::byte);
  views.push_back(s.rounded_input(instruction.inputs.size() - 1));
  for (size_t i = 0; i < 3; ++i)
    s.give_output(i, views.emplace_back(s.scratch(queries.size(), Format::bfloat16)));
  s.add(views, fused->backward.queue);
}

}  // namespace headway::cuda
