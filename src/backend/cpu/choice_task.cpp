// The kernels that choose an index for each row.
#include <bit>
#include <numeric>

#include "backend/cpu/tasks.h"
#include "graph/pair_hash.h"

namespace headway::cpu {
namespace {

void route(int64_t rows, int32_t experts, int64_t capacity, const Frame& frame) {
  int32_t* const taken = as_integers(frame.own);
  std::fill_n(taken, experts, 0);
  for (int64_t row = 0; row < rows; ++row) {
    const int32_t expert = as_integers(frame.inputs[0])[row];
    const bool has_room = within(expert, experts) && taken[expert] < capacity;
    as_integers(frame.outputs[0])[row] = has_room ? taken[expert]++ * experts + expert : -1;
  }
}

// With a hash table of `slots`, a power of two, so that the cost follows the rows and not the range
// of their indices.
void find_first_alike(int64_t rows, uint64_t slots, const Frame& frame) {
  const int32_t* const indices = as_integers(frame.inputs[0]);
  int32_t* const table = as_integers(frame.own);
  std::fill_n(table, slots, -1);
  for (int32_t row = 0; row < rows; ++row) {
    uint64_t slot = fold_in(0, indices[row]) & (slots - 1);
    while (table[slot] >= 0 && indices[table[slot]] != indices[row])
      slot = (slot + 1) & (slots - 1);
    if (table[slot] < 0) table[slot] = row;
    as_integers(frame.outputs[0])[row] = indices[row] < 0 ? -1 : table[slot];
  }
}

Task prepare_hash(const Shape& shape, const Attributes& a, const Team& team) {
  const PairHash hash{a.index, a.length, hash_primes(a.length, shape[kHead])};
  return copying_task(team, shape.rows(), 64 * shape.rows(), [=](const Frame& frame, Range rows) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      as_integers(frame.outputs[0])[row] =
          static_cast<int32_t>(hash.row(row % shape[kHead], as_integers(frame.inputs[0])[row],
                                        as_integers(frame.inputs[1])[row]));
    }
  });
}

// The closest centroid has the largest x . c - |c|^2 / 2, which a matrix product finds. It runs in
// chunks of rows, so all the distances never exist at once.
Task prepare_nearest(const Shape& x, int64_t clusters, const Team& team) {
  constexpr int64_t kChunk = 192;
  const int64_t heads = x[kHead];
  const int64_t width = x.width();
  const int64_t tokens = x.rows() / heads;
  const int64_t items = heads * ceil_div(tokens, kChunk);
  const int64_t stride = round_up(clusters, kColumnUnit) + kColumnUnit;
  const int parts =
      useful_threads(team.threads, items, static_cast<double>(x.size() * clusters) / 16);
  const auto run = [=](const Frame& frame) {
    split_copying(team, heads * clusters, 8 * heads * clusters * width, [&](Range own) {
      for (int64_t i = own.begin; i < own.end; ++i) {
        const float* const centroid = frame.inputs[1] + i * width;
        frame.shared[i] = -std::transform_reduce(centroid, centroid + width, centroid, 0.0F) / 2;
      }
    });
    in_parallel(team.threads, parts, [&](int part) {
      float* const products = frame.scratch(part) + kProductScratch;
      const Range own = share_of(items, part, parts);
      for (int64_t item = own.begin; item < own.end; ++item) {
        const int64_t head = item % heads;
        const int64_t first = item / heads * kChunk;
        const int64_t rows = std::min(kChunk, tokens - first);
        team.kernels.multiply({{frame.inputs[0] + (first * heads + head) * width, heads * width},
                               {frame.inputs[1] + head * clusters * width, 1, width},
                               products,
                               stride,
                               rows,
                               clusters,
                               width},
                              frame.scratch(part));
        for (int64_t r = 0; r < rows; ++r) {
          as_integers(frame.outputs[0])[(first + r) * heads + head] = team.kernels.largest_sum(
              products + r * stride, frame.shared + head * clusters, clusters);
        }
      }
    });
  };
  return {.thread_scratch = kProductScratch + kChunk * stride,
          .shared_scratch = heads * clusters,
          .lead = run};
}

}  // namespace

Task prepare_choice(const Instruction& instruction, const Team& team) {
  const Shape x = instruction.inputs[0].shape;
  const Attributes a = instruction.attributes;
  if (instruction.op == Op::nearest)
    return prepare_nearest(x, instruction.inputs[1].shape[2], team);
  if (instruction.op == Op::hash_pairs) return prepare_hash(x, a, team);
  const double cycles = 12 * static_cast<double>(x.rows());
  if (instruction.op == Op::route) {
    const auto experts = static_cast<int32_t>(a.index);
    return {
        {1, cycles, [=](const Frame& frame, int) { route(x.rows(), experts, a.length, frame); }},
        experts};
  }
  const uint64_t slots = std::bit_ceil(static_cast<uint64_t>(2 * x.rows()));
  return {{1, cycles, [=](const Frame& frame, int) { find_first_alike(x.rows(), slots, frame); }},
          static_cast<int64_t>(slots)};
}

}  // namespace headway::cpu
