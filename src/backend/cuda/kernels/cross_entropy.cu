// A block of `kLanes` threads finds the loss of one row of logits, of type `Logit`. With `d_loss`,
// it replaces them by their gradient. Rows are `stride` apart, a multiple of 8, and the gradient is
// zero beyond `classes`. `loss`, `bias`, `own` and `d_own` may be null.
extern "C" __global__ void __launch_bounds__(kLanes)
    cross_entropy_kernel(Logit* logits, Count stride, Count classes, const int* targets,
                         const float* bias, const float* own, float z_loss, float* loss,
                         const float* d_loss, float* d_own) {
  constexpr int kPack = 8;
  const Count at = blockIdx.x;
  Logit* const row = logits + at * stride;
  const int target = targets[at];
  const bool has_target = within(target, classes);
  const bool replaced = has_target && own != nullptr;
  const float chosen = !has_target ? 0
                       : replaced  ? own[at]
                                   : widen(row[target]) + (bias != nullptr ? bias[target] : 0);
  const auto is_plain = [&](int first) {
    return first + kPack <= int(classes) && first != (target & -kPack);
  };
  const auto read = [&](float(&values)[kPack], int first) {
    load(values, row + first);
    if (bias == nullptr && is_plain(first)) return;
#pragma unroll
    for (int i = 0; i < kPack; ++i) {
      if (bias != nullptr && first + i < classes) values[i] += bias[first + i];
      if (first + i == target) values[i] = chosen;
      if (first + i >= classes) values[i] = lowest();
    }
  };

  float top = -3e38F;
  float total = 0;
  float values[kPack];
  for (int first = threadIdx.x * kPack; first < stride; first += kLanes * kPack) {
    read(values, first);
    const float before = top;
#pragma unroll
    for (int i = 0; i < kPack; ++i) top = fmaxf(top, values[i]);
    total *= __expf(before - top);
#pragma unroll
    for (int i = 0; i < kPack; ++i) total += __expf(values[i] - top);
  }
  const float overall = combine_lanes<kLanes, false>(top);
  total = combine_lanes<kLanes, true>(total * expf(top - overall));
  const float log_total = logf(total) + overall;
  if (loss != nullptr && threadIdx.x == 0)
    loss[at] = target < 0 ? 0 : log_total - chosen + z_loss * log_total * log_total;
  if (d_loss == nullptr) return;

  __syncthreads();  // every thread has read the target's logit
  const float weight = target < 0 ? 0 : d_loss[at];
  const float scale = weight * (1 + 2 * z_loss * log_total) / total;
  const float d_chosen = expf(chosen - overall) * scale - weight;
  if (d_own != nullptr && threadIdx.x == 0) d_own[at] = replaced ? d_chosen : 0;
  for (int first = threadIdx.x * kPack; first < stride; first += kLanes * kPack) {
    read(values, first);
#pragma unroll
    for (int i = 0; i < kPack; ++i) values[i] = __expf(values[i] - overall) * scale;
    if (has_target && !is_plain(first)) {
#pragma unroll
      for (int i = 0; i < kPack; ++i)
        values[i] = first + i != target ? values[i] : replaced ? 0 : d_chosen;
    }
    store(row + first, values);
  }
}
