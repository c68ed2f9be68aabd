#include "selftest/cases.h"

#include <cmath>

#include "graph/primitive.h"

namespace headway::selftest {
namespace {

Tensor keys_of(Example& e, const Size& s, int64_t width) {
  return e.weights(activations(s.b, s.t + 2, s.h, width, Role::source_time));
}

Tensor scores_of(Example& e, const Size& s) {
  return e.weights(s.full().with(kChannel, s.t + 2, Role::key_time));
}

Tensor attention_with(Example& e, const Size& s, const Shape& bias, double rate,
                      bool relative = false) {
  return attention(
      {e.weights(s.full()),
       keys_of(e, s, s.c),
       keys_of(e, s, s.c + (s.c % 8 == 0 ? 8 : 1)),
       e.position(s.t) - 20,
       e.position(s.t) + 1,
       1 / std::sqrt(s.c),
       bias == Shape{} ? Tensor{} : e.weights(bias),
       {rate, e.noise_key(), 4},
       relative ? e.weights(s.full()) : Tensor{},
       relative ? e.weights(matrix(s.h, s.c).with(kTime, s.t + 2, Role::source_time)) : Tensor{}});
}

Tensor head_with(Example& e, const Size& s, bool tied, double z_loss) {
  const int64_t classes = 2 * s.c + 1;
  Tensor logits = linear(e.weights(s.full()),
                         e.weights(tied ? matrix(classes, s.c) : matrix(s.c, classes)), tied);
  if (!tied) logits = logits + e.weights(matrix(1, classes));
  return cross_entropy(logits, e.random_indices(s.per_row(), -1, classes - 1), z_loss);
}

// Distinct rows in a shuffled order, and one that is out of range.
Tensor distinct_rows(Example& e, const Size& s) {
  std::vector<double> rows(s.per_row().size());
  for (size_t i = 0; i < rows.size(); ++i) rows[i] = static_cast<double>(rows.size() - i);
  rows.back() = -1;
  return e.indices(s.per_row(), rows);
}

std::map<std::string, Build> elementwise_cases() {
  std::map<std::string, Build> all;
  for (const Primitive& entry : elementwise_primitives()) {
    if (entry.op == Op::detach) continue;  // its gradient is not its derivative, by design
    all[std::string(entry.name)] = [entry](Example& e, const Size& s) {
      const bool positive = entry.op == Op::log || entry.op == Op::sqrt;
      // Each further operand broadcasts in another way.
      Tensors operands = {e.weights(s.full(), positive ? 0.5 : -2, 2),
                          e.weights(matrix(1, s.c), 0.5, 2), e.weights(s.per_row())};
      operands.resize(entry.arity);
      if (entry.op == Op::select) operands[0] = less(operands[0], 0);
      if (entry.op == Op::broadcast) return broadcast(e.weights(s.full().with(kTime, 1)), s.full());
      return e.graph.add(entry.op, operands) * e.weights(s.full());
    };
  }
  return all;
}

}  // namespace

const std::map<std::string, Case>& cases() {
  using E = Example&;
  using S = const Size&;
  static const auto table = [] {
    // clang-format off
    const std::map<std::string, std::map<std::string, Build>> families = {
      {"element-wise", elementwise_cases()},
      {"regions", {
        {"random", [](E e, S s) { return dropout(e.weights(s.full()), {0.3, e.noise_key(), 2}); }},
        {"mask", [](E e, S s) {
           return mask(scores_of(e, s), e.random_indices(s.per_row().with(kTime, 1).with(kHead, 1), 0, 1), e.position(s.t), 0.5);
         }},
        {"reshape", [](E e, S s) { return merge_heads(e.weights(s.full()) * 2) * e.weights(matrix(1, s.h * s.c)); }},
        {"shift", [](E e, S s) { return shift(e.weights(s.full()) * e.weights(matrix(1, s.c)), 2); }},
        {"slice", [](E e, S s) { return window(e.weights(s.full()), kChannel, s.c / 2, s.c); }},
        {"concatenate_time", [](E e, S s) { return concatenate(e.weights(s.full()), e.weights(s.full()), kTime); }},
        {"concatenate_heads", [](E e, S s) { return concatenate(e.weights(s.full()), e.weights(s.full()), kHead); }},
        {"concatenate_channels", [](E e, S s) { return concatenate(e.weights(s.per_row()), e.weights(s.full()), kChannel); }},
      }},
      {"reductions", {
        {"row_sum", [](E e, S s) { return row_sum(e.weights(s.full())); }},
        {"row_max", [](E e, S s) { return row_max(e.weights(s.full())); }},
        {"sum_over_batch", [](E e, S s) { return sum_to(e.weights(s.full()), s.full().with(kBatch, 1)); }},
        {"sum_over_time", [](E e, S s) { return sum_to(e.weights(s.full()), s.full().with(kTime, 1)); }},
        {"sum_over_heads", [](E e, S s) { return sum_to(e.weights(s.full()), s.full().with(kHead, 1)); }},
        {"sum_all", [](E e, S s) { return sum_all(e.weights(s.full(), 0, 1)); }},
        {"softmax", [](E e, S s) { return softmax(e.weights(s.full(), -4, 4)); }},
        {"argmax", [](E e, S s) { return argmax(e.weights(s.full())) * e.weights(s.per_row()); }},
      }},
      {"products", {
        {"linear", [](E e, S s) { return linear(e.weights(s.full()), e.weights(matrix(s.c, s.t))); }},
        {"linear_with_bias", [](E e, S s) {
           return linear(linear(e.weights(s.full()), e.weights(matrix(s.c, s.t))) + e.weights(matrix(1, s.t), -4, 4), e.weights(matrix(s.t, 8)));
         }},
        {"linear_transposed", [](E e, S s) { return linear(e.weights(s.full()), e.weights(matrix(s.t, s.c)), true); }},
        {"linear_per_head", [](E e, S s) { return linear(e.weights(s.full()), e.weights(matrix(s.c, s.t, s.h))); }},
        {"outer", [](E e, S s) { return outer(e.weights(s.full()), e.weights(activations(s.b, s.t, s.h, 5)), s.h); }},
        {"scores", [](E e, S s) { return scores(e.weights(s.full()), keys_of(e, s, s.c)); }},
        {"scores_with_shared_keys", [](E e, S s) { return scores(e.weights(s.full()), keys_of(e, {s.b, s.t, 1, 0}, s.c)); }},
        {"mix", [](E e, S s) { return mix(scores_of(e, s), keys_of(e, s, s.c)); }},
        {"spread", [](E e, S s) { return spread(scores_of(e, s), e.weights(s.full()), Role::source_time); }},
      }},
      {"indexing", {
        {"gather", [](E e, S s) { return gather(e.weights(matrix(7, s.c)), e.random_indices(s.per_row(), -1, 7)); }},
        {"scatter", [](E e, S s) { return scatter(e.weights(s.full()), e.random_indices(s.per_row(), -1, 7), matrix(7, s.c)); }},
        {"put", [](E e, S s) { return put(e.weights(matrix(s.full().rows() + 2, s.c)), e.weights(s.full()), distinct_rows(e, s)); }},
        {"take", [](E e, S s) { return take(e.weights(matrix(s.h, 5)), e.random_indices(s.full().with(kHead, 1), -1, 5)); }},
        {"untake", [](E e, S s) { return untake(e.weights(s.full()), e.random_indices(s.full(), -1, 5), matrix(s.h, 5)); }},
        {"untake_from_far_apart", [](E e, S s) { return untake(e.weights(s.per_row()), e.random_indices(s.per_row(), -1, 40), matrix(1, 40)); }},
        {"join", [](E e, S s) { return join(keys_of(e, s, s.c), e.weights(s.full())); }},
        {"scan", [](E e, S s) { return scan(e.weights(s.full()), e.weights(s.full())); }},
        {"scan_backwards", [](E e, S s) { return scan(e.weights(s.per_row()), e.weights(s.full()), true); }},
      }},
      {"choices", {
        {"route", [](E e, S s) { return route(e.random_indices(s.per_row(), -1, 3), 3, 2) * e.weights(s.full()); }},
        {"nearest", [](E e, S s) { return nearest(e.weights(s.full()), e.weights(matrix(37, s.c, s.h))) * e.weights(s.per_row()); }},
        {"hash_pairs", [](E e, S s) {
           return hash_pairs(e.random_indices(s.per_row(), -1, 9), e.random_indices(s.per_row(), 0, 8), 9, 20, s.h) / 20 * e.weights(s.full());
         }},
        {"first_alike", [](E e, S s) { return first_alike(e.random_indices(s.per_row(), -1, s.t)) * e.weights(s.per_row()); }},
      }},
      {"experts", {
        {"expert_linear", [](E e, S s) { return expert_linear(e.weights(s.full()), e.weights(matrix(s.c, s.t, 5)), e.random_indices(s.per_row(), -1, 3)); }},
        {"expert_outer", [](E e, S s) {
           return expert_outer(e.weights(s.full()), e.weights(activations(s.b, s.t, s.h, 5)), e.random_indices(s.per_row(), -1, 3), 5);
         }},
      }},
      {"attention", {
        {"relative_attention", [](E e, S s) { return attention_with(e, s, {}, 0, true); }},
        {"relative_attention_with_bias_and_dropout", [](E e, S s) { return attention_with(e, s, matrix(1, s.t + 2), 0.25, true); }},
        {"causal_attention", [](E e, S s) {
           return attention({e.weights(s.full()), e.weights(s.full()), e.weights(s.full()), e.graph.constant(0), e.position(s.t), 1 / std::sqrt(s.c)});
         }},
        {"attention", [](E e, S s) { return attention_with(e, s, {}, 0); }},
        {"attention_with_dropout", [](E e, S s) { return attention_with(e, s, matrix(1, s.t + 2), 0.25); }},
        {"attention_with_shared_bias", [](E e, S s) { return attention_with(e, s, activations(1, s.t, s.h, s.t + 2).with(kBatch, 1), 0); }},
        {"attention_with_full_bias", [](E e, S s) { return attention_with(e, s, activations(s.b, s.t, s.h, s.t + 2), 0); }},
      }},
      {"head", {
        {"tied_head", [](E e, S s) { return head_with(e, s, true, 0); }},
        {"biased_head_with_z_loss", [](E e, S s) { return head_with(e, s, false, 0.01); }},
      }},
    };
    // clang-format on
    std::map<std::string, Case> all;
    for (const auto& [family, members] : families) {
      for (const auto& [name, build] : members) all[name] = {family, build};
    }
    return all;
  }();
  return table;
}

}  // namespace headway::selftest
