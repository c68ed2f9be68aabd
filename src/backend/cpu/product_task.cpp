#include <limits>

#include "backend/cpu/tasks.h"
#include "compile/product_layout.h"

namespace headway::cpu {
namespace {

double cycles_of(int64_t m, int64_t n, int64_t k) {
  // A few rows take as long as the right operand takes to arrive.
  return static_cast<double>(std::max<int64_t>(m, 4)) * static_cast<double>(n * k) / 16;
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

}  // namespace

void multiply_in_parallel(const Team& team, const Product& product, const Frame& frame) {
  const int parts =
      useful_threads(team.threads, team.threads, cycles_of(product.m, product.n, product.k));
  const int down = row_parts(product, parts);
  in_parallel(team.threads, parts, [&](int part) {
    const Range rows = share_of(product.m, part % down, down, kRowUnit / 2);
    const Range columns = share_of(product.n, part / down, parts / down, kColumnUnit);
    if (rows.size() == 0 || columns.size() == 0) return;
    team.kernels.multiply(
        {product.a.from(rows.begin, 0), product.b.from(0, columns.begin),
         product.c + rows.begin * product.c_stride + columns.begin, product.c_stride, rows.size(),
         columns.size(), product.k, product.accumulate},
        frame.scratch(part));
  });
}

Task prepare_product(const Instruction& instruction, const Team& team, bool packed) {
  ProductLayout layout = product_layout(instruction);
  if (packed) {
    layout.b = {.column = layout.k};  // which finds the panel that starts at a column
    Team own = team;
    own.kernels.multiply = team.kernels.multiply_packed;
    return {[=](const Frame& frame) {
      multiply_in_parallel(own, product_at(layout, frame, 0), frame);
    }};
  }
  const int64_t items = layout.batches * layout.heads;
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
