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

// The blocks of a result, one for each part. A thread's own are neighbours in a row of them.
struct Grid {
  int down = 1;
  int across = 1;

  [[nodiscard]] int parts() const { return down * across; }
};

// A large result's blocks are as narrow as packing makes them anyway, so that threads can help
// each other at no cost.
Grid grid_for(const Team& team, const Product& p) {
  const int threads = threads_for(team, p.m, p.n, p.k);
  const int down = row_parts(p, threads);
  const int across = threads / down;
  const int64_t blocks = threads == team.threads && threads > 1
                             ? p.n / across / team.kernels.blocking.most_columns(p)
                             : 1;
  return {down, across * static_cast<int>(std::clamp<int64_t>(blocks, 1, 16))};
}

Grid grid_for_panels(const Team& team, const Product& p) {
  // Only the left operand crosses between caches, so more threads pay.
  const int threads = threads_for(team, p.m, 2 * p.n, p.k);
  // A thread that has its own rows rounds only those, and has just written them. It reads all the
  // weights, though, and needs enough rows to hide that.
  constexpr int64_t kRowsOfItsOwn = 24;
  int down = threads;
  while (down > 1 && (threads % down != 0 || p.m < down * kRowsOfItsOwn)) --down;
  return {down, threads / down};
}

// Calls body(block, its first column) for a part's block, unless it is empty. `b` is not moved.
template <typename Body>
void with_block(const Product& p, Grid grid, int part, const Body& body) {
  const Range rows = share_of(p.m, part / grid.across, grid.down, kRowUnit / 2);
  const Range columns = share_of(p.n, part % grid.across, grid.across, kColumnUnit);
  if (rows.size() == 0 || columns.size() == 0) return;
  body(Product{p.a.from(rows.begin, 0), p.b, p.c + rows.begin * p.c_stride + columns.begin,
               p.c_stride, rows.size(), columns.size(), p.k, p.accumulate},
       columns.begin);
}

void multiply_part(const Kernels& kernels, const Product& p, Grid grid, int part, float* scratch) {
  with_block(p, grid, part, [&](Product block, int64_t column) {
    block.b = block.b.from(0, column);
    kernels.multiply(block, scratch);
  });
}

void multiply_part(const Kernels& kernels, const Product& p, const StoredPanels& b, Grid grid,
                   int part, float* scratch) {
  with_block(p, grid, part, [&](const Product& block, int64_t column) {
    kernels.multiply_stored(block, {b.block(0, column), b.storage, b.depth}, scratch);
  });
}

void expand_part(const Kernels& kernels, Product p, const StoredPanels& b, bool turned, Grid grid,
                 int part, float* scratch) {
  p.b = {nullptr, 0, 0};
  with_block(p, grid, part, [&](const Product& own, int64_t first) {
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
            kernels.read_block(b, down.begin + y, across.begin + x, plain + y * kExpandedStride + x,
                               kExpandedStride);
        }
        block.b = turned ? Matrix{plain, 1, kExpandedStride} : Matrix{plain, kExpandedStride};
        kernels.multiply(block, scratch);
      }
    }
  });
}

Product sizes_of(const ProductLayout& layout) {
  return {.a = {nullptr, layout.a.row, layout.a.column},
          .b = {},
          .m = layout.m,
          .n = layout.n,
          .k = layout.k};
}

double cycles_of(const ProductLayout& layout) {
  return static_cast<double>(layout.batches * layout.heads) *
         cycles_of(layout.m, layout.n, layout.k);
}

// A small matrix's gradient. Each thread sums over the tokens that are already in its own cache.
Task prepare_split_sum(const ProductLayout& layout, const Team& team) {
  const int parts = threads_for(team, layout.m, layout.n, layout.k);
  const SharedSum sum{0, layout.m * layout.n};
  const auto run = [=](const Frame& frame, int part) {
    const Range terms = share_of(layout.k, part, parts);
    Product own = product_at(layout, frame, 0).block(terms.begin, terms.size(), 0, layout.n);
    own.accumulate = false;
    own.c = sum.of_part(frame, part);
    team.kernels.multiply(own, frame.own);
  };
  return {{parts, cycles_of(layout), run},
          kProductScratch,
          (parts - 1) * sum.size,
          {sum},
          summing(team, {sum}, parts)};
}

}  // namespace

void multiply_in_parallel(const Team& team, const Product& product, const Frame& frame) {
  const Grid grid = grid_for(team, product);
  share_parts(team.threads, grid.parts(), [&](int part, int thread) {
    multiply_part(team.kernels, product, grid, part, frame.scratch(thread));
  });
}

void multiply_in_parallel(const Team& team, const Product& product, const StoredPanels& b,
                          const Frame& frame) {
  const Grid grid = grid_for_panels(team, product);
  share_parts(team.threads, grid.parts(), [&](int part, int thread) {
    multiply_part(team.kernels, product, b, grid, part, frame.scratch(thread));
  });
}

void multiply_expanding(const Team& team, const Product& product, const StoredPanels& b,
                        bool turned, const Frame& frame) {
  const Grid grid = grid_for(team, product);
  share_parts(team.threads, grid.parts(), [&](int part, int thread) {
    expand_part(team.kernels, product, b, turned, grid, part, frame.scratch(thread));
  });
}

Task prepare_expanding_product(const Instruction& instruction, const Team& team,
                               const StoredPanels& stored, bool turned) {
  const ProductLayout layout = product_layout(instruction);
  const Grid grid = grid_for(team, sizes_of(layout));
  const auto run = [=](const Frame& frame, int part) {
    expand_part(team.kernels, product_at(layout, frame, 0), stored, turned, grid, part, frame.own);
  };
  return {{grid.parts(), cycles_of(layout), run}, kExpandingScratch};
}

// A row's sums are the same whatever other rows there are, so rows may be stacked freely.
Task prepare_panel_product(const Instruction& instruction, const Team& team, Storage storage) {
  const ProductLayout layout = product_layout(instruction);
  const Grid grid = grid_for_panels(team, sizes_of(layout));
  const auto panels_of = [=](const Frame& frame) {
    return StoredPanels{reinterpret_cast<uint8_t*>(frame.inputs[1]), storage, layout.k};
  };
  const auto run = [=](const Frame& frame, int part) {
    multiply_part(team.kernels, product_at(layout, frame, 0), panels_of(frame), grid, part,
                  frame.own);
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
  return {.pass = {grid.parts(), cycles_of(layout), run},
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
  // Few matrices are each cut up, and many are dealt whole.
  const Grid grid = items < team.threads ? grid_for(team, sizes_of(layout)) : Grid{};
  const int64_t blocks = items * grid.parts();
  const int parts = grid.parts() > 1 ? static_cast<int>(blocks)
                                     : useful_parts(team.threads, items, cycles_of(layout));
  const auto run = [=](const Frame& frame, int part) {
    const Range own = share_of(blocks, part, parts);
    for (int64_t block = own.begin; block < own.end; ++block) {
      multiply_part(team.kernels, product_at(layout, frame, block / grid.parts()), grid,
                    static_cast<int>(block % grid.parts()), frame.own);
    }
  };
  return {{parts, cycles_of(layout), run}, kProductScratch};
}

}  // namespace headway::cpu
