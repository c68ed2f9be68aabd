// Sums `from` [outer, kept, inner, width] into `to` [kept, width], in a fixed order. A block finds
// `across` neighbouring sums.
extern "C" __global__ void __launch_bounds__(1024)
    sum_kernel(float* __restrict__ to, const From* __restrict__ from, Count outer, Count kept,
               Count inner, Count width, Count across, Count accumulate) {
  const Count at = blockIdx.x * across + threadIdx.x % across;
  const bool live = at < kept * width;
  float sum = 0;
  if (live) {
    const From* const first = from + at / width * inner * width + at % width;
    const auto run = static_cast<unsigned>(inner);
    const auto terms = static_cast<unsigned>(outer * inner);
    const auto down = static_cast<unsigned>(blockDim.x / across);
#pragma unroll 4
    for (unsigned term = threadIdx.x / across; term < terms; term += down)
      sum += widen(first[(term / run * kept * inner + term % run) * width]);
  }
  sum = sum_down(sum, across);
  if (live && threadIdx.x < across) to[at] = accumulate != 0 ? to[at] + sum : sum;
}
