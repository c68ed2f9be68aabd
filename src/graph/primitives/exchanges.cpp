// Primitives that pass tensors between ranks, which all run the same plan. They exist only in a
// training step, after its gradients, so they need no rules but their shapes.
#include "base/fail.h"
#include "graph/primitive.h"

namespace headway {
namespace {

constexpr int64_t kLargestBucket = std::numeric_limits<int32_t>::max();  // MPI counts in ints

Shape bucket_shape(Shapes shapes, const Attributes& attributes) {
  int64_t elements = 0;
  for (const Shape& shape : shapes) elements += shape.size();
  if (elements > kLargestBucket)
    refuse("ranks exchange at most {} numbers at once, not {}", kLargestBucket, elements);
  return {{1, 1, attributes.length, elements}};
}

}  // namespace

std::vector<Primitive> exchange_primitives() {
  return {
      // (x...), all float32: copies them end to end into a row of a bucket, [1, 1, length, N], and
      // starts to exchange that in place. With a `length` of 1, the row becomes its sum over the
      // ranks. Otherwise there are `length` ranks, and each gives its own row to all. Until its
      // wait, nothing else may touch the bucket.
      {.op = Op::exchange, .name = "exchange", .shape = bucket_shape},
      // (bucket): waits for it. Result i is the part of each row that x[i] filled, row after row.
      {.op = Op::exchange_wait, .name = "exchange_wait", .shape = shape_from_attributes},
  };
}

}  // namespace headway
