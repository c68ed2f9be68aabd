// Joining and scanning along time.
#include "backend/cpu/tasks.h"

namespace headway::cpu {
namespace {

int64_t sequence_floats(const Shape& shape) { return shape.size() / shape[kBatch]; }

Task prepare_join(const Team& team, const Shape& earlier, const Shape& later) {
  const int64_t first = sequence_floats(earlier);
  const int64_t second = sequence_floats(later);
  const auto join = [=](const Frame& frame, Range sequences) {
    for (int64_t b = sequences.begin; b < sequences.end; ++b) {
      float* const to = frame.outputs[0] + b * (first + second);
      std::copy_n(frame.inputs[0] + b * first, first, to);
      std::copy_n(frame.inputs[1] + b * second, second, to + first);
    }
  };
  return copying_task(team, later[kBatch], earlier.size() + later.size(), join);
}

Task prepare_scan(const Team& team, const Shape& shape, bool backwards) {
  const int64_t width = shape[kHead] * shape.width();
  const int64_t stride = backwards ? -width : width;
  const auto scan = [=](const Frame& frame, Range sequences) {
    for (int64_t b = sequences.begin; b < sequences.end; ++b) {
      int64_t at = (b * shape[kTime] + (backwards ? shape[kTime] - 1 : 0)) * width;
      std::copy_n(frame.inputs[1] + at, width, frame.outputs[0] + at);
      for (int64_t t = 1; t < shape[kTime]; ++t, at += stride) {
        const float* const gate = frame.inputs[0] + (backwards ? at : at + stride);
        const float* const x = frame.inputs[1] + at + stride;
        const float* const before = frame.outputs[0] + at;
        float* const y = frame.outputs[0] + at + stride;
#pragma omp simd
        for (int64_t c = 0; c < width; ++c) y[c] = gate[c] * before[c] + x[c];
      }
    }
  };
  return copying_task(team, shape[kBatch], 3 * shape.size(), scan);
}

}  // namespace

Task prepare_sequence(const Instruction& instruction, const Team& team) {
  const Shape& second = instruction.inputs[1].shape;
  return instruction.op == Op::join ? prepare_join(team, instruction.inputs[0].shape, second)
                                    : prepare_scan(team, second, instruction.attributes.transposed);
}

}  // namespace headway::cpu
