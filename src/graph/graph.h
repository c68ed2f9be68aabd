// A computation as a list of primitives in dependency order. It is a pure function from inputs
// (data, parameters, state) to outputs and to the next value of parameters and state.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/storage.h"
#include "graph/shape.h"

namespace headway {

// Each is defined, with the attributes it reads, in graph/primitives/.
enum class Op : uint8_t {
  // sources.cpp
  input,
  constant,
  iota,
  random,
  // elementwise.cpp
  add,
  subtract,
  multiply,
  divide,
  maximum,
  minimum,
  less,
  equal,
  select,
  negate,
  abs,
  sign,
  floor,
  sqrt,
  exp,
  log,
  sin,
  cos,
  tanh,
  erf,
  sigmoid,
  detach,
  to_index,
  broadcast,
  // rows.cpp
  mask,
  row_sum,
  row_max,
  sum_rows,
  // layout.cpp
  reshape,
  window,
  // products.cpp
  linear,
  outer,
  scores,
  mix,
  spread,
  // indexing.cpp
  gather,
  scatter,
  put,
  take,
  untake,
  // sequences.cpp
  join,
  scan,
  // choices.cpp
  nearest,
  hash_pairs,
  first_alike,
  route,
  expert_linear,
  expert_outer,
  // exchanges.cpp
  exchange,
  exchange_wait,
  // tuned.cpp
  attention,
  attention_gradient,
  head_loss,
  head_gradient,
  result,
  count,
};

using NodeId = int32_t;
constexpr NodeId kNoNode = -1;

struct Attributes {
  int axis = 0;
  int64_t index = 0;
  int64_t length = 0;
  double number = 0;
  double rate = 0;
  bool transposed = false;
  bool biased = false;
  bool relative = false;
  bool replaced = false;
  Shape shape{};

  bool operator==(const Attributes&) const = default;
};

struct Node {
  Op op = Op::input;
  std::vector<NodeId> operands;
  Attributes attributes;
  Shape shape;
  DType type = DType::float32;
  int origin = 0;  // see Graph::origin
};

enum class InputKind : uint8_t {
  data,       // written before each run
  parameter,  // learned
  state,      // starts at zero and lasts between runs; no gradient reaches it
};

// A parameter starts as mean + deviation * normal noise.
struct Initial {
  double mean = 0;
  double deviation = 0;
  bool truncated = false;  // noise beyond 2 deviations is drawn again
};

struct Input {
  std::string name{};
  InputKind kind = InputKind::data;
  Shape shape{};
  DType type = DType::float32;
  int rank = kRank;  // how many axes, from the right, the parameter was declared with
  Initial initial{};
  double rate = 1;          // a parameter's factor on the learning rate; 0 if no gradient moves it
  std::string optimizer{};  // empty for the run's own
  bool sparse = false;      // a step touches only the rows that it looked up
  bool decays = true;       // weight decay applies, if it has more than one axis
  Storage storage = Storage::f32;  // that it is to be saved in
  Order order = Order::plain;      // likewise
  bool grows = false;              // a state that is filled from its start, and seldom to its end
};

struct NamedNode {
  std::string name;
  NodeId node = kNoNode;
};

class Graph;

// A handle to a node, valid while its graph stays where it is.
struct Tensor {
  Graph* graph = nullptr;
  NodeId id = kNoNode;

  explicit operator bool() const { return graph != nullptr; }
  [[nodiscard]] const Node& node() const;
  [[nodiscard]] const Shape& shape() const { return node().shape; }
  [[nodiscard]] Op op() const { return node().op; }
  [[nodiscard]] Tensor operand(size_t i) const { return {graph, node().operands[i]}; }
  [[nodiscard]] std::optional<double> constant() const;

  bool operator==(const Tensor&) const = default;
};

class Graph {
 public:
  // Checks shapes, simplifies, and returns the existing node if there is an equal one.
  Tensor add(Op op, const std::vector<Tensor>& operands, const Attributes& attributes = {});
  Tensor constant(double value) { return add(Op::constant, {}, {.number = value}); }
  // The same name gives the same node.
  Tensor input(const Input& input);

  void set_output(const std::string& name, Tensor value);
  // After the run, the parameter or state `target` holds `value`.
  void set_update(Tensor target, Tensor value);
  void clear_outputs() { outputs_.clear(); }
  void clear_updates() { updates_.clear(); }

  // Nodes added from now on are blamed on `place`, a "file:line:column".
  void set_origin(const std::string& place);
  [[nodiscard]] const std::string& origin(NodeId id) const { return origins_[nodes_[id].origin]; }

  [[nodiscard]] NodeId size() const { return static_cast<NodeId>(nodes_.size()); }
  const Node& operator[](NodeId id) const { return nodes_[id]; }
  Tensor tensor(NodeId id) { return {this, id}; }
  [[nodiscard]] NodeId output(const std::string& name) const;
  [[nodiscard]] const std::vector<Input>& inputs() const { return inputs_; }
  [[nodiscard]] const Input& input_of(NodeId id) const {
    return inputs_[nodes_[id].attributes.index];
  }
  [[nodiscard]] const std::vector<NamedNode>& outputs() const { return outputs_; }
  [[nodiscard]] const std::vector<NamedNode>& updates() const { return updates_; }

 private:
  Tensor intern(Node node);

  std::deque<Node> nodes_;  // a deque, so that references outlive additions
  std::vector<Input> inputs_;
  std::vector<NamedNode> outputs_;
  std::vector<NamedNode> updates_;
  std::vector<std::string> origins_{"the graph"};
  int origin_ = 0;
  std::unordered_multimap<uint64_t, NodeId> by_hash_;
  std::unordered_map<std::string, NodeId> by_name_;
};

inline const Node& Tensor::node() const { return (*graph)[id]; }

// Which nodes an output or an update depends on.
std::vector<bool> live_nodes(const Graph& graph);

// Gives the replacement of node `id`, or nothing to copy it. `copies` holds the earlier nodes.
using RewriteRule = std::function<Tensor(NodeId id, const std::vector<Tensor>& copies)>;

// Rebuilds the live part of `source` in `target`, outputs and updates included.
void rewrite(const Graph& source, Graph& target, const RewriteRule& rule);
Graph prune(const Graph& graph);

// The live part of `graph` that gives the output `name`, with its updates or without them.
Graph keep_output(Graph graph, const std::string& name, bool with_updates);

// `x` built again in its own graph, with the nodes that `replace` gives another tensor for swapped.
// What lies behind those is not visited.
Tensor substitute(Tensor x, const std::function<Tensor(Tensor)>& replace);

bool has_input(const Graph& graph, std::string_view name);

std::vector<Input> parameters_of(const Graph& graph);
int64_t count_elements(const std::vector<Input>& inputs);

// Equal for graphs that compute the same thing in the same way, whatever their names.
uint64_t structural_hash(const Graph& graph);

// Floating-point operations in the matrix products of one run.
double count_flops(const Graph& graph);

}  // namespace headway
