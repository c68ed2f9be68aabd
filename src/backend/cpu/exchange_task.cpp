// The two ends of an exchange between ranks. They only copy: the cluster does what lies between.
#include "backend/cpu/tasks.h"
#include "base/fail.h"

namespace headway::cpu {
namespace {

void copy_floats(const Team& team, const float* from, int64_t count, float* to) {
  split_copying(team, count, count,
                [&](Range own) { std::copy_n(from + own.begin, own.size(), to + own.begin); });
}

Task prepare_start(const Instruction& start, const Team& team, const Cluster& ranks) {
  return {.lead = [=, &ranks](const Frame& frame) {
    const Shape& shape = start.outputs[0].shape;
    const std::span bucket(frame.outputs[0], shape.size());
    const bool sums = shape.rows() == 1;
    float* to = bucket.data() + (sums ? 0 : ranks.rank() * shape.width());
    for (size_t i = 0; i < start.inputs.size(); ++i) {
      copy_floats(team, frame.inputs[i], start.inputs[i].shape.size(), to);
      to += start.inputs[i].shape.size();
    }
    sums ? ranks.start_sum(bucket) : ranks.start_gather(bucket);
  }};
}

Task prepare_wait(const Instruction& wait, const Team& team, const Cluster& ranks) {
  return {.lead = [=, &ranks](const Frame& frame) {
    const float* from = frame.inputs[0];
    ranks.finish_exchange(from);
    const int64_t rows = wait.inputs[0].shape.rows();
    for (int64_t row = 0; row < rows; ++row) {
      for (size_t i = 0; i < wait.outputs.size(); ++i) {
        const int64_t count = wait.outputs[i].shape.size() / rows;
        if (float* const to = frame.outputs[i]) copy_floats(team, from, count, to + row * count);
        from += count;
      }
    }
  }};
}

}  // namespace

Task prepare_exchange(const Instruction& instruction, const Team& team, const Cluster& ranks) {
  if (instruction.op == Op::exchange_wait) return prepare_wait(instruction, team, ranks);
  const int64_t rows = instruction.attributes.length;
  if (rows > 1 && rows != ranks.size())
    fail("a plan for {} ranks cannot run on {}", rows, ranks.size());
  return prepare_start(instruction, team, ranks);
}

}  // namespace headway::cpu
