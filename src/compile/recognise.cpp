#include "compile/recognise.h"

#include <map>
#include <set>

#include "graph/composites.h"
#include "graph/ops.h"
#include "graph/primitive.h"

namespace headway {
namespace {

using Matches = std::map<NodeId, Composite>;

// The nearest node of kind `op` among the element-wise ancestors of `x`.
Tensor find_ancestor(Tensor x, Op op, int depth) {
  if (x.op() == op) return x;
  if (depth == 0 || primitive(x.op()).kind != Kind::elementwise || x.op() == Op::mask) return {};
  for (size_t i = 0; i < x.node().operands.size(); ++i) {
    if (const Tensor found = find_ancestor(x.operand(i), op, depth - 1)) return found;
  }
  return {};
}

// The ways to read x as `a op b`, and lastly as itself with no second part.
std::vector<std::pair<Tensor, Tensor>> readings(Tensor x, Op op) {
  if (x.op() != op) return {{x, {}}};
  return {{x.operand(0), x.operand(1)}, {x.operand(1), x.operand(0)}, {x, {}}};
}

Dropout guess_dropout(Tensor weights) {
  const Tensor dropped = find_ancestor(weights, Op::less, 2);
  if (!dropped || dropped.operand(0).op() != Op::random) return {};
  const Tensor draw = dropped.operand(0);
  return {dropped.operand(1).constant().value_or(0), draw.operand(0), draw.node().attributes.index};
}

Composite attention_match(const AttentionOperands& a) {
  Composite match{Op::attention,
                  {a.queries, a.keys, a.values, a.first, a.last},
                  {.index = a.dropout.stream,
                   .number = a.scale,
                   .rate = a.dropout.rate,
                   .biased = static_cast<bool>(a.bias),
                   .relative = static_cast<bool>(a.distance_keys)}};
  if (a.bias) match.operands.push_back(a.bias);
  if (a.dropout.rate > 0) match.operands.push_back(a.dropout.key);
  if (a.distance_keys)
    match.operands.insert(match.operands.end(), {a.distance_queries, a.distance_keys});
  return match;
}

// Fills in the queries and keys, if `x` is their scores with or without a term for the distance.
bool guess_products(Tensor x, AttentionOperands& guess) {
  for (const auto& [raw, by_distance] : readings(x, Op::add)) {
    if (raw.op() != Op::scores || raw.shape() != x.shape()) continue;
    guess.queries = raw.operand(0);
    guess.keys = raw.operand(1);
    if (!by_distance) return true;
    if (by_distance.op() != Op::take || by_distance.operand(0).op() != Op::scores) continue;
    guess.distance_queries = by_distance.operand(0).operand(0);
    guess.distance_keys = by_distance.operand(0).operand(1);
    return guess.distance_queries.shape().dims == guess.queries.shape().dims &&
           guess.distance_keys.shape().dims == guess.keys.shape().dims;
  }
  return false;
}

void match_attention(Tensor mixed, Matches& matches) {
  const Tensor weights = mixed.operand(0);
  const Tensor masked = find_ancestor(weights, Op::mask, 4);
  if (!masked) return;
  for (const auto& [scaled, bias] : readings(masked.operand(0), Op::add)) {
    if (bias &&
        (bias.shape().width() != weights.shape().width() || bias.node().type != DType::float32))
      continue;
    for (const auto& [raw, scale] : readings(scaled, Op::multiply)) {
      if (raw.shape() != weights.shape() || (scale && !scale.constant())) continue;
      AttentionOperands guess{.values = mixed.operand(1),
                              .first = masked.operand(1),
                              .last = masked.operand(2),
                              .scale = scale ? scale.node().attributes.number : 1,
                              .bias = bias,
                              .dropout = guess_dropout(weights)};
      if (!guess_products(raw, guess) || attention(guess) != mixed) continue;
      // The term for the distance can also be read as a bias, which would be slower.
      if (guess.distance_keys || !matches.contains(mixed.id))
        matches.insert_or_assign(mixed.id, attention_match(guess));
    }
  }
}

// What replaces each row's target among `logits`, if anything does.
Tensor own_logit(Tensor logits, Tensor targets) {
  if (logits.op() != Op::select) return {};
  const Tensor own = logits.operand(1);
  const bool fits = own.shape() == targets.shape() && own.node().type == DType::float32;
  return fits && replace_target(logits.operand(2), targets, own) == logits ? own : Tensor{};
}

// `factors` holds every constant that multiplies a square, and 0: the candidates for the z-loss.
void match_head(Tensor picked, const std::set<double>& factors, Matches& matches) {
  const Tensor logits = picked.operand(0);
  const Tensor targets = picked.operand(1);
  if (targets.shape() != logits.shape().with(kChannel, 1)) return;
  const Tensor own = own_logit(logits, targets);
  for (const auto& [product, bias] : readings(own ? logits.operand(2) : logits, Op::add)) {
    if (product.op() != Op::linear || product.operand(1).shape()[1] != 1 ||
        product.shape() != logits.shape())
      continue;
    if (bias && (bias.shape() != Shape{}.with(kChannel, product.shape()) ||
                 bias.node().type != DType::float32)) {
      continue;
    }
    for (const double z_loss : factors) {
      Composite match{Op::head_loss,
                      {product.operand(0), product.operand(1), targets},
                      {.number = z_loss,
                       .transposed = product.node().attributes.transposed,
                       .biased = static_cast<bool>(bias),
                       .replaced = static_cast<bool>(own)}};
      if (bias) match.operands.push_back(bias);
      if (own) match.operands.push_back(own);
      // A definition that the graph did not have makes new nodes, which nothing uses.
      matches.emplace(cross_entropy(logits, targets, z_loss).id, match);
    }
  }
}

std::set<double> factors_of_squares(Graph& graph) {
  std::set<double> factors = {0};
  for (NodeId id = 0; id < graph.size(); ++id) {
    for (const auto& [square, factor] : readings(graph.tensor(id), Op::multiply)) {
      if (factor && factor.constant() && square.op() == Op::multiply &&
          square.operand(0) == square.operand(1)) {
        factors.insert(factor.node().attributes.number);
      }
    }
  }
  return factors;
}

}  // namespace

Graph recognise_composites(Graph graph, const std::function<bool(const Composite&)>& wanted) {
  const std::set<double> factors = factors_of_squares(graph);
  Matches matches;
  for (NodeId id = 0, end = graph.size(); id < end; ++id) {
    if (graph[id].op == Op::mix) match_attention(graph.tensor(id), matches);
    if (graph[id].op == Op::take) match_head(graph.tensor(id), factors, matches);
  }

  Graph tuned;
  rewrite(graph, tuned, [&](NodeId id, const Tensors& copies) {
    const auto found = matches.find(id);
    if (found == matches.end() || (wanted && !wanted(found->second))) return Tensor{};
    Tensors operands;
    for (const Tensor operand : found->second.operands) operands.push_back(copies[operand.id]);
    return tuned.add(found->second.op, operands, found->second.attributes);
  });
  return prune(tuned);
}

}  // namespace headway
