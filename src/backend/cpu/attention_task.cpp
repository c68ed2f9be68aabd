#include "backend/cpu/tasks.h"

namespace headway::cpu {
namespace {

// The operands of attention, in the order of graph/primitives/tuned.cpp.
enum AttentionInput : size_t { kQueries, kKeys, kValues, kFirst, kLast, kBias };

class AttentionTask {
 public:
  AttentionTask(const Instruction& instruction, const Team& team)
      : team_(team),
        attributes_(instruction.attributes),
        backward_(instruction.op == Op::attention_gradient),
        batches_(instruction.inputs[kQueries].shape[kBatch]),
        first_(instruction.inputs[kFirst].shape.strides()),
        last_(instruction.inputs[kLast].shape.strides()) {
    const Shape& q = instruction.inputs[kQueries].shape;
    const Shape& v = instruction.inputs[kValues].shape;
    sizes_ = {.queries = q[kTime],
              .keys = v[kTime],
              .key_width = q.width(),
              .value_width = v.width(),
              .heads = q[kHead],
              .relative = attributes_.relative,
              .scale = static_cast<float>(attributes_.number),
              .dropout = static_cast<float>(attributes_.rate),
              .products = team.kernels.strips};
    if (attributes_.biased) bias_ = instruction.inputs[kBias].shape;
    // Sequences that share a bias add to one gradient, so each group of them runs on one thread.
    learns_bias_ = instruction.outputs.size() > 3 && instruction.outputs[3].buffer != kNoBuffer;
    const bool shared_bias = learns_bias_ && bias_[kBatch] == 1;
    groups_ = shared_bias ? std::min(batches_, ceil_div(team.threads, sizes_.heads)) : batches_;
    // A few heads would leave threads idle. A query's result does not depend on the others'.
    cuts_queries_ =
        !backward_ && !sizes_.relative && sizes_.dropout == 0 && sizes_.queries % kColumnUnit == 0;
    cycles_ = static_cast<double>(q.size()) * static_cast<double>(sizes_.keys) / 4;
    const int64_t items = groups_ * sizes_.heads;
    cuts_queries_ = cuts_queries_ && items < 4 * int64_t{team.threads};
    parts_ = cuts_queries_
                 ? useful_threads(team.threads, items * sizes_.queries / kColumnUnit, cycles_)
                 : useful_parts(team.threads, items, cycles_);
  }

  [[nodiscard]] Task task() const {
    Task task{{parts_, cycles_, *this}, AttentionScratch(sizes_).total()};
    task.self_contained = !learns_bias_;
    if (!learns_bias_) return task;
    task.shared_scratch = groups_ * sizes_.heads * scores();
    task.lead = [*this, pass = task.pass](const Frame& frame) {
      run_pass(team_, pass, frame);
      sum_bias_gradients(frame);
    };
    return task;
  }

  void operator()(const Frame& frame, int part) const {
    if (cuts_queries_) return attend_by_queries(frame, part);
    const auto kernel = backward_ ? team_.kernels.attend_backward : team_.kernels.attend;
    const Range items = share_of(groups_ * sizes_.heads, part, parts_);
    for (int64_t item = items.begin; item < items.end; ++item) {
      float* const d_bias = learns_bias_ ? frame.shared + item * scores() : nullptr;
      if (learns_bias_) std::fill_n(d_bias, scores(), 0.0F);
      const Range sequences = share_of(batches_, item / sizes_.heads, groups_);
      for (int64_t b = sequences.begin; b < sequences.end; ++b) {
        AttentionHead head = head_at(frame, b, item % sizes_.heads);
        head.d_bias = d_bias;
        kernel(head, frame.own);
      }
    }
  }

 private:
  [[nodiscard]] int64_t scores() const { return sizes_.queries * sizes_.keys; }

  void attend_by_queries(const Frame& frame, int part) const {
    const int64_t queries = sizes_.queries;
    const Range own = share_of(batches_ * sizes_.heads * queries, part, parts_, kColumnUnit);
    for (int64_t item = own.begin / queries; item * queries < own.end; ++item) {
      AttentionHead head = head_at(frame, item / sizes_.heads, item % sizes_.heads);
      const int64_t first = std::max<int64_t>(own.begin - item * queries, 0);
      head.q += first * head.heads * head.key_width;
      head.output += first * head.heads * head.value_width;
      if (head.totals != nullptr) head.totals += first * head.heads * 2;
      for (Matrix* const by_query : {&head.first, &head.last, &head.bias}) {
        if (by_query->data != nullptr) *by_query = by_query->from(first, 0);
      }
      head.queries = std::min(own.end - item * queries, head.queries) - first;
      team_.kernels.attend(head, frame.own);
    }
  }

  [[nodiscard]] AttentionHead head_at(const Frame& frame, int64_t b, int64_t h) const {
    AttentionHead head = sizes_;
    const auto at = [&](float* tensor, int64_t steps, int64_t width) {
      return tensor == nullptr ? nullptr : tensor + (b * steps * head.heads + h) * width;
    };
    head.q = at(frame.inputs[kQueries], head.queries, head.key_width);
    head.k = at(frame.inputs[kKeys], head.keys, head.key_width);
    head.v = at(frame.inputs[kValues], head.keys, head.value_width);
    head.first = {frame.inputs[kFirst] + b * first_[kBatch], first_[kTime]};
    head.last = {frame.inputs[kLast] + b * last_[kBatch], last_[kTime]};
    if (attributes_.biased) {
      const Index strides = bias_.strides();
      head.bias = {frame.inputs[kBias] + b * strides[kBatch] + h * strides[kHead], strides[kTime]};
    }
    if (head.dropout > 0) {
      float* const key = frame.inputs[kBias + (attributes_.biased ? 1 : 0)];
      head.noise = row_noise(as_integers(key), attributes_.index, b);
      head.first_element = h * head.keys;
    }
    if (head.relative) {
      const auto pair = frame.inputs.last(backward_ ? 4 : 2);
      head.distance_q = at(pair[0], head.queries, head.key_width);
      head.distance_k = at(pair[1], head.keys, head.key_width);
    }
    head.totals = at(backward_ ? frame.inputs.last(2)[0] : frame.output(1), head.queries, 2);
    if (backward_) {
      head.d_output = at(frame.inputs.back(), head.queries, head.value_width);
      head.d_q = at(frame.output(0), head.queries, head.key_width);
      head.d_k = at(frame.output(1), head.keys, head.key_width);
      head.d_v = at(frame.output(2), head.keys, head.value_width);
      head.d_distance_q = at(frame.output(4), head.queries, head.key_width);
      head.d_distance_k = at(frame.output(5), head.keys, head.key_width);
    } else {
      head.output = at(frame.outputs[0], head.queries, head.value_width);
    }
    return head;
  }

  void sum_bias_gradients(const Frame& frame) const {
    const Index strides = bias_.strides();
    std::fill_n(frame.outputs[3], bias_.size(), 0.0F);
    const int parts = bias_[kTime] == 1 ? 1 : std::min(parts_, team_.threads);
    in_parallel(team_.threads, parts, [&](int part) {
      const Range queries = share_of(sizes_.queries, part, parts);
      for (int64_t item = 0; item < groups_ * sizes_.heads; ++item) {
        float* const head = frame.outputs[3] + item / sizes_.heads * strides[kBatch] +
                            item % sizes_.heads * strides[kHead];
        for (int64_t t = queries.begin; t < queries.end; ++t) {
          const float* const from = frame.shared + item * scores() + t * sizes_.keys;
          float* const to = head + t * strides[kTime];
          std::transform(from, from + sizes_.keys, to, to, std::plus());
        }
      }
    });
  }

  Team team_;
  Attributes attributes_;
  bool backward_;
  int64_t batches_;
  Index first_;
  Index last_;
  AttentionHead sizes_;
  Shape bias_;
  bool learns_bias_ = false;
  bool cuts_queries_ = false;
  int64_t groups_ = 0;
  double cycles_ = 0;
  int parts_ = 1;
};

}  // namespace

Task prepare_attention(const Instruction& instruction, const Team& team) {
  return AttentionTask(instruction, team).task();
}

}  // namespace headway::cpu
