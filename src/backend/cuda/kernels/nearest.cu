// The closest centroid has the largest x . c - |c|^2 / 2. A warp works on one row.

extern "C" __global__ void half_squares_kernel(float* to, const float* centroids, Count count,
                                               Count width) {
  const Count row = thread_number() / kWarp;
  float sum = 0;
  for (Count i = threadIdx.x % kWarp; row < count && i < width; i += kWarp)
    sum = fmaf(centroids[row * width + i], centroids[row * width + i], sum);
  sum = combine_lanes<kWarp, true>(sum);
  if (row < count && threadIdx.x % kWarp == 0) to[row] = sum / 2;
}

// `products` is [tokens, heads, clusters].
extern "C" __global__ void nearest_kernel(int* to, const float* products, const float* half_squares,
                                          Count count, Count heads, Count clusters) {
  const Count row = thread_number() / kWarp;
  float top = lowest();
  int best = 0;
  for (int k = threadIdx.x % kWarp; row < count && k < clusters; k += kWarp) {
    const float closeness = products[row * clusters + k] - half_squares[row % heads * clusters + k];
    if (closeness > top) {
      top = closeness;
      best = k;
    }
  }
  const bool wins = top == combine_lanes<kWarp, false>(top);
  const float first = -combine_lanes<kWarp, false>(wins ? -static_cast<float>(best) : lowest());
  if (row < count && threadIdx.x % kWarp == 0) assign(to[row], first);
}
