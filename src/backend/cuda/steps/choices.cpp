// The instructions that choose an index for each row.
#include <fmt/ranges.h>

#include <algorithm>

#include "backend/cuda/steps/scheduler.h"
#include "graph/pair_hash.h"

namespace headway::cuda {
namespace {

// In float32 at any precision, and in chunks, so that all the distances never exist at once.
void find_nearest(Scheduler& s, const Shape& x, int64_t clusters) {
  const int64_t heads = x[kHead];
  const int64_t width = x.width();
  const int64_t tokens = x.rows() / heads;
  const int64_t most = int64_t{s.device.gpu.multiprocessors} << 18;
  const int64_t longest = std::min(tokens, std::max<int64_t>(most / (heads * clusters), 64));
  const View points = s.exact_input(0);
  const View centroids = s.exact_input(1);
  const View chosen = s.exact_output(0);
  const View half_squares = s.scratch(heads * clusters);
  const View products = s.scratch(longest * heads * clusters);
  s.launch(written_kernel("nearest", "half_squares"), 32 * heads * clusters,
           {half_squares, centroids, heads * clusters, width});
  for (int64_t first = 0; first < tokens; first += longest) {
    const int64_t rows = std::min(longest, tokens - first);
    multiply(s,
             {1,
              heads,
              rows,
              clusters,
              width,
              {heads * width, 1, 0, width},
              {1, width, 0, clusters * width},
              {heads * clusters, 1, 0, clusters}},
             points.at(first * heads * width), centroids, products);
    s.launch(written_kernel("nearest", "nearest"), 32 * rows * heads,
             {chosen.at(first * heads), products, half_squares, rows * heads, heads, clusters});
  }
}

}  // namespace

void schedule_choice(Scheduler& s, const Instruction& instruction) {
  const Shape& x = instruction.inputs[0].shape;
  const Attributes& a = instruction.attributes;
  if (instruction.op == Op::nearest) return find_nearest(s, x, instruction.inputs[1].shape[2]);
  if (instruction.op == Op::hash_pairs) {
    const std::string primes =
        fmt::format("constexpr int kHeads = {};\n__device__ const Count kPrimes[] = {{{}}};",
                    x[kHead], fmt::join(hash_primes(a.length, x[kHead]), ", "));
    return s.launch(
        written_kernel("hash", "hash", primes), x.rows(),
        {s.exact_output(0), s.exact_input(0), s.exact_input(1), x.rows(), a.index, a.length});
  }
  const View keys = sorted_input(s, instruction, 0);
  if (instruction.op == Op::route) {
    return s.launch(written_kernel("sort", "route"), x.rows(),
                    {s.exact_output(0), keys, x.rows(), a.index, a.length});
  }
  s.launch(written_kernel("sort", "first_alike"), x.rows(), {s.exact_output(0), keys, x.rows()});
}

}  // namespace headway::cuda
