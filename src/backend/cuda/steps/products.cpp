// Matrix products: cuBLASLt's where one call or a few will do, and otherwise kernels of our own.
#include <algorithm>

#include "backend/cuda/steps/scheduler.h"
#include "base/fail.h"
#include "base/numbers.h"

namespace headway::cuda {
namespace {

// cuBLASLt has one batch axis, so the other takes a loop, which is not worth it below this many
// multiplications in each product.
constexpr int64_t kLeastInLoop = 1 << 16;

struct Factors {
  View a;
  View b;
  View c;
  bool accumulate = false;
  View bias{};  // for the library alone
};

constexpr int64_t kTile = 64;

// Of a matrix's two strides, the one that need not be 1.
int64_t long_stride(const MatrixStrides& strides) {
  return strides.column == 1 ? strides.row : strides.column;
}

bool suits_tensor_cores(const ProductLayout& l, const Factors& f) {
  int64_t lengths = l.n | (l.a.column == 1 ? l.k : l.m) | (l.b.column == 1 ? l.n : l.k);
  for (const MatrixStrides& strides : {l.a, l.b, l.c})
    lengths |= long_stride(strides) | strides.batch | strides.head;
  return f.a.format == Format::bfloat16 && !f.accumulate && lengths % 8 == 0 &&
         (f.a.offset | f.b.offset | f.c.offset) % 16 == 0;
}

void multiply_on_tensor_cores(Scheduler& s, const ProductLayout& l, const Factors& f, View keys,
                              bool sums_rows) {
  const View starts = s.scratch(keys ? l.heads + 1 : 0, Format::int32);
  if (keys) {
    s.launch(written_kernel("sort", "starts"), l.heads + 1,
             {starts, keys, sums_rows ? l.k : l.m, l.heads + 1});
  }
  const bool picks_rows = keys && !sums_rows;
  const int64_t down = ceil_div(l.m, kTile) + (picks_rows ? l.heads : 0);
  const std::string definitions =
      fmt::format("using To = {};\nconstexpr bool kLeftByTerms = {}, kRightByTerms = {};",
                  type_name(f.c.format), l.a.column == 1, l.b.column != 1);
  // clang-format off
  s.launch(written_kernel("rounded_product", "rounded_product", definitions),
           l.batches * (picks_rows ? 1 : l.heads) * down * ceil_div(l.n, kTile), 128,
           {f.c, l.c.row, l.c.batch, l.c.head, f.a, long_stride(l.a), l.a.batch, l.a.head,
            f.b, long_stride(l.b), l.b.batch, l.b.head, l.heads, down, l.m, l.n, l.k,
            keys, starts, int64_t{sums_rows ? 1 : 0}});
  // clang-format on
}

// With `keys`, as kernels/product.cu explains.
void multiply_in_tiles(Scheduler& s, const ProductLayout& l, const Factors& f, View keys = {},
                       bool sums_rows = false) {
  if (suits_tensor_cores(l, f)) return multiply_on_tensor_cores(s, l, f, keys, sums_rows);
  s.launch(written_kernel("product", "product",
                          fmt::format("using From = {};\nusing To = {};", type_name(f.a.format),
                                      type_name(f.c.format))),
           l.batches * l.heads * ceil_div(l.m, kTile) * ceil_div(l.n, kTile), 256,
           {f.c,
            l.c.row,
            l.c.batch,
            l.c.head,
            f.a,
            l.a.row,
            l.a.column,
            l.a.batch,
            l.a.head,
            f.b,
            l.b.row,
            l.b.column,
            l.b.batch,
            l.b.head,
            l.heads,
            l.m,
            l.n,
            l.k,
            int64_t{f.accumulate ? 1 : 0},
            keys,
            int64_t{sums_rows ? 1 : 0}});
}

// What cuBLASLt, whose columns are adjacent, must be told so as to read the transpose of a matrix.
// The heads are its batch.
BlasMatrix transpose_of(const ProductLayout& l, View view, int64_t rows, int64_t columns,
                        const MatrixStrides& strides) {
  const int64_t apart = (l.batches > 1 ? strides.batch : 0) | (l.heads > 1 ? strides.head : 0);
  const int64_t bits = kMemoryAlignment | view.offset | apart * bytes_of(view.format);
  const bool as_stored = strides.column == 1 && strides.row >= columns;
  return {.rounded = view.format == Format::bfloat16,
          .transposed = !as_stored,
          .rows = as_stored ? columns : rows,
          .columns = as_stored ? rows : columns,
          .column_stride = as_stored ? strides.row : strides.column,
          .batch_stride = l.heads > 1 ? strides.head : 0,
          .alignment = static_cast<uint32_t>(bits & -bits)};
}

// The transpose of c is that of b times that of a.
bool multiply_in_library(Scheduler& s, ProductLayout l, const Factors& f) {
  if (l.batches > l.heads) {
    std::swap(l.batches, l.heads);
    for (MatrixStrides* const strides : {&l.a, &l.b, &l.c})
      std::swap(strides->batch, strides->head);
  }
  if (l.batches > 1 && (l.m * l.n * l.k < kLeastInLoop || suits_tensor_cores(l, f))) return false;
  Blas& blas = s.device.blas;
  const Blas::Prepared* const product =
      blas.prepare({transpose_of(l, f.b, l.k, l.n, l.b), transpose_of(l, f.a, l.m, l.k, l.a),
                    transpose_of(l, f.c, l.m, l.n, l.c), static_cast<int32_t>(l.heads),
                    static_cast<bool>(f.bias)});
  if (product == nullptr) return false;
  const View workspace =
      s.scratch(static_cast<int64_t>(product->choice.workspaceSize), Format::byte);
  for (int64_t i = 0; i < l.batches; ++i) {
    const View c = f.c.at(i * l.c.batch);
    s.add({f.b.at(i * l.b.batch), f.a.at(i * l.a.batch), c, workspace, f.bias}, {c, workspace},
          [&blas, product, accumulate = f.accumulate](auto pointers) {
            blas.multiply(*product, pointers, accumulate);
          });
  }
  return true;
}

}  // namespace

void multiply(Scheduler& s, const ProductLayout& layout, View a, View b, View c, bool accumulate) {
  const Factors factors{a, b, c, accumulate};
  if (!multiply_in_library(s, layout, factors)) multiply_in_tiles(s, layout, factors);
}

// The gradients of weights stay exact, and so do scores, whose differences matter.
void schedule_product(Scheduler& s, const Instruction& instruction) {
  const bool exact = instruction.op == Op::outer || instruction.op == Op::scores;
  const View a = s.factor(0);
  const View b = s.factor(1);
  multiply(s, product_layout(instruction), a, b, exact ? s.exact_output(0) : s.product_output(0));
}

bool schedule_biased_product(Scheduler& s, const Plan& plan, int number) {
  if (number + 1 == std::ssize(plan.instructions)) return false;
  const Instruction& product = plan.instructions[number];
  const Instruction& sum = plan.instructions[number + 1];
  if (product.op != Op::linear || sum.inputs.size() != 2 || sum.outputs.size() != 1 ||
      sum.region.ops.size() != 3 || sum.region.ops.back().op != Op::add ||
      std::ranges::count(sum.region.ops, Op::input, &RegionOp::op) != 2)
    return false;
  const ProductLayout layout = product_layout(product);
  const size_t bias = sum.inputs[0].buffer == product.outputs[0].buffer ? 1 : 0;
  if (layout.heads > 1 || sum.inputs[1 - bias].buffer != product.outputs[0].buffer ||
      sum.inputs[bias].shape.dims != Index{1, 1, 1, layout.n} ||
      sum.inputs[bias].type != DType::float32 || sum.region.domain.width() != layout.n ||
      !s.may_round_through(number))
    return false;
  s.begin(number + 1);
  const View added = s.rounded_input(bias);
  s.begin(number);
  const View c = s.scratch(layout.m * layout.n, Format::bfloat16);
  if (!multiply_in_library(s, layout, {s.factor(0), s.factor(1), c, false, added})) return false;
  s.begin(number + 1);
  s.give_output(0, c);
  return true;
}

void schedule_experts(Scheduler& s, const Instruction& instruction) {
  const Shape& x = instruction.inputs[0].shape;
  const Shape& y = instruction.outputs[0].shape;
  const int64_t in = x.width();
  const int64_t out = y.width();
  const bool outer = instruction.op == Op::expert_outer;
  const Factors factors{s.factor(0), s.factor(1), outer ? s.exact_output(0) : s.product_output(0)};
  const View keys = sorted_input(s, instruction, 2);
  if (outer) {
    return multiply_in_tiles(s,
                             {1, y[1], in, out, x.rows(), {1, in}, {out, 1}, {out, 1, 0, in * out}},
                             factors, keys, true);
  }
  const MatrixStrides weights = instruction.attributes.transposed
                                    ? MatrixStrides{1, in, 0, in * out}
                                    : MatrixStrides{out, 1, 0, in * out};
  clear(s, factors.c, y.size());  // for the rows that chose no expert
  multiply_in_tiles(
      s, {1, instruction.inputs[1].shape[1], x.rows(), out, in, {in, 1}, weights, {out, 1}},
      factors, keys);
}

}  // namespace headway::cuda
