// Attention in bfloat16: a library's if it is plain and causal, and otherwise kernels/attention.cu.
#include <fmt/ranges.h>

#include <algorithm>

#include "backend/cuda/steps/scheduler.h"
#include "base/fail.h"
#include "base/numbers.h"
#include "graph/primitive.h"

namespace headway::cuda {
namespace {

// The operands, in the order of graph/primitives/tuned.cpp.
enum AttentionInput : size_t { kQ, kK, kV, kFirst, kLast, kBias };

// A mask's limit for query `step`, or nothing if it also depends on something else.
std::optional<double> limit_at(const Graph& graph, NodeId limit, int64_t step) {
  const Node& node = graph[limit];
  if (node.op == Op::constant) return node.attributes.number;
  if (node.op == Op::iota && node.attributes.axis == kTime) return step;
  const auto scalar = primitive(node.op).scalar;
  if (scalar == nullptr) return std::nullopt;
  Scalars operands{};
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const std::optional<double> operand = limit_at(graph, node.operands[i], step);
    if (!operand) return std::nullopt;
    operands[i] = *operand;
  }
  return scalar(operands);
}

bool is_plain_and_causal(const Graph& graph, const Instruction& attention) {
  const Shape& queries = attention.inputs[kQ].shape;
  if (attention.attributes.biased || attention.attributes.rate > 0 ||
      attention.inputs[kK].shape.dims != queries.dims ||
      attention.inputs[kV].shape.dims != queries.dims)
    return false;
  const auto& operands = graph[attention.node].operands;
  for (int64_t step = 0; step < queries[kTime]; ++step) {
    if (limit_at(graph, operands[kFirst], step).value_or(1) > 0 ||
        limit_at(graph, operands[kLast], step) != static_cast<double>(step))
      return false;
  }
  return true;
}

// Null where our own kernel is to run.
const FusedAttention* library_attention(Scheduler& s, const Instruction& attention) {
  const Shape& q = attention.inputs[kQ].shape;
  if (!is_plain_and_causal(s.graph, attention)) return nullptr;
  const FusedAttention* const fused = s.device.fused_attention(
      {q[kBatch], q[kTime], q[kHead], q.width(), static_cast<float>(attention.attributes.number)});
  // A repeatable backward pass may store all the scores, which a long context has no room for.
  const int64_t most_bytes = std::max<int64_t>(64 * q.size(), int64_t{1} << 28);
  return fused != nullptr && fused->backward.workspace_bytes <= most_bytes ? fused : nullptr;
}

// Where a forward pass leaves what the backward pass needs. Empty if there has been none.
std::vector<View>& left_by_forward_pass(Scheduler& s, const Instruction& attention) {
  std::vector<int> operands(attention.inputs.size() - (attention.op == Op::attention ? 0 : 2));
  for (size_t i = 0; i < operands.size(); ++i) operands[i] = s.input_identity(i);
  const Attributes& a = attention.attributes;
  return s.notes(kQ, fmt::format("attention {} {} {} {} {}", operands,
                                 to_string(attention.inputs[kQ].shape), a.number, a.rate, a.index));
}

void attend_in_library(Scheduler& s, const Instruction& attention, const FusedAttention& fused) {
  const Shape& queries = attention.inputs[kQ].shape;
  std::vector<View>& left = left_by_forward_pass(s, attention);
  if (left.empty()) {
    left = {s.scratch(fused.forward.workspace_bytes, Format::byte),
            s.rounded_input(kQ),
            s.rounded_input(kK),
            s.rounded_input(kV),
            s.scratch(queries.size(), Format::bfloat16),
            s.scratch(queries.rows())};
    s.add(left, {left[kWorkspace], left[kMixed], left[kLogTotals]}, fused.forward.queue);
  }
  if (attention.op == Op::attention) return s.give_output(0, left[kMixed]);

  std::vector<View> views = left;
  std::vector<View> written = {s.scratch(fused.backward.workspace_bytes, Format::byte)};
  views[kWorkspace] = written[0];
  views.push_back(s.rounded_input(attention.inputs.size() - 1));
  for (size_t i = 0; i < 3; ++i) {
    views.push_back(written.emplace_back(s.scratch(queries.size(), Format::bfloat16)));
    s.give_output(i, views.back());
  }
  s.add(views, written, fused.backward.queue);
}

class AttentionSteps {
 public:
  AttentionSteps(Scheduler& s, const Instruction& attention)
      : s_(s),
        attention_(attention),
        q_(attention.inputs[kQ].shape),
        v_(attention.inputs[kV].shape) {}

  void add_all() {
    std::vector<View>& left = left_by_forward_pass(s_, attention_);
    if (left.empty()) {
      left = {s_.scratch(q_.rows() * v_.width(), Format::bfloat16), new_notes()};
      launch(kForward, {.result = left[0], .new_notes = left[1]});
    }
    if (attention_.op == Op::attention) return s_.give_output(0, left[0]);

    const View d_mixed = s_.rounded_input(attention_.inputs.size() - 1);
    const Shape logits = q_.with(kChannel, v_[kTime]);
    const View d_bias = s_.exact_output(3);
    const View d_logits = d_bias ? s_.scratch(logits.size()) : View{};
    const View notes = new_notes();
    if (d_bias) clear(s_, d_logits, logits.size());
    launch(kToQueries, {gradient_of(kQ), {}, notes, d_logits, left[1], left[0], d_mixed});
    launch(kToKeys, {gradient_of(kK), gradient_of(kV), {}, {}, notes, {}, d_mixed});
    if (d_bias) sum_into(s_, d_bias, attention_.inputs[kBias].shape, d_logits, logits);
  }

 private:
  enum Pass : uint8_t { kForward, kToQueries, kToKeys };

  // The kernel's arguments that differ between its passes.
  struct PassViews {
    View result{};
    View second_result{};
    View new_notes{};
    View d_logits{};
    View old_notes{};
    View mixed{};
    View d_mixed{};
  };

  View new_notes() { return s_.scratch(4 * q_.rows()); }

  View gradient_of(size_t i) {
    const View gradient = s_.scratch(attention_.inputs[i].shape.size(), Format::bfloat16);
    s_.give_output(i, gradient);
    return gradient;
  }

  void launch(Pass pass, const PassViews& views) {
    constexpr int64_t kOwnRows = 64;
    const Attributes& a = attention_.attributes;
    const auto strides = [&](size_t i) { return attention_.inputs[i].shape.strides(); };
    const Index bias = a.biased ? strides(kBias) : Index{};
    const bool wide = std::max(q_.width(), v_.width()) > 64;
    const std::string definitions = fmt::format(
        "constexpr int kPass = {}, kKeyWidth = {}, kValueWidth = {}, kTile = {};\n"
        "constexpr bool kBiased = {}, kBiasByQuery = {}, kLearnsBias = {}, kDrops = {};",
        static_cast<int>(pass), q_.width(), v_.width(), wide ? 32 : 64, a.biased, bias[kTime] != 0,
        static_cast<bool>(views.d_logits), a.rate > 0);
    // clang-format off
    s_.launch(written_kernel("attention", "attention", definitions),
              q_[kBatch] * q_[kHead] * ceil_div((pass == kToKeys ? v_ : q_)[kTime], kOwnRows), 128,
              {views.result, views.second_result, views.new_notes, views.d_logits, views.old_notes,
               s_.rounded_input(kQ), s_.rounded_input(kK), s_.rounded_input(kV), views.mixed,
               views.d_mixed, q_[kTime], v_[kTime], q_[kHead], static_cast<float>(a.number),
               s_.exact_input(kFirst), strides(kFirst)[kBatch], strides(kFirst)[kTime],
               s_.exact_input(kLast), strides(kLast)[kBatch], strides(kLast)[kTime],
               a.biased ? s_.exact_input(kBias) : View{}, bias[kBatch], bias[kTime], bias[kHead],
               a.rate > 0 ? s_.exact_input(kBias + (a.biased ? 1 : 0)) : View{}, a.index,
               static_cast<float>(a.rate)});
    // clang-format on
  }

  Scheduler& s_;
  const Instruction& attention_;
  Shape q_;
  Shape v_;
};

}  // namespace

bool fuses_attention(const Composite& attention) {
  const auto shape = [&](size_t i) { return attention.operands[i].shape(); };
  const auto fits = [&](size_t i) {
    return shape(i).width() % 8 == 0 && shape(i).width() <= 128 &&
           shape(i)[kBatch] == shape(kQ)[kBatch] && shape(i)[kHead] == shape(kQ)[kHead];
  };
  return !attention.attributes.relative && shape(kQ)[kTime] > 1 && fits(kK) && fits(kV) &&
         shape(kFirst)[kHead] == 1 && shape(kLast)[kHead] == 1;
}

void schedule_attention(Scheduler& s, const Instruction& instruction) {
  if (const FusedAttention* const fused = library_attention(s, instruction))
    return attend_in_library(s, instruction, *fused);
  AttentionSteps(s, instruction).add_all();
}

}  // namespace headway::cuda
