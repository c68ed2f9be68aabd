// The meaning of each primitive, as a loop.
#include <algorithm>
#include <cmath>
#include <map>

#include "backend/reference/reference.h"
#include "base/fail.h"
#include "graph/noise.h"
#include "graph/pair_hash.h"
#include "graph/primitive.h"

namespace headway {
namespace {

struct Array {
  Array() = default;
  explicit Array(const Shape& of) : shape(of), strides(of.strides()), values(of.size()) {}

  // Indexing broadcasts.
  [[nodiscard]] int64_t offset(const Index& i) const {
    return i[0] * strides[0] + i[1] * strides[1] + i[2] * strides[2] + i[3] * strides[3];
  }
  double operator[](const Index& i) const { return values[offset(i)]; }
  double& operator[](const Index& i) { return values[offset(i)]; }

  Shape shape;
  Index strides{};
  std::vector<double> values;
};

using Operands = std::vector<const Array*>;

template <typename Visit>
void for_each_index(const Shape& shape, Visit visit) {
  for (int64_t b = 0; b < shape[0]; ++b) {
    for (int64_t t = 0; t < shape[1]; ++t) {
      for (int64_t h = 0; h < shape[2]; ++h) {
        for (int64_t c = 0; c < shape[3]; ++c) visit(Index{b, t, h, c});
      }
    }
  }
}

Index with(Index index, int axis, int64_t value) {
  index[axis] = value;
  return index;
}

bool within(double index, int64_t length) {
  return index >= 0 && index < static_cast<double>(length);
}

template <typename Term>
double sum_over(int64_t count, Term term) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += term(i);
  return sum;
}

double random_element(const Node& node, const Array& key, const Index& i) {
  NoiseKey words{};
  std::ranges::transform(key.values, words.begin(),
                         [](double x) { return static_cast<int32_t>(x); });
  const int64_t element =
      (i[kTime] * node.shape[kHead] + i[kHead]) * node.shape.width() + i[kChannel];
  return noise_at(row_noise(words.data(), node.attributes.index, i[kBatch]), element);
}

double product_element(const Node& node, const Array& x, const Array& y, const Index& i) {
  const auto [b, t, h, c] = i;
  const int64_t width = x.shape.width();
  switch (node.op) {
    case Op::scores:
      return sum_over(width, [&, key = Index{b, c, h, 0}](int64_t k) {
        return x[with(i, kChannel, k)] * y[with(key, kChannel, k)];
      });
    case Op::mix:
      return sum_over(width,
                      [&](int64_t s) { return x[with(i, kChannel, s)] * y[with(i, kTime, s)]; });
    default:  // spread
      return sum_over(x.shape[kTime], [&, column = Index{b, 0, h, t}](int64_t query) {
        return x[with(column, kTime, query)] * y[with(i, kTime, query)];
      });
  }
}

double nearest_centroid(const Array& x, const Array& centroids, const Index& i) {
  int64_t best = 0;
  double least = HUGE_VAL;
  for (int64_t k = 0; k < centroids.shape[2]; ++k) {
    const double distance = sum_over(x.shape.width(), [&](int64_t c) {
      return std::pow(x[with(i, kChannel, c)] - centroids[{0, i[kHead], k, c}], 2);
    });
    if (distance < least) {
      best = k;
      least = distance;
    }
  }
  return static_cast<double>(best);
}

// The matrix that row `i` uses: its head's, or the one that it chose. -1 for none.
int64_t matrix_of(const Operands& x, int64_t matrices, const Index& i) {
  if (x.size() < 3) return i[kHead];
  return within((*x[2])[i], matrices) ? static_cast<int64_t>((*x[2])[i]) : -1;
}

double linear_element(const Node& node, const Operands& x, const Index& i) {
  const int64_t matrix = matrix_of(x, x[1]->shape[1], i);
  return sum_over(matrix < 0 ? 0 : x[0]->shape.width(), [&](int64_t k) {
    const Index weight = node.attributes.transposed ? Index{0, matrix, i[kChannel], k}
                                                    : Index{0, matrix, k, i[kChannel]};
    return (*x[0])[with(i, kChannel, k)] * (*x[1])[weight];
  });
}

// One element of a primitive that finds each element of its result on its own.
double element(const Node& node, const Operands& x, const Index& i) {
  const Attributes& a = node.attributes;
  switch (node.op) {
    case Op::constant: return a.number;
    case Op::iota: return static_cast<double>(i[a.axis]);
    case Op::random: return random_element(node, *x[0], i);
    case Op::mask: {
      const auto column = static_cast<double>(i[kChannel]);
      return (*x[1])[i] <= column && column <= (*x[2])[i] ? (*x[0])[i] : a.number;
    }
    case Op::row_sum:
      return sum_over(x[0]->shape.width(),
                      [&](int64_t c) { return (*x[0])[with(i, kChannel, c)]; });
    case Op::row_max: {
      double top = (*x[0])[i];
      for (int64_t c = 1; c < x[0]->shape.width(); ++c) {
        top = primitive(Op::maximum).scalar({top, (*x[0])[with(i, kChannel, c)]});
      }
      return top;
    }
    case Op::window: {
      const int64_t source = i[a.axis] + a.index;
      return source >= 0 && source < x[0]->shape[a.axis] ? (*x[0])[with(i, a.axis, source)] : 0;
    }
    case Op::join: {
      const int64_t later = i[kTime] - x[0]->shape[kTime];
      return later < 0 ? (*x[0])[i] : (*x[1])[with(i, kTime, later)];
    }
    case Op::nearest: return nearest_centroid(*x[0], *x[1], i);
    case Op::linear:
    case Op::expert_linear: return linear_element(node, x, i);
    case Op::scores:
    case Op::mix:
    case Op::spread: return product_element(node, *x[0], *x[1], i);
    case Op::gather: {
      const double row = (*x[1])[i];
      if (!within(row, x[0]->shape.rows())) return 0;
      return x[0]->values[static_cast<int64_t>(row) * node.shape.width() + i[kChannel]];
    }
    case Op::take: {
      const double column = (*x[1])[i];
      if (!within(column, x[0]->shape.width())) return 0;
      return (*x[0])[with(i, kChannel, static_cast<int64_t>(column))];
    }
    default: {
      const Primitive& rules = primitive(node.op);
      if (rules.scalar == nullptr) fail("the reference back end runs no {}", rules.name);
      Scalars values{};
      for (size_t k = 0; k < x.size(); ++k) values[k] = (*x[k])[i];
      return rules.scalar(values);
    }
  }
}

// Adds `rows` into the table, or replaces the table's rows by them.
void write_rows(Array& table, const Array& rows, const Array& indices, bool add) {
  for_each_index(rows.shape, [&](const Index& i) {
    if (!within(indices[i], table.shape.rows())) return;
    double& target =
        table.values[static_cast<int64_t>(indices[i]) * table.shape.width() + i[kChannel]];
    target = add ? target + rows[i] : rows[i];
  });
}

void route_rows(Array& slots, const Array& choices, int64_t experts, int64_t capacity) {
  std::vector<int64_t> taken(experts);
  for_each_index(slots.shape, [&](const Index& i) {
    const auto expert = static_cast<int64_t>(choices[i]);
    const bool has_room = within(choices[i], experts) && taken[expert] < capacity;
    slots[i] = has_room ? static_cast<double>(taken[expert]++ * experts + expert) : -1;
  });
}

void scan_steps(Array& y, const Array& gate, const Array& x, bool backwards) {
  const int64_t steps = y.shape[kTime];
  for_each_index(y.shape, [&](const Index& visit) {
    const Index i = backwards ? with(visit, kTime, steps - 1 - visit[kTime]) : visit;
    const Index before = with(i, kTime, i[kTime] + (backwards ? 1 : -1));
    y[i] = x[i] + (visit[kTime] == 0 ? 0 : gate[backwards ? before : i] * y[before]);
  });
}

void hash_rows(Array& y, const Array& ids, const Array& previous, const Attributes& a) {
  const PairHash hash{a.index, a.length, hash_primes(a.length, y.shape[kHead])};
  for_each_index(y.shape, [&](const Index& i) {
    y[i] = static_cast<double>(
        hash.row(i[kHead], static_cast<int64_t>(ids[i]), static_cast<int64_t>(previous[i])));
  });
}

void find_first_alike(Array& y, const Array& indices) {
  std::map<double, double> first;
  for (size_t row = 0; row < y.values.size(); ++row) {
    const double index = indices.values[row];
    y.values[row] = index < 0 ? -1 : first.emplace(index, row).first->second;
  }
}

Array evaluate(const Node& node, const Operands& x) {
  Array y(node.shape);
  switch (node.op) {
    case Op::reshape: y.values = x[0]->values; break;
    case Op::sum_rows:
      for_each_index(x[0]->shape, [&](const Index& i) { y[i] += (*x[0])[i]; });
      break;
    case Op::outer:
    case Op::expert_outer:
      for_each_index(x[0]->shape, [&](const Index& i) {
        const int64_t matrix = matrix_of(x, y.shape[1], i);
        for (int64_t n = 0; matrix >= 0 && n < y.shape.width(); ++n) {
          y[{0, matrix, i[kChannel], n}] += (*x[0])[i] * (*x[1])[with(i, kChannel, n)];
        }
      });
      break;
    case Op::scan: scan_steps(y, *x[0], *x[1], node.attributes.transposed); break;
    case Op::hash_pairs: hash_rows(y, *x[0], *x[1], node.attributes); break;
    case Op::first_alike: find_first_alike(y, *x[0]); break;
    case Op::scatter: write_rows(y, *x[0], *x[1], true); break;
    case Op::put:
      y.values = x[0]->values;
      write_rows(y, *x[1], *x[2], false);
      break;
    case Op::untake:
      for_each_index(x[0]->shape, [&](const Index& i) {
        const double column = (*x[1])[i];
        if (within(column, y.shape.width()))
          y[with(i, kChannel, static_cast<int64_t>(column))] += (*x[0])[i];
      });
      break;
    case Op::route: route_rows(y, *x[0], node.attributes.index, node.attributes.length); break;
    default: for_each_index(y.shape, [&](const Index& i) { y[i] = element(node, x, i); });
  }
  return y;
}

}  // namespace

NamedValues evaluate_reference(const Graph& graph, const NamedValues& inputs) {
  const std::vector<bool> live = live_nodes(graph);
  std::vector<Array> arrays(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!live[id]) continue;
    const Node& node = graph[id];
    if (node.op == Op::input) {
      const std::string& name = graph.input_of(id).name;
      const auto given = inputs.find(name);
      if (given == inputs.end() || std::ssize(given->second) != node.shape.size()) {
        fail("the input {} needs {} values", name, node.shape.size());
      }
      arrays[id] = Array(node.shape);
      arrays[id].values = given->second;
      continue;
    }
    Operands operands;
    for (const NodeId operand : node.operands) operands.push_back(&arrays[operand]);
    arrays[id] = evaluate(node, operands);
  }
  NamedValues results;
  for (const NamedNode& output : graph.outputs()) results[output.name] = arrays[output.node].values;
  for (const NamedNode& update : graph.updates()) results[update.name] = arrays[update.node].values;
  return results;
}

}  // namespace headway
