#include "compile/placement.h"

#include <algorithm>
#include <map>

#include "compile/arena.h"
#include "compile/fusion.h"

namespace headway {
namespace {

int64_t bytes_of(const Operand& operand) {
  return operand.shape.size() * bytes_per_element(operand.type);
}

// Whether the instruction may write its output number `output` over the memory `source`.
bool can_overwrite(const Instruction& instruction, int output, int source) {
  const std::vector<Operand>& inputs = instruction.inputs;
  const auto reads = std::ranges::count(inputs, source, &Operand::buffer);
  if (reads == 0) return true;
  if (!instruction.is_region()) {
    return instruction.op == Op::put && reads == 1 && inputs[0].buffer == source;
  }
  const std::vector<RegionOp>& ops = instruction.region.ops;
  const auto writer = std::ranges::find(ops, output, &RegionOp::output);
  const auto reads_source = [&](const RegionOp& op) {
    return op.input >= 0 && inputs[op.input].buffer == source;
  };
  if (writer->op == Op::sum_rows) return false;
  for (auto op = ops.begin(); op != ops.end(); ++op) {
    const bool element_for_element =
        op->op == Op::input &&
        inputs[op->input].shape.dims == instruction.outputs[output].shape.dims;
    if (reads_source(*op) && (!element_for_element || op > writer)) return false;
    for (const int arg : op->args) {
      if (op > writer && arg >= 0 && reads_source(ops[arg])) return false;
    }
  }
  return true;
}

Instruction copy_instruction(const Operand& from, int to) {
  return {.region = {from.shape,
                     {{.input = 0}, {.op = Op::broadcast, .args = {0, -1, -1}, .output = 0}}},
          .inputs = {from},
          .outputs = {{to, from.shape, from.type}}};
}

// Until the end of `run`, operands name "memories": the nodes that own one, then any added here.
class Placer {
 public:
  explicit Placer(Plan& plan) : plan_(plan), memories_(plan.graph.size()) {}

  void run() {
    for (NodeId id = 0; id < plan_.graph.size(); ++id) {
      if (plan_.graph[id].op != Op::input) continue;
      const Input& input = plan_.graph.input_of(id);
      memories_[id].buffer = add_buffer({.shape = input.shape, .type = input.type}, input.name);
      inputs_[input.name] = id;
    }
    note_uses();
    bind_results();
    note_uses();
    place_temporaries();
    for (Instruction& instruction : plan_.instructions) {
      for (auto* operands : {&instruction.inputs, &instruction.outputs}) {
        for (Operand& operand : *operands) {
          if (operand.buffer != kNoBuffer) operand.buffer = memories_[operand.buffer].buffer;
        }
      }
    }
  }

 private:
  struct Memory {
    int buffer = kNoBuffer;
    int writer = -1;  // an instruction, and which of its outputs
    int output = -1;
    int last_reader = -1;
    bool result = false;  // the value of an output or an update, so needed to the end
  };

  int add_buffer(const Operand& operand, const std::string& name = {}) {
    plan_.buffers.push_back({bytes_of(operand), name});
    return static_cast<int>(plan_.buffers.size()) - 1;
  }

  int add_memory(int buffer) {
    memories_.push_back({.buffer = buffer});
    return static_cast<int>(memories_.size()) - 1;
  }

  void note_uses() {
    for (int i = 0; i < std::ssize(plan_.instructions); ++i) {
      const Instruction& instruction = plan_.instructions[i];
      for (const Operand& input : instruction.inputs) memories_[input.buffer].last_reader = i;
      for (int k = 0; k < std::ssize(instruction.outputs); ++k) {
        if (instruction.outputs[k].buffer == kNoBuffer) continue;
        memories_[instruction.outputs[k].buffer].writer = i;
        memories_[instruction.outputs[k].buffer].output = k;
      }
    }
  }

  [[nodiscard]] Operand operand_of(NodeId id) const {
    return {storage_of(plan_.graph, id), plan_.graph[id].shape, plan_.graph[id].type};
  }

  [[nodiscard]] bool can_update_in_place(const Memory& value, NodeId target) const {
    const Memory& old = memories_[target];
    return !old.result && old.last_reader <= value.writer &&
           can_overwrite(plan_.instructions[value.writer], value.output, target);
  }

  // Has each output and update written straight to its buffer, or else copied there at the end.
  void bind_results() {
    const Graph& graph = plan_.graph;
    std::vector<std::pair<NamedNode, bool>> results;
    for (const NamedNode& update : graph.updates()) results.emplace_back(update, true);
    for (const NamedNode& output : graph.outputs()) results.emplace_back(output, false);
    for (const auto& [named, updates] : results)
      memories_[storage_of(graph, named.node)].result = true;

    std::vector<Instruction> last_copies;
    for (const auto& [named, updates] : results) {
      Operand value = operand_of(named.node);
      const int target =
          updates ? inputs_.at(named.name) : add_memory(add_buffer(value, named.name));
      Memory& memory = memories_[value.buffer];
      if (memory.buffer == kNoBuffer && can_update_in_place(memory, target)) {
        memory.buffer = memories_[target].buffer;
        continue;
      }
      if (memory.writer < 0) {  // an input, which one of the last copies may replace
        const int saved = add_memory(kNoBuffer);
        plan_.instructions.push_back(copy_instruction(value, saved));
        value.buffer = saved;
      }
      last_copies.push_back(copy_instruction(value, target));
    }
    plan_.instructions.insert(plan_.instructions.end(), last_copies.begin(), last_copies.end());
  }

  void place_temporaries() {
    ArenaPlanner arena(kBufferAlignment);
    for (int i = 0; i < std::ssize(plan_.instructions); ++i) {
      const Instruction& instruction = plan_.instructions[i];
      std::vector<int> dying;
      for (const Operand& input : instruction.inputs) {
        const Memory& memory = memories_[input.buffer];
        if (memory.last_reader == i && plan_.buffers[memory.buffer].name.empty() &&
            std::ranges::count(dying, input.buffer) == 0) {
          dying.push_back(input.buffer);
        }
      }
      for (int k = 0; k < std::ssize(instruction.outputs); ++k) {
        const Operand& output = instruction.outputs[k];
        if (output.buffer == kNoBuffer || memories_[output.buffer].buffer != kNoBuffer) continue;
        // Writing over an input that has just been read keeps the output in cache.
        const auto reused = std::ranges::find_if(dying, [&](int memory) {
          return plan_.buffers[memories_[memory].buffer].bytes == bytes_of(output) &&
                 can_overwrite(instruction, k, memory);
        });
        if (reused != dying.end()) {
          memories_[output.buffer].buffer = memories_[*reused].buffer;
          dying.erase(reused);
        } else {
          memories_[output.buffer].buffer = add_buffer(output);
          plan_.buffers.back().offset = arena.take(bytes_of(output));
        }
      }
      for (const int memory : dying) {
        const PlanBuffer& buffer = plan_.buffers[memories_[memory].buffer];
        arena.give_back(buffer.offset, buffer.bytes);
      }
    }
    plan_.arena_bytes = arena.peak();
  }

  Plan& plan_;
  std::vector<Memory> memories_;
  std::map<std::string, NodeId> inputs_;
};

}  // namespace

void place_buffers(Plan& plan) { Placer(plan).run(); }

}  // namespace headway
