#include "compile/fusion.h"

#include <algorithm>
#include <map>
#include <set>

#include "graph/primitive.h"

namespace headway {
namespace {

constexpr int kLongestChain = 24;
constexpr size_t kMostAnchorsInRegion = 96;

// A kernel, or the anchors of a region.
struct Group {
  std::vector<NodeId> nodes;
  bool region = false;
  Shape domain{};
};

struct NodeState {
  bool stored = false;
  bool anchor = false;
  NodeId base = kNoNode;  // the full-size tensor that a chain hangs from
  int chain_length = 0;
  int group = -1;    // where an anchor or a kernel is computed
  int touched = -1;  // the latest region that has this value at hand
};

class Fuser {
 public:
  explicit Fuser(const Graph& graph) : graph_(graph), nodes_(graph.size()) {}

  std::vector<Instruction> run() {
    mark_stored();
    for (NodeId id = 0; id < graph_.size(); ++id) assign(id);
    std::vector<Instruction> instructions;
    for (size_t i = 0; i < groups_.size(); ++i) {
      instructions.push_back(groups_[i].region ? emit_region(static_cast<int>(i))
                                               : emit_kernel(groups_[i]));
    }
    return instructions;
  }

 private:
  // A value that an anchor starts from. `from_memory`: a register of the same region will not do.
  struct Leaf {
    NodeId id;
    bool from_memory;
  };

  [[nodiscard]] Kind kind(NodeId id) const { return primitive(graph_[id].op).kind; }

  [[nodiscard]] bool is_chain(NodeId id) const {
    const bool fusible = kind(id) == Kind::elementwise || kind(id) == Kind::offset_read;
    return fusible && (!nodes_[id].anchor || graph_[id].op == Op::constant);
  }

  [[nodiscard]] const Shape& domain_of(NodeId id) const {
    const bool reduces = kind(id) == Kind::row_reduce || kind(id) == Kind::accumulate;
    return graph_[reduces ? graph_[id].operands[0] : id].shape;
  }

  [[nodiscard]] bool reads_from_memory(NodeId user, NodeId operand) const {
    if (kind(user) == Kind::kernel || kind(user) == Kind::view || kind(user) == Kind::offset_read) {
      return true;
    }
    if (graph_[operand].op == Op::constant) return false;
    return kind(operand) == Kind::accumulate || kind(operand) == Kind::view ||
           !graph_[operand].shape.same_rows(domain_of(user));
  }

  void mark_stored() {
    for (NodeId id = 0; id < graph_.size(); ++id) {
      for (const NodeId operand : graph_[id].operands) {
        if (reads_from_memory(id, operand)) nodes_[operand].stored = true;
      }
    }
    for (const NamedNode& output : graph_.outputs()) nodes_[output.node].stored = true;
    for (const NamedNode& update : graph_.updates()) nodes_[update.node].stored = true;
  }

  void assign(NodeId id) {
    NodeState& state = nodes_[id];
    switch (kind(id)) {
      case Kind::input: break;
      case Kind::view: state.group = nodes_[graph_[id].operands[0]].group; break;
      case Kind::result:
        state.group = nodes_[graph_[id].operands[0]].group;
        groups_[state.group].nodes.push_back(id);
        break;
      case Kind::kernel:
        state.group = static_cast<int>(groups_.size());
        groups_.push_back({.nodes = {id}});
        break;
      default:
        state.anchor = state.stored || !extend_chain(id);
        if (state.anchor) place_anchor(id);
    }
  }

  // False if `id` has to be an anchor.
  bool extend_chain(NodeId id) {
    const Node& node = graph_[id];
    NodeState& state = nodes_[id];
    if (kind(id) == Kind::offset_read) {
      state.base = node.op == Op::window ? node.operands[0] : kNoNode;
      return true;
    }
    if (kind(id) != Kind::elementwise) return false;
    for (const NodeId operand : node.operands) {
      if (graph_[operand].shape.dims != node.shape.dims) continue;
      const NodeId base = is_chain(operand) ? nodes_[operand].base : operand;
      if (base != kNoNode && state.base != kNoNode && base != state.base) return false;
      if (base != kNoNode) state.base = base;
      if (is_chain(operand)) {
        state.chain_length = std::max(state.chain_length, nodes_[operand].chain_length + 1);
      }
    }
    return state.chain_length <= kLongestChain;
  }

  void collect_leaves(NodeId id, std::set<NodeId>& seen, std::vector<Leaf>& leaves) const {
    for (const NodeId operand : graph_[id].operands) {
      const bool from_memory = reads_from_memory(id, operand);
      if (from_memory || !is_chain(operand)) {
        leaves.push_back({operand, from_memory});
      } else if (seen.insert(operand).second) {
        collect_leaves(operand, seen, leaves);
      }
    }
  }

  static bool fits(const Group& group, const Shape& domain) {
    const int64_t width = group.domain.width();
    return group.region && group.nodes.size() < kMostAnchorsInRegion &&
           group.domain.same_rows(domain) &&
           (width == domain.width() || width == 1 || domain.width() == 1);
  }

  // Joins the latest region that already has one of the anchor's leaves and comes after them all.
  void place_anchor(NodeId id) {
    const Shape& domain = domain_of(id);
    std::set<NodeId> seen;
    std::vector<Leaf> leaves;
    collect_leaves(id, seen, leaves);
    int earliest = 0;
    for (const Leaf& leaf : leaves) {
      earliest = std::max(earliest, nodes_[leaf.id].group + (leaf.from_memory ? 1 : 0));
    }
    int chosen = -1;
    for (const Leaf& leaf : leaves) {
      const int candidate = nodes_[leaf.id].touched;
      if (candidate >= std::max(earliest, chosen) && fits(groups_[candidate], domain)) {
        chosen = candidate;
      }
    }
    if (chosen < 0) {
      chosen = static_cast<int>(groups_.size());
      groups_.push_back({.nodes = {}, .region = true, .domain = domain});
    }
    if (domain.width() > 1) groups_[chosen].domain = domain;
    groups_[chosen].nodes.push_back(id);
    nodes_[id].group = nodes_[id].touched = chosen;
    for (const Leaf& leaf : leaves) {
      NodeState& state = nodes_[leaf.id];
      if (state.group != chosen) state.stored = true;
      if (graph_[leaf.id].shape.same_rows(domain)) state.touched = std::max(state.touched, chosen);
    }
  }

  [[nodiscard]] Operand operand_of(NodeId id) const {
    return {storage_of(graph_, id), graph_[id].shape, graph_[id].type};
  }

  [[nodiscard]] Instruction emit_kernel(const Group& group) const {
    const NodeId id = group.nodes.front();
    Instruction instruction{.op = graph_[id].op, .attributes = graph_[id].attributes, .node = id};
    if (const auto flops = primitive(instruction.op).flops)
      instruction.flops = flops(graph_, graph_[id]);
    for (const NodeId operand : graph_[id].operands)
      instruction.inputs.push_back(operand_of(operand));
    // A gradient kernel has no value but its results.
    if (group.nodes.size() == 1 || instruction.op == Op::attention)
      instruction.outputs.push_back(operand_of(id));
    for (const NodeId part : std::span(group.nodes).subspan(1)) {
      const auto index = static_cast<size_t>(graph_[part].attributes.index);
      instruction.outputs.resize(std::max(instruction.outputs.size(), index + 1));
      instruction.outputs[index] = operand_of(part);
    }
    return instruction;
  }

  // A region under construction.
  struct Emitter {
    int group;
    Instruction instruction{};
    std::map<NodeId, int> values{};
    std::map<NodeId, int> inputs{};
  };

  int input_index(Emitter& out, NodeId id) const {
    std::vector<Operand>& inputs = out.instruction.inputs;
    const auto [at, added] = out.inputs.emplace(id, static_cast<int>(inputs.size()));
    if (added) inputs.push_back(operand_of(id));
    return at->second;
  }

  // The index of the operation that gives `id` in this region, emitting it if need be.
  int emit_value(Emitter& out, NodeId id) const {
    if (const auto known = out.values.find(id); known != out.values.end()) return known->second;
    const Node& node = graph_[id];
    Region& region = out.instruction.region;
    const bool own = nodes_[id].anchor && nodes_[id].group == out.group;
    RegionOp op{.narrow = node.shape.width() < region.domain.width()};
    if (own || is_chain(id)) {
      op.op = node.op;
      op.attributes = node.attributes;
      for (size_t i = 0; i < node.operands.size(); ++i) {
        if (kind(id) == Kind::offset_read) {
          op.input = input_index(out, node.operands[i]);
        } else {
          op.args[i] = emit_value(out, node.operands[i]);
        }
      }
    } else {
      op.input = input_index(out, id);
    }
    if (own && nodes_[id].stored) {
      op.output = static_cast<int>(out.instruction.outputs.size());
      out.instruction.outputs.push_back(operand_of(id));
    }
    region.ops.push_back(op);
    return out.values[id] = static_cast<int>(region.ops.size()) - 1;
  }

  [[nodiscard]] Instruction emit_region(int group) const {
    Emitter out{.group = group};
    out.instruction.region.domain = groups_[group].domain;
    for (const NodeId anchor : groups_[group].nodes) emit_value(out, anchor);
    return std::move(out.instruction);
  }

  const Graph& graph_;
  std::vector<NodeState> nodes_;
  std::vector<Group> groups_;
};

}  // namespace

NodeId storage_of(const Graph& graph, NodeId id) {
  while (primitive(graph[id].op).kind == Kind::view) id = graph[id].operands[0];
  return id;
}

std::vector<Instruction> fuse(const Graph& graph) { return Fuser(graph).run(); }

}  // namespace headway
