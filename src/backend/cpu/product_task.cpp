#include <limits>

#include "backend/cpu/tasks.h"
#include "compile/product_layout.h"

namespace headway::cpu {
namespace {

double cycles_of(int64_t m, int64_t n, int64_t k) {
  // A few rows take as long as the right operand takes to arrive.
  return static_cast<double>(std::max<int64_t>(m, 4)) * static_cast<double>(n * k) / 16;
}

// Fewer than the arithmetic alone would be worth, as the operands have to cross between caches.
int threads_for(const Team& team, int64_t m, int64_t n, int64_t k) {
  return useful_threads(team.threads, team.threads, cycles_of(m, n, k) / 6);
}

// How many of `parts` to cut the rows into. Each thread packs its own operands, so the best grid is
// even and close to square. Cutting rows wins a tie: neighbouring regions cut them the same way.
int row_parts(const Product& product, int parts) {
  int best = 1;
  int64_t best_cost = std::numeric_limits<int64_t>::max();
  for (int down = parts; down >= 1; --down) {
    if (parts % down != 0) continue;
    const int64_t rows = std::min(product.m, round_up(ceil_div(product.m, down), kRowUnit / 2));
    const int64_t columns = round_up(ceil_div(product.n, parts / down), kColumnUnit);
    const int64_t cost = rows * columns + 8 * (rows + columns);
    if (cost < best_cost) {
      best = down;
      best_cost = cost;
    }
  }
  return best;
}

Product product_at(const ProductLayout& layout, const Frame& frame, int64_t item) {
  const auto offset = [&](const MatrixStrides& strides) {
    return item / layout.heads * strides.batch + item % layout.heads * strides.head;
  };
  return {{frame.inputs[0] + offset(layout.a), layout.a.row, layout.a.column},
          {frame.inputs[1] + offset(layout.b), layout.b.row, layout.b.column},
          frame.outputs[0] + offset(layout.c),
          layout.c.row,
          layout.m,
          layout.n,
          layout.k};
}

// A small matrix's gradient. Each thread sums over the tokens that are already in its own cache.
Task prepare_split_sum(const ProductLayout& layout, const Team& team) {
  const int parts = threads_for(team, layout.m, layout.n, layout.k);
  const auto run = [=](const Frame& frame) {
    in_parallel(team.threads, parts, [&](int part) {
      const Range terms = share_of(layout.k, part, parts);
      Product own = product_at(layout, frame, 0).block(terms.begin, terms.size(), 0, layout.n);
      own.accumulate = false;
      if (part > 0) own.c = frame.scratch(part) + kProductScratch;
      team.kernels.multiply(own, frame.scratch(part));
    });
    add_parts(team, frame, parts, kProductScratch,
              {frame.outputs[0], static_cast<size_t>(layout.m * layout.n)});
  };
  return {run, kProductScratch + layout.m * layout.n};
}

// Calls body(block, its first column, the thread's scratch) for each thread's block of the result,
// whose rows are cut into `down` parts.
template <typename Body>
void split_product(const Team& team, int parts, int down, const Product& product,
                   const Frame& frame, const Body& body) {
  in_parallel(team.threads, parts, [&](int part) {
    const Range rows = share_of(product.m, part % down, down, kRowUnit / 2);
    const Range columns = share_of(product.n, part / down, parts / down, kColumnUnit);
    if (rows.size() == 0 || columns.size() == 0) return;
    body(Product{product.a.from(rows.begin, 0), product.b,
                 product.c + rows.begin * product.c_stride + columns.begin, product.c_stride,
                 rows.size(), columns.size(), product.k, product.accumulate},
         columns.begin, frame.scratch(part));
  });
}

}  // namespace

void add_parts(const Team& team, const Frame& frame, int parts, int64_t offset,
               std::span<float> total) {
  split_copying(team, std::ssize(total), (parts - 1) * std::ssize(total), [&](Range own) {
    for (int part = 1; part < parts; ++part) {
      const float* const from = frame.scratch(part) + offset;
#pragma omp simd
      for (int64_t i = own.begin; i < own.end; ++i) total[i] += from[i];
    }
  });
}

void multiply_in_parallel(const Team& team, const Product& product, const Frame& frame) {
  const int parts = threads_for(team, product.m, product.n, product.k);
  split_product(team, parts, row_parts(product, parts), product, frame,
                [&](Product block, int64_t column, float* scratch) {
                  block.b = block.b.from(0, column);
                  team.kernels.multiply(block, scratch);
                });
}

void multiply_in_parallel(const Team& team, const Product& product, const StoredPanels& b,
                          const Frame& frame) {
  // Only the left operand crosses between caches, so more threads pay.
  const int parts = threads_for(team, product.m, 2 * product.n, product.k);
  // A thread that has its own rows rounds only those, and has just written them. It reads all the
  // weights, though, and needs enough rows to hide that.
  constexpr int64_t kRowsOfItsOwn = 24;
  int down = parts;
  while (down > 1 && (parts % down != 0 || product.m < down * kRowsOfItsOwn)) --down;
  split_product(
      team, parts, down, product, frame, [&](const Product& block, int64_t column, float* scratch) {
        team.kernels.multiply_stored(block, {b.block(0, column), b.storage, b.depth}, scratch);
      });
}

void multiply_expanding(const Team& team, const Product& product, const StoredPanels& b,
                        bool turned, const Frame& frame) {
  const auto multiply = [&](const Product& own, int64_t first, float* scratch) {
    float* const plain = scratch + kProductScratch;
    const int64_t depth = block_size(own.k, kExpandedSide, kBlockSide);
    const int64_t columns = block_size(own.n, kExpandedSide, kBlockSide);
    for (int64_t j = 0; j < own.n; j += columns) {
      for (int64_t k = 0; k < own.k; k += depth) {
        Product block = own.block(k, depth, j, columns);
        // Of `b`: the rows and the columns that it needs.
        Range down{k, k + block.k};
        Range across{first + j, first + j + block.n};
        if (turned) std::swap(down, across);
        for (int64_t x = 0; x < across.size(); x += kBlockSide) {
          for (int64_t y = 0; y < down.size(); y += kBlockSide)
            team.kernels.read_block(b, down.begin + y, across.begin + x,
                                    plain + y * kExpandedStride + x, kExpandedStride);
        }
        block.b = turned ? Matrix{plain, 1, kExpandedStride} : Matrix{plain, kExpandedStride};
        team.kernels.multiply(block, scratch);
      }
    }
  };
  const int parts = threads_for(team, product.m, product.n, product.k);
  Product whole = product;
  whole.b = {nullptr, 0, 0};
  split_product(team, parts, row_parts(product, parts), whole, frame, multiply);
}

Task prepare_expanding_product(const Instruction& instruction, const Team& team,
                               const StoredPanels& stored, bool turned) {
  const auto run = [=, layout = product_layout(instruction)](const Frame& frame) {
    multiply_expanding(team, product_at(layout, frame, 0), stored, turned, frame);
  };
  return {run, kExpandingScratch};
}

// A row's sums are the same whatever other rows there are, so rows may be stacked freely.
Task prepare_panel_product(const Instruction& instruction, const Team& team, Storage storage) {
  const ProductLayout layout = product_layout(instruction);
  const auto panels_of = [=](const Frame& frame) {
    return StoredPanels{reinterpret_cast<uint8_t*>(frame.inputs[1]), storage, layout.k};
  };
  const auto run = [=](const Frame& frame) {
    multiply_in_parallel(team, product_at(layout, frame, 0), panels_of(frame), frame);
  };
  const auto run_stacked = [=](std::span<const Frame> frames) {
    const int64_t rows = layout.m * std::ssize(frames);
    float* const left = frames[0].shared;
    float* const result = left + rows * layout.k;
    for (int64_t row = 0; row < rows; ++row) {
      std::copy_n(frames[row / layout.m].inputs[0] + row % layout.m * layout.a.row, layout.k,
                  left + row * layout.k);
    }
    multiply_in_parallel(team, {{left, layout.k}, {}, result, layout.n, rows, layout.n, layout.k},
                         panels_of(frames[0]), frames[0]);
    for (int64_t row = 0; row < rows; ++row) {
      std::copy_n(result + row * layout.n, layout.n,
                  frames[row / layout.m].outputs[0] + row % layout.m * layout.c.row);
    }
  };
  return {.run = run,
          .thread_scratch = stored_product_scratch(layout.k),
          .run_stacked = run_stacked,
          .stacked_scratch = layout.m * (layout.k + layout.n)};
}

Task prepare_product(const Instruction& instruction, const Team& team) {
  const ProductLayout layout = product_layout(instruction);
  const int64_t items = layout.batches * layout.heads;
  if (instruction.op == Op::outer && items == 1 &&
      team.threads * std::max(layout.m, layout.n) <= layout.k &&
      layout.m * layout.n <= kMostPartialSums)
    return prepare_split_sum(layout, team);
  const int parts = useful_threads(
      team.threads, items, static_cast<double>(items) * cycles_of(layout.m, layout.n, layout.k));
  const auto run = [=](const Frame& frame) {
    if (items < team.threads) {
      for (int64_t item = 0; item < items; ++item) {
        multiply_in_parallel(team, product_at(layout, frame, item), frame);
      }
      return;
    }
    in_parallel(team.threads, parts, [&](int part) {
      const Range own = share_of(items, part, parts);
      for (int64_t item = own.begin; item < own.end; ++item) {
        team.kernels.multiply(product_at(layout, frame, item), frame.scratch(part));
      }
    });
  };
  return {run, kProductScratch};
}

}  // namespace headway::cpu
