#include "graph/graph.h"

#include <algorithm>
#include <bit>
#include <map>

#include "base/fail.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "graph/primitive.h"
#include "graph/simplify.h"

namespace headway {
namespace {

uint64_t hash_shape(uint64_t hash, const Shape& shape) {
  for (int axis = 0; axis < kRank; ++axis) {
    hash = fold_in(
        hash, static_cast<uint64_t>(shape[axis]) * 8 + static_cast<uint8_t>(shape.roles[axis]));
  }
  return hash;
}

// Everything but the operands.
uint64_t hash_operation(const Node& node) {
  const Attributes& a = node.attributes;
  uint64_t hash = hash_shape(static_cast<uint64_t>(node.op), node.shape);
  for (const int64_t field : {int64_t{a.axis}, a.index, a.length, std::bit_cast<int64_t>(a.number),
                              std::bit_cast<int64_t>(a.rate), int64_t{a.transposed},
                              int64_t{a.biased}, int64_t{a.relative}, int64_t{a.replaced}}) {
    hash = fold_in(hash, field);
  }
  return hash;
}

// Of each node with all that lies behind it. `numbers` stands for the names of the inputs.
std::vector<uint64_t> hash_nodes(const Graph& graph, const std::vector<uint64_t>& numbers) {
  std::vector<uint64_t> hashes(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    std::vector<uint64_t> parts;
    for (const NodeId operand : node.operands) parts.push_back(hashes[operand]);
    if (primitive(node.op).commutative) std::ranges::sort(parts);
    hashes[id] = node.op == Op::input ? hash_shape(numbers[id], node.shape) : hash_operation(node);
    if (node.op == Op::input) {
      const Input& input = graph.input_of(id);
      parts = {std::bit_cast<uint64_t>(input.initial.mean),
               std::bit_cast<uint64_t>(input.initial.deviation),
               uint64_t{input.initial.truncated},
               std::bit_cast<uint64_t>(input.rate),
               hash64(input.kind == InputKind::data ? input.name : input.optimizer),
               uint64_t{input.sparse},
               uint64_t{input.decays}};
    }
    for (const uint64_t part : parts) hashes[id] = fold_in(hashes[id], part);
  }
  return hashes;
}

}  // namespace

std::optional<double> Tensor::constant() const {
  return op() == Op::constant ? std::optional(node().attributes.number) : std::nullopt;
}

Tensor Graph::add(Op op, const std::vector<Tensor>& operands, const Attributes& attributes) {
  const Primitive& rules = primitive(op);
  Node node{.op = op, .operands = {}, .attributes = attributes, .shape = {}, .origin = origin_};
  std::vector<Shape> shapes;
  for (const Tensor operand : operands) {
    node.operands.push_back(operand.id);
    shapes.push_back(operand.shape());
  }
  node.shape = rules.shape(shapes, attributes);
  node.type = rules.type;
  check_size(node.shape);
  if (const Tensor simpler = simplify(*this, node)) return simpler;
  if (rules.commutative) std::ranges::sort(node.operands);
  return intern(std::move(node));
}

Tensor Graph::intern(Node node) {
  uint64_t hash = hash_operation(node);
  for (const NodeId operand : node.operands) hash = fold_in(hash, operand);
  for (auto [at, end] = by_hash_.equal_range(hash); at != end; ++at) {
    const Node& other = nodes_[at->second];
    if (other.op == node.op && other.operands == node.operands &&
        other.attributes == node.attributes) {
      return tensor(at->second);
    }
  }
  by_hash_.emplace(hash, size());
  nodes_.push_back(std::move(node));
  return tensor(size() - 1);
}

Tensor Graph::input(const Input& input) {
  if (const auto known = by_name_.find(input.name); known != by_name_.end()) {
    return tensor(known->second);
  }
  check_size(input.shape);
  const Attributes attributes{.index = std::ssize(inputs_)};
  inputs_.push_back(input);
  by_name_[input.name] = size();
  return intern({Op::input, {}, attributes, input.shape, input.type, origin_});
}

void Graph::set_output(const std::string& name, Tensor value) {
  outputs_.push_back({name, value.id});
}

void Graph::set_update(Tensor target, Tensor value) {
  const Input& input = input_of(target.id);
  if (value.shape().dims != input.shape.dims || value.node().type != input.type) {
    fail("{} has the shape {} and cannot be updated with {}", input.name, to_string(input.shape),
         to_string(value.shape()));
  }
  updates_.push_back({input.name, value.id});
}

void Graph::set_origin(const std::string& place) {
  if (origins_[origin_] == place) return;
  origin_ = static_cast<int>(origins_.size());
  origins_.push_back(place);
}

NodeId Graph::output(const std::string& name) const {
  const auto found = std::ranges::find(outputs_, name, &NamedNode::name);
  if (found == outputs_.end()) fail("the graph has no output named {}", name);
  return found->node;
}

std::vector<bool> live_nodes(const Graph& graph) {
  std::vector<bool> live(graph.size());
  for (const NamedNode& output : graph.outputs()) live[output.node] = true;
  for (const NamedNode& update : graph.updates()) live[update.node] = true;
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    if (!live[id]) continue;
    for (const NodeId operand : graph[id].operands) live[operand] = true;
  }
  return live;
}

void rewrite(const Graph& source, Graph& target, const RewriteRule& rule) {
  const std::vector<bool> live = live_nodes(source);
  std::vector<Tensor> copies(source.size());
  for (NodeId id = 0; id < source.size(); ++id) {
    if (!live[id]) continue;
    const Node& node = source[id];
    target.set_origin(source.origin(id));
    if (rule) copies[id] = rule(id, copies);
    if (copies[id]) continue;
    std::vector<Tensor> operands;
    for (const NodeId operand : node.operands) operands.push_back(copies[operand]);
    copies[id] = node.op == Op::input ? target.input(source.input_of(id))
                                      : target.add(node.op, operands, node.attributes);
  }
  for (const NamedNode& output : source.outputs())
    target.set_output(output.name, copies[output.node]);
  for (const NamedNode& update : source.updates()) {
    const Input& input = *std::ranges::find(source.inputs(), update.name, &Input::name);
    target.set_update(target.input(input), copies[update.node]);
  }
}

Graph prune(const Graph& graph) {
  Graph pruned;
  rewrite(graph, pruned, nullptr);
  return pruned;
}

Graph keep_output(Graph graph, const std::string& name, bool with_updates) {
  const Tensor kept = graph.tensor(graph.output(name));
  graph.clear_outputs();
  if (!with_updates) graph.clear_updates();
  graph.set_output(name, kept);
  return prune(graph);
}

Tensor substitute(Tensor x, const std::function<Tensor(Tensor)>& replace) {
  Graph& graph = *x.graph;
  std::map<NodeId, Tensor> copies = {{x.id, {}}};
  // Operands come before their users, so this meets every node that it adds.
  for (auto at = copies.end(); at != copies.begin();) {
    --at;
    at->second = replace(graph.tensor(at->first));
    if (at->second) continue;
    for (const NodeId operand : graph[at->first].operands) copies.emplace(operand, Tensor{});
  }
  for (auto& [id, copy] : copies) {
    if (copy) continue;
    std::vector<Tensor> operands;
    for (const NodeId operand : graph[id].operands) operands.push_back(copies.at(operand));
    copy = operands.empty() ? graph.tensor(id)
                            : graph.add(graph[id].op, operands, graph[id].attributes);
  }
  return copies.at(x.id);
}

bool has_input(const Graph& graph, std::string_view name) {
  return std::ranges::count(graph.inputs(), name, &Input::name) > 0;
}

std::vector<Input> parameters_of(const Graph& graph) {
  std::vector<Input> parameters;
  std::ranges::copy_if(graph.inputs(), std::back_inserter(parameters),
                       [](const Input& input) { return input.kind == InputKind::parameter; });
  return parameters;
}

int64_t count_elements(const std::vector<Input>& inputs) {
  int64_t count = 0;
  for (const Input& input : inputs) count += input.shape.size();
  return count;
}

uint64_t structural_hash(const Graph& graph) {
  std::vector<NodeId> roots;
  for (const NamedNode& output : graph.outputs()) roots.push_back(output.node);
  for (const NamedNode& update : graph.updates()) roots.push_back(update.node);
  // Parameters that look alike are told apart by the order in which a walk from the outputs meets
  // them, which depends neither on names nor on the order of the program's lines.
  std::vector<uint64_t> met(graph.size());
  const std::vector<uint64_t> looks = hash_nodes(graph, met);
  uint64_t count = 0;
  for (std::vector<NodeId> waiting = roots; !waiting.empty();) {
    const NodeId id = waiting.back();
    waiting.pop_back();
    if (met[id] != 0) continue;
    met[id] = ++count;
    std::vector<NodeId> operands = graph[id].operands;
    if (primitive(graph[id].op).commutative)
      std::ranges::stable_sort(operands, {}, [&](NodeId x) { return looks[x]; });
    waiting.insert(waiting.end(), operands.begin(), operands.end());
  }
  const std::vector<uint64_t> hashes = hash_nodes(graph, met);
  uint64_t hash = 0;
  for (const NodeId root : roots) hash = fold_in(hash, hashes[root]);
  return hash;
}

double count_flops(const Graph& graph) {
  const std::vector<bool> live = live_nodes(graph);
  double flops = 0;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const auto cost = primitive(graph[id].op).flops;
    if (live[id] && cost != nullptr) flops += cost(graph, graph[id]);
  }
  return flops;
}

}  // namespace headway
