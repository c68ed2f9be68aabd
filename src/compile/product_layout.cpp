#include "compile/product_layout.h"

#include "base/fail.h"
#include "graph/primitive.h"

namespace headway {
namespace {

MatrixStrides transposed(MatrixStrides strides) {
  std::swap(strides.row, strides.column);
  return strides;
}

// One matrix [T, C] for each batch and head.
MatrixStrides per_head(const Shape& shape) {
  const int64_t row = shape[kHead] * shape.width();
  return {.row = row, .column = 1, .batch = shape[kTime] * row, .head = shape.width()};
}

// All rows as one matrix, or as one for each of `groups` heads.
MatrixStrides per_group(const Shape& shape, int64_t groups) {
  return {.row = groups * shape.width(), .column = 1, .head = shape.width()};
}

MatrixStrides weights(const Shape& shape) {
  return {.row = shape[3], .column = 1, .head = shape[2] * shape[3]};
}

}  // namespace

ProductLayout product_layout(const Instruction& instruction) {
  const Shape& a = instruction.inputs[0].shape;
  const Shape& b = instruction.inputs[1].shape;
  const Shape& c = instruction.outputs[0].shape;
  switch (instruction.op) {
    case Op::linear:
      return {1,
              b[1],
              a.rows() / b[1],
              c.width(),
              a.width(),
              per_group(a, b[1]),
              instruction.attributes.transposed ? transposed(weights(b)) : weights(b),
              per_group(c, b[1])};
    case Op::outer:
      return {1,
              c[1],
              a.width(),
              b.width(),
              a.rows() / c[1],
              transposed(per_group(a, c[1])),
              per_group(b, c[1]),
              weights(c)};
    case Op::scores:
      return {c[kBatch],
              c[kHead],
              c[kTime],
              c.width(),
              a.width(),
              per_head(a),
              transposed(per_head(b)),
              per_head(c)};
    case Op::mix:
      return {c[kBatch], c[kHead],    c[kTime],    c.width(),
              a.width(), per_head(a), per_head(b), per_head(c)};
    case Op::spread:
      return {c[kBatch],   c[kHead],   c[kTime], c.width(), a[kTime], transposed(per_head(a)),
              per_head(b), per_head(c)};
    default: fail("{} is not a matrix product", primitive(instruction.op).name);
  }
}

}  // namespace headway
