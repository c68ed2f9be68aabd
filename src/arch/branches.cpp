#include "arch/branches.h"

#include "base/fail.h"
#include "graph/ops.h"

namespace headway {

Tensor fan_out(Tensor x, int64_t count) {
  if (count == 1) return x;
  if (x.shape()[kHead] == 1) return broadcast(x, Shape{}.with(kHead, count));
  const int64_t width = x.shape().width();
  Tensor copies = x.graph->constant(0);
  for (int64_t i = 0; i < count; ++i)
    copies = copies + window(x, kChannel, -i * width, count * width);
  return split_heads(copies, count);
}

Tensor join_heads(Tensor x, int64_t heads) {
  if (x.shape()[kHead] % heads != 0)
    refuse("{} cannot be shared among {} branches", to_string(x.shape()), heads);
  return split_heads(merge_heads(x), heads);
}

Tensor fit(Tensor x, const Shape& like, bool exactly) {
  const auto suits = [&](int axis) {
    return x.shape()[axis] == like[axis] || x.shape()[axis] == 1 || (like[axis] == 1 && !exactly);
  };
  const int64_t heads = x.shape()[kHead];
  if (!suits(kHead) && suits(kChannel) && like[kHead] % heads == 0) {
    x = split_heads(fan_out(merge_heads(x), like[kHead] / heads), heads);
  } else if (!suits(kHead) || !suits(kChannel)) {
    if (heads != like[kHead]) x = merge_heads(x);
    const int64_t parts = like[kHead] / x.shape()[kHead];
    x = split_heads(window(x, kChannel, 0, parts * like.width()), parts);
  }
  return exactly ? broadcast(x, Shape{}.with(kHead, like).with(kChannel, like.width())) : x;
}

}  // namespace headway
