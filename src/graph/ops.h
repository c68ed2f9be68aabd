// Functions that add primitives to a graph. See graph/primitives/ for what each computes.
#pragma once

#include "graph/graph.h"

namespace headway {

// Computed indices pass through float32, which counts exactly up to here.
constexpr double kIndexLimit = 1 << 24;

// A tensor or a plain number, so that formulas read as formulas.
class Term {
 public:
  Term(Tensor tensor) : tensor_(tensor) {}  // NOLINT(google-explicit-constructor)
  Term(double number) : number_(number) {}  // NOLINT(google-explicit-constructor)
  [[nodiscard]] Graph* graph() const { return tensor_.graph; }
  [[nodiscard]] Tensor in(Graph& graph) const {
    return tensor_ ? tensor_ : graph.constant(number_);
  }

 private:
  Tensor tensor_;
  double number_ = 0;
};

Tensor apply(Op op, Tensor x);
Tensor apply(Op op, Term a, Term b);

inline Tensor operator-(Tensor x) { return apply(Op::negate, x); }
inline Tensor operator+(Term a, Term b) { return apply(Op::add, a, b); }
inline Tensor operator-(Term a, Term b) { return apply(Op::subtract, a, b); }
inline Tensor operator*(Term a, Term b) { return apply(Op::multiply, a, b); }
inline Tensor operator/(Term a, Term b) { return apply(Op::divide, a, b); }
inline Tensor maximum(Term a, Term b) { return apply(Op::maximum, a, b); }
inline Tensor minimum(Term a, Term b) { return apply(Op::minimum, a, b); }
inline Tensor less(Term a, Term b) { return apply(Op::less, a, b); }
inline Tensor equal(Term a, Term b) { return apply(Op::equal, a, b); }
Tensor select(Tensor condition, Term yes, Term no);

Tensor iota(Graph& graph, int axis, int64_t length, Role role = Role::plain);
Tensor random_uniform(Tensor key, const Shape& shape, int64_t stream);

Tensor broadcast(Tensor x, const Shape& shape);
Tensor reshape(Tensor x, const Shape& shape);
Tensor split_heads(Tensor x, int64_t heads);
Tensor merge_heads(Tensor x);
Tensor window(Tensor x, int axis, int64_t start, int64_t length);
// x[t - steps]
Tensor shift(Tensor x, int64_t steps);
Tensor concatenate(Tensor a, Tensor b, int axis);
Tensor join(Tensor earlier, Tensor x);
Tensor scan(Tensor gate, Tensor x, bool backwards = false);

Tensor mask(Tensor scores, Term first, Term last, double fill);
Tensor row_sum(Tensor x);
Tensor row_max(Tensor x);
// Undoes a broadcast: sums over the axes that have length 1 in `shape`.
Tensor sum_to(Tensor x, const Shape& shape);
inline Tensor sum_all(Tensor x) { return sum_to(x, {}); }

Tensor linear(Tensor x, Tensor weights, bool transposed = false);
Tensor outer(Tensor x, Tensor y, int64_t groups);
Tensor scores(Tensor queries, Tensor keys);
Tensor mix(Tensor weights, Tensor values);
Tensor spread(Tensor weights, Tensor x, Role time_role);

Tensor gather(Tensor table, Tensor indices);
Tensor scatter(Tensor rows, Tensor indices, const Shape& table);
Tensor put(Tensor table, Tensor rows, Tensor indices);
Tensor take(Tensor x, Tensor indices);
Tensor untake(Tensor y, Tensor indices, const Shape& shape);

Tensor nearest(Tensor x, Tensor centroids);
Tensor hash_pairs(Tensor ids, Tensor previous, int64_t id_count, int64_t rows, int64_t heads);
Tensor first_alike(Tensor indices);
Tensor route(Tensor choices, int64_t experts, int64_t capacity);
Tensor expert_linear(Tensor x, Tensor weights, Tensor choices, bool transposed = false);
Tensor expert_outer(Tensor x, Tensor y, Tensor choices, int64_t experts);

Tensor result(Tensor kernel, int index, const Shape& shape);

}  // namespace headway
