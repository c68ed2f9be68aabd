#include "backend/cpu/vector_program.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace headway::cpu {
namespace {

using Space = Location::Space;

constexpr int64_t kTileFloats = 1024;
constexpr int64_t kLeastFetchedFloats = 1 << 17;  // smaller tensors are mostly in a cache already

bool needs_whole_rows(const Region& region) {
  return std::ranges::any_of(region.ops, [](const RegionOp& op) {
    return op.op == Op::row_sum || op.op == Op::row_max || (op.narrow && op.output >= 0);
  });
}

// Until `assign_registers`, a location in scratch holds the number of a virtual register.
class RegionCompiler {
 public:
  explicit RegionCompiler(const Instruction& instruction)
      : instruction_(instruction),
        ops_(instruction.region.ops),
        values_(ops_.size()),
        users_(ops_.size()),
        partners_(ops_.size(), -1) {
    const Shape& domain = program_.domain = instruction.region.domain;
    const bool cut_rows = domain.width() > kTileFloats && !needs_whole_rows(instruction.region);
    program_.tile_columns =
        cut_rows ? round_up(ceil_div(domain.width(), ceil_div(domain.width(), kTileFloats)),
                            kBlockFloats)
                 : domain.width();
    program_.tile_rows = std::clamp<int64_t>(kTileFloats / domain.width(), 1, domain.rows());
  }

  VectorProgram run() {
    for (int i = 0; i < std::ssize(ops_); ++i) {
      for (const int arg : ops_[i].args) {
        if (arg >= 0) users_[arg].push_back(i);
      }
    }
    find_folds();
    for (int i = 0; i < std::ssize(ops_); ++i) {
      if (partners_[i] < i) compile(i);
    }
    assign_registers();
    if (program_.domain.size() >= kLeastFetchedFloats) find_streams();
    return std::move(program_);
  }

 private:
  struct Register {
    int64_t floats = 0;
    bool pinned = false;  // set by the prologue, or summed into
    size_t last_use = 0;
    int64_t offset = -1;
  };

  Location new_register(bool narrow, bool pinned = false) {
    return reserve(program_.tile_rows * (narrow ? 1 : program_.tile_columns), narrow, pinned);
  }

  Location reserve(int64_t floats, bool narrow, bool pinned) {
    // The extra cache line keeps registers from all starting in one cache set.
    registers_.push_back({round_up(floats, kBlockFloats) + 16, pinned});
    return {Space::scratch, narrow, std::ssize(registers_) - 1};
  }

  // A step costs mostly its store. So an addition also computes a product or a sum that only it
  // uses, and a multiplication a product. Products that are added come first, as they are free.
  void find_folds() {
    for (const auto& [inner, outer] :
         {std::pair(Op::multiply, Op::add), {Op::multiply, Op::multiply}, {Op::add, Op::add}}) {
      for (int i = 0; i < std::ssize(ops_); ++i) {
        if (ops_[i].op != inner || ops_[i].output >= 0 || users_[i].size() != 1) continue;
        const int user = users_[i][0];
        const auto stores = [](const RegionOp& op) { return op.output >= 0; };
        // A store in between could replace one of the operands.
        if (ops_[user].op != outer || ops_[user].narrow != ops_[i].narrow || partners_[i] >= 0 ||
            partners_[user] >= 0 || std::any_of(ops_.begin() + i, ops_.begin() + user, stores))
          continue;
        partners_[i] = user;
        partners_[user] = i;
      }
    }
  }

  VectorStep reading(Step step, const RegionOp& op) const {
    VectorStep result{.step = step, .op = op.op, .input = op.input, .attributes = op.attributes};
    if (op.input >= 0) {
      result.tensor = instruction_.inputs[op.input];
      result.strides = result.tensor.shape.strides();
    }
    return result;
  }

  Location fill(const RegionOp& op) {
    VectorStep step = reading(Step::fill, op);
    step.out = reserve(kBlockFloats, false, true);
    step.out.space = Space::uniform;
    program_.prologue.push_back(step);
    return step.out;
  }

  Location load(const RegionOp& op) {
    const Operand& tensor = instruction_.inputs[op.input];
    if (tensor.shape.size() == 1) return fill(op);
    const bool floats = tensor.type == DType::float32;
    if (floats && tensor.shape.same_rows(program_.domain))
      return {Space::input, op.narrow, op.input};
    const bool vector = tensor.shape.rows() == 1;
    if (floats && vector && program_.tile_rows == 1) return {Space::vector, false, op.input};
    const bool invariant = vector && program_.tiles_per_row() == 1;
    VectorStep step = reading(Step::load, op);
    step.out = new_register(op.narrow, invariant);
    (invariant ? program_.prologue : program_.steps).push_back(step);
    return step.out;
  }

  // Value `i` as an operand of a flat loop over a narrow or a wide register.
  Location flat(int i, bool narrow) {
    const Location value = values_[i];
    if (narrow || !value.narrow) return value;
    Location& stretched = stretched_[i];
    if (stretched.space == Space::none) {
      stretched = new_register(false);
      program_.steps.push_back({.step = Step::stretch, .out = stretched, .args = {value}});
    }
    return stretched;
  }

  // The same for a step that indexes its operand by row, and so cannot take a uniform.
  Location dense(int i, bool narrow) {
    const Location value = flat(i, narrow);
    if (value.space != Space::uniform) return value;
    program_.steps.push_back({.op = Op::broadcast, .out = new_register(narrow), .args = {value}});
    return program_.steps.back().out;
  }

  VectorStep computation(const RegionOp& op, int folded) {
    const auto [a, b, c] = op.args;
    VectorStep step = reading(op.op == Op::window ? Step::load : Step::primitive, op);
    const bool one_column = program_.domain.width() == 1;
    if (op.op == Op::constant) {
      step = {.op = Op::broadcast, .args = {fill(op)}};
    } else if (op.op == Op::mask) {
      step.args = {dense(a, op.narrow), dense(b, !one_column), dense(c, !one_column)};
    } else if (op.op == Op::row_sum || op.op == Op::row_max || op.op == Op::sum_rows) {
      step.args = {dense(a, ops_[a].narrow)};
    } else if (folded >= 0) {
      const RegionOp& inner = ops_[folded];
      step.step = inner.op == op.op ? Step::twice : Step::multiply_add;
      step.args = {flat(inner.args[0], op.narrow), flat(inner.args[1], op.narrow),
                   flat(folded == a ? b : a, op.narrow)};
    } else {
      for (size_t k = 0; k < op.args.size() && op.args[k] >= 0; ++k)
        step.args[k] = flat(op.args[k], op.narrow);
    }
    return step;
  }

  void compile(int i) {
    const RegionOp& op = ops_[i];
    if (op.op == Op::input || (op.op == Op::constant && op.output < 0)) {
      values_[i] = op.op == Op::input ? load(op) : fill(op);
      return;
    }
    if (op.op == Op::broadcast && op.output < 0 && !op.narrow && values_[op.args[0]].narrow) {
      values_[i] = flat(op.args[0], false);
      return;
    }
    VectorStep step = computation(op, partners_[i]);
    const Location stored{Space::output, op.narrow, op.output};
    const bool stores_index =
        op.output >= 0 && instruction_.outputs[op.output].type == DType::int32;
    if (op.op == Op::sum_rows) {
      step.tensor = instruction_.outputs[op.output];
      step.strides = step.tensor.shape.strides();
      step.out = reserve(step.tensor.shape.size(), op.narrow, true);
      program_.sums.push_back({op.output, step.out.index, step.tensor.shape.size()});
    } else {
      step.out = op.output >= 0 && !stores_index ? stored : new_register(op.narrow);
    }
    program_.steps.push_back(step);
    if (stores_index)
      program_.steps.push_back({.step = Step::store_index, .out = stored, .args = {step.out}});
    // A constant is stored only for another instruction. Here it may be needed with other rows.
    values_[i] = op.op == Op::constant ? step.args[0] : step.out;
  }

  void find_streams() {
    std::set<int> buffers;
    for (const VectorStep& step : program_.steps) {
      for (const Location& at : {step.args[0], step.args[1], step.args[2], step.out}) {
        if (at.narrow || (at.space != Space::input && at.space != Space::output)) continue;
        const auto& operands =
            at.space == Space::input ? instruction_.inputs : instruction_.outputs;
        if (buffers.insert(operands[at.index].buffer).second) program_.streams.push_back(at);
      }
    }
  }

  static bool in_scratch(const Location& at) {
    return at.space == Space::scratch || at.space == Space::uniform;
  }

  // A register is reused as soon as its last reader has run, the most recently freed first.
  void assign_registers() {
    for (size_t i = 0; i < program_.steps.size(); ++i) {
      for (const Location& arg : program_.steps[i].args) {
        if (in_scratch(arg)) registers_[arg.index].last_use = i;
      }
    }
    std::map<int64_t, std::vector<int64_t>> free;  // offsets, by size
    const auto place = [&](Location& out) {
      if (!in_scratch(out)) return;
      Register& own = registers_[out.index];
      std::vector<int64_t>& spare = free[own.floats];
      if (own.pinned || spare.empty()) {
        own.offset = std::exchange(program_.scratch_floats, program_.scratch_floats + own.floats);
      } else {
        own.offset = spare.back();
        spare.pop_back();
      }
      out.index = own.offset;
    };
    const auto resolve_args = [&](VectorStep& step, size_t i) {
      for (Location& arg : step.args) {
        if (!in_scratch(arg)) continue;
        Register& own = registers_[arg.index];
        if (own.last_use == i && !std::exchange(own.pinned, true))
          free[own.floats].push_back(own.offset);
        arg.index = own.offset;
      }
    };
    for (VectorStep& step : program_.prologue) place(step.out);
    for (size_t i = 0; i < program_.steps.size(); ++i) {
      VectorStep& step = program_.steps[i];
      // Only a step that reads each element just before it writes it may replace its operand.
      const bool in_place = step.step != Step::stretch && step.op != Op::row_sum &&
                            step.op != Op::row_max && step.op != Op::mask;
      if (!in_place) place(step.out);
      resolve_args(step, i);
      if (in_place) place(step.out);
    }
    for (PartialSum& sum : program_.sums) sum.offset = registers_[sum.offset].offset;
  }

  const Instruction& instruction_;
  const std::vector<RegionOp>& ops_;
  VectorProgram program_;
  std::vector<Location> values_;
  std::vector<std::vector<int>> users_;
  std::vector<int> partners_;  // the other operation in the same step, or -1
  std::map<int, Location> stretched_;
  std::vector<Register> registers_;
};

}  // namespace

VectorProgram compile_region(const Instruction& instruction) {
  return RegionCompiler(instruction).run();
}

}  // namespace headway::cpu
