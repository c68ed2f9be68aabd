#include "backend/cuda/steps/region_source.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/fail.h"
#include "base/numbers.h"
#include "graph/ops.h"
#include "graph/primitive.h"

namespace headway::cuda {
namespace {

constexpr int64_t kMostToALane = 16;  // columns, in registers
constexpr int64_t kMostLanes = 512;

bool reduces_row(const RegionOp& op) { return op.op == Op::row_sum || op.op == Op::row_max; }

bool is_overwritten(const RegionViews& views, int input) {
  return std::ranges::any_of(views.outputs, [&](const std::vector<View>& output) {
    return std::ranges::count(output, views.inputs[input]) > 0;
  });
}

// Then every lane must have read it before the first replaces it.
bool overwrites_narrow(const Region& region, const RegionViews& views) {
  return std::ranges::any_of(region.ops, [&](const RegionOp& op) {
    return op.narrow && op.input >= 0 && is_overwritten(views, op.input);
  });
}

// Among the tensors of the region's full size.
bool moves_only_bfloat16(const Instruction& instruction, const RegionViews& views) {
  const auto is_wider = [&](const Operand& operand, View view) {
    return operand.shape.size() == instruction.region.domain.size() &&
           view.format != Format::bfloat16;
  };
  for (size_t i = 0; i < views.inputs.size(); ++i) {
    if (is_wider(instruction.inputs[i], views.inputs[i])) return false;
  }
  for (size_t i = 0; i < views.outputs.size(); ++i) {
    if (!views.outputs[i].empty() && is_wider(instruction.outputs[i], views.outputs[i].back()))
      return false;
  }
  return true;
}

std::string float_literal(double number) {
  const auto rounded = static_cast<float>(number);
  if (std::isnormal(rounded) || rounded == 0) return fmt::format("{:.8e}F", rounded);
  return fmt::format("__uint_as_float({:#x}U)", std::bit_cast<uint32_t>(rounded));
}

// Of the arguments {0}, {1} and {2}, the op's number {3}, and the column {4}.
std::string_view formula_of(Op op) {
  switch (op) {
    case Op::constant: return "{3}";
    case Op::add: return "{0} + {1}";
    case Op::subtract: return "{0} - {1}";
    case Op::multiply: return "{0} * {1}";
    case Op::divide: return "{0} / {1}";
    case Op::maximum: return "larger({0}, {1})";
    case Op::minimum: return "smaller({0}, {1})";
    case Op::less: return "{0} < {1} ? 1.0F : 0.0F";
    case Op::equal: return "{0} == {1} ? 1.0F : 0.0F";
    case Op::select: return "{0} != 0 ? {1} : {2}";
    case Op::negate: return "-{0}";
    case Op::abs: return "fabsf({0})";
    case Op::sign: return "{0} > 0 ? 1.0F : {0} < 0 ? -1.0F : {0}";
    case Op::floor: return "floorf({0})";
    case Op::sqrt: return "sqrtf({0})";
    case Op::exp: return "expf({0})";
    case Op::log: return "logf({0})";
    case Op::sin: return "sinf({0})";
    case Op::cos: return "cosf({0})";
    case Op::tanh: return "tanhf({0})";
    case Op::erf: return "erff({0})";
    case Op::sigmoid: return "__fdividef(1, 1 + __expf(-{0}))";
    case Op::to_index: return "{0} >= 0 && {0} < {3} ? floorf({0}) : -1.0F";
    case Op::mask: return "{1} <= widen({4}) && widen({4}) <= {2} ? {0} : {3}";
    case Op::detach:
    case Op::broadcast:
    case Op::row_sum:  // of one column
    case Op::row_max: return "{0}";
    default: fail("a region cannot hold {}", primitive(op).name);
  }
}

class RegionWriter {
 public:
  RegionWriter(const Instruction& instruction, const RegionViews& views, const RegionGrid& grid)
      : instruction_(instruction),
        ops_(instruction.region.ops),
        domain_(instruction.region.domain),
        views_(views),
        grid_(grid),
        count_(static_cast<int>(ops_.size())),
        stage_(count_),
        lasting_(count_) {
    if (domain_.width() == 1) {
      for (RegionOp& op : ops_) op.narrow = true;
    }
    find_stages();
  }

  RegionKernel write() {
    for (int k = 0; k < count_; ++k) {
      if (ops_[k].op == Op::sum_rows)
        line("float v{}{} = {{}};", k, ops_[k].narrow ? "" : "[kPasses][kPack]");
    }
    line("for (unsigned first = 0; first < rows; first += slots) {{");
    line("const bool live = slot < slots && first + slot < rows;");
    line(grid_.whole_rows ? "const unsigned row = live ? first + slot : 0;"
                          : "if (!live) break;\nconst unsigned row = first + slot;");
    for (int stage = 0; stage <= std::ranges::max(stage_); ++stage) {
      write_narrow(stage);
      write_wide(stage);
    }
    write_narrow_stores();
    line("}}");
    write_partial_sums();
    return {{heading() + body_ + "}\n", "region_kernel"}, parameters_};
  }

 private:
  template <typename... Values>
  void line(std::string_view format, const Values&... values) {
    body_ += fmt::vformat(format, fmt::make_format_args(values...)) + "\n";
  }

  [[nodiscard]] bool folds_columns(int k) const {
    return reduces_row(ops_[k]) && !ops_[ops_[k].args[0]].narrow;
  }

  // The stage in whose loop `k` reads its arguments.
  [[nodiscard]] int reading_stage(int k) const { return stage_[k] - (folds_columns(k) ? 1 : 0); }

  // As early as may be, and then what is wide as late as its users allow, to spare registers.
  void find_stages() {
    for (int k = 0; k < count_; ++k) {
      for (const int arg : ops_[k].args) stage_[k] = std::max(stage_[k], arg < 0 ? 0 : stage_[arg]);
      if (folds_columns(k)) ++stage_[k];
    }
    std::vector<int> first_use(count_, count_ + 1);
    std::vector<int> last_use(count_);
    for (int k = count_ - 1; k >= 0; --k) {
      const RegionOp& op = ops_[k];
      const bool fixed =
          op.narrow || op.output >= 0 || (op.input >= 0 && is_overwritten(views_, op.input));
      if (!fixed) stage_[k] = first_use[k];
      lasting_[k] = !op.narrow && last_use[k] > stage_[k];
      for (const int arg : op.args) {
        if (arg < 0) continue;
        first_use[arg] = std::min(first_use[arg], reading_stage(k));
        last_use[arg] = std::max(last_use[arg], reading_stage(k));
      }
    }
  }

  // One pointer for each memory, as two to the same one could not be __restrict__.
  std::string pointer(View view) {
    auto known = std::ranges::find(parameters_, view);
    if (known == parameters_.end()) known = parameters_.insert(known, view);
    return fmt::format("p{}", known - parameters_.begin());
  }

  [[nodiscard]] std::string heading() const {
    std::string text = fmt::format(
        "constexpr int kWidth = {}, kPack = {}, kLanes = {}, kPasses = {};\n"
        "extern \"C\" __global__ void __launch_bounds__({}) region_kernel(",
        domain_.width(), grid_.pack, grid_.lanes, grid_.passes, grid_.block_threads);
    for (size_t i = 0; i < parameters_.size(); ++i) {
      const bool written = std::ranges::any_of(views_.outputs, [&](const auto& output) {
        return std::ranges::count(output, parameters_[i]) > 0;
      });
      text += fmt::format("{}{}* __restrict__ p{}, ", written ? "" : "const ",
                          type_name(parameters_[i].format), i);
    }
    return text +
           "Count rows, Count slots) {\n"
           "const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;\n"
           "const unsigned slot = thread / kLanes;\n"
           "const int lane = thread % kLanes;\n";
  }

  [[nodiscard]] std::string coordinate(int axis, const RegionOp& op) const {
    if (axis == kChannel) return op.narrow ? "0" : "(column + i)";
    if (domain_[axis] == 1) return "0";
    const int64_t inside = axis == kBatch  ? domain_[kTime] * domain_[kHead]
                           : axis == kTime ? domain_[kHead]
                                           : 1;
    return inside * domain_[axis] == domain_.rows()
               ? fmt::format("int(row / {})", inside)
               : fmt::format("int(row / {} % {})", inside, domain_[axis]);
  }

  // Where the row starts in `op`'s operand, before any shift.
  [[nodiscard]] std::string row_start(const RegionOp& op) const {
    const Shape& shape = instruction_.inputs[op.input].shape;
    if (shape.rows() == 1) return "0";
    if (std::equal(shape.dims.begin(), shape.dims.end() - 1, domain_.dims.begin()))
      return fmt::format("row * {}LL", shape.width());
    std::string sum = "0";
    for (int axis = 0; axis < kChannel; ++axis) {
      if (shape[axis] > 1)
        sum += fmt::format(" + {} * {}LL", coordinate(axis, op), shape.strides()[axis]);
    }
    return sum;
  }

  // An `input` or a `window`: the address of column 0, and when there is anything to read.
  std::pair<std::string, std::string> source_of(const RegionOp& op) {
    const std::string start =
        fmt::format("{} + ({}", pointer(views_.inputs[op.input]), row_start(op));
    if (op.op == Op::input) return {start + ")", "true"};
    const Attributes& a = op.attributes;
    const Shape& shape = instruction_.inputs[op.input].shape;
    const int64_t shift = a.index * (a.axis == kChannel ? 1 : shape.strides()[a.axis]);
    return {fmt::format("{} + {}LL)", start, shift),
            fmt::format("within({} + {}LL, {})", coordinate(a.axis, op), a.index, shape[a.axis])};
  }

  [[nodiscard]] bool loads_packs(const RegionOp& op) const {
    if (op.narrow || (op.op != Op::input && op.op != Op::window)) return false;
    if (op.op == Op::input || op.attributes.axis != kChannel) return true;
    return (op.attributes.index | instruction_.inputs[op.input].shape.width()) % grid_.pack == 0;
  }

  [[nodiscard]] bool is_pack(int k) const {
    return !ops_[k].narrow && (lasting_[k] || ops_[k].output >= 0 || loads_packs(ops_[k]));
  }
  [[nodiscard]] std::string pack_of(int k) const {
    return fmt::format(
        lasting_[k] || ops_[k].op == Op::sum_rows ? fmt::runtime("v{}[n]") : fmt::runtime("v{}"),
        k);
  }
  [[nodiscard]] std::string value_of(int k) const {
    return k < 0 ? "" : is_pack(k) ? pack_of(k) + "[i]" : fmt::format("v{}", k);
  }

  std::string expression(int k) {
    const RegionOp& op = ops_[k];
    const std::string column = coordinate(kChannel, op);
    if (op.op == Op::iota) return fmt::format("widen({})", coordinate(op.attributes.axis, op));
    if (op.op == Op::random) {
      return fmt::format("noise_at(noise{}, row % {} * {}U + {})", k,
                         domain_[kTime] * domain_[kHead], op.narrow ? 1 : domain_.width(), column);
    }
    if (op.input >= 0) {
      const auto [start, inside] = source_of(op);
      return fmt::format("{} ? widen(({})[{}]) : 0.0F", inside, start, column);
    }
    return fmt::format(fmt::runtime(formula_of(op.op)), value_of(op.args[0]), value_of(op.args[1]),
                       value_of(op.args[2]),
                       float_literal(op.op == Op::to_index ? kIndexLimit : op.attributes.number),
                       column);
  }

  // What a stage has once for each row.
  void write_narrow(int stage) {
    for (int k = 0; k < count_; ++k) {
      const RegionOp& op = ops_[k];
      if (folds_columns(k) && reading_stage(k) == stage)
        line("float v{} = {};", k, op.op == Op::row_sum ? "0" : "lowest()");
      if (stage_[k] != stage) continue;
      if (op.op == Op::random) {
        line("const Key noise{} = row_noise({}, {}, {});", k, pointer(views_.inputs[op.input]),
             op.attributes.index, coordinate(kBatch, op));
      }
      if (!op.narrow) {
        if (lasting_[k]) line("float v{}[kPasses][kPack];", k);
      } else if (folds_columns(k)) {
        line("v{0} = combine_lanes<kLanes, {1}>(v{0});", k, op.op == Op::row_sum);
      } else if (op.op == Op::sum_rows) {
        line("if (live) v{} += {};", k, value_of(op.args[0]));
      } else {
        line("const float v{} = {};", k, expression(k));
      }
    }
  }

  void open_passes() {
    line(grid_.passes * grid_.pack <= kMostToALane ? "#pragma unroll" : "#pragma unroll 1");
    line("for (int n = 0; n < kPasses; ++n) {{\nconst int column = (n * kLanes + lane) * kPack;");
  }

  // Loads, then arithmetic, then stores, so that a result may replace an operand.
  void write_wide(int stage) {
    std::vector<int> members;
    for (int k = 0; k < count_; ++k) {
      if ((!ops_[k].narrow || folds_columns(k)) && reading_stage(k) == stage) members.push_back(k);
    }
    if (members.empty()) return;
    open_passes();
    line("if (!live || column >= kWidth) continue;");
    for (const int k : members) {
      if (is_pack(k) && !lasting_[k] && ops_[k].op != Op::sum_rows) line("float v{}[kPack];", k);
      if (!loads_packs(ops_[k])) continue;
      const auto [start, inside] = source_of(ops_[k]);
      if (ops_[k].op == Op::input) {
        line("load({}, {} + column);", pack_of(k), start);
      } else {
        line("{{\nconstexpr int i = 0;\nload_if({}, {}, {} + column);\n}}", inside, pack_of(k),
             start);
      }
    }
    line("#pragma unroll\nfor (int i = 0; i < kPack; ++i) {{");
    for (const int k : members) {
      const RegionOp& op = ops_[k];
      if (op.op == Op::row_max) {
        line("v{0} = larger(v{0}, {1});", k, value_of(op.args[0]));
      } else if (op.op == Op::row_sum || op.op == Op::sum_rows) {
        line("{} += {};", value_of(k), value_of(op.args[0]));
      } else if (!loads_packs(op)) {
        line("{}{} = {};", is_pack(k) ? "" : "const float ", value_of(k), expression(k));
      }
    }
    line("}}");
    for (const int k : members) {
      if (!ops_[k].narrow && ops_[k].op != Op::sum_rows) write_stores(k, "row");
    }
    line("}}");
  }

  void write_stores(int k, std::string_view row) {
    if (ops_[k].output < 0) return;
    for (const View& view : views_.outputs[ops_[k].output]) {
      if (ops_[k].narrow) {
        line("assign({}[{}], v{});", pointer(view), row, k);
      } else {
        line("store({} + Count{{{}}} * kWidth + column, {});", pointer(view), row, pack_of(k));
      }
    }
  }

  void write_narrow_stores() {
    if (overwrites_narrow(instruction_.region, views_)) line("__syncthreads();");
    line("if (live && lane == 0) {{");
    for (int k = 0; k < count_; ++k) {
      if (ops_[k].narrow && ops_[k].op != Op::sum_rows) write_stores(k, "row");
    }
    line("}}");
  }

  void write_partial_sums() {
    for (int k = 0; k < count_; ++k) {
      if (ops_[k].op != Op::sum_rows) continue;
      if (ops_[k].narrow) {
        line("if (slot < slots && lane == 0) {{");
      } else {
        open_passes();
        line("if (slot >= slots || column >= kWidth) continue;");
      }
      write_stores(k, "slot");
      line("}}");
    }
  }

  const Instruction& instruction_;
  std::vector<RegionOp> ops_;
  Shape domain_;
  const RegionViews& views_;
  RegionGrid grid_;
  int count_;
  std::vector<int> stage_;     // in which each value is ready
  std::vector<bool> lasting_;  // it is wide, and a later stage reads it
  std::vector<View> parameters_;
  std::string body_;
};

}  // namespace

RegionGrid region_grid(const Instruction& instruction, const RegionViews& views) {
  const Region& region = instruction.region;
  const int64_t width = region.domain.width();
  RegionGrid grid{.pack = width % 4 == 0 ? 4 : 1};
  if (width % 8 == 0 && moves_only_bfloat16(instruction, views)) grid.pack = 8;
  const int64_t packs = width / grid.pack;
  grid.whole_rows =
      std::ranges::any_of(region.ops, reduces_row) || overwrites_narrow(region, views);
  if (!grid.whole_rows) {
    grid.lanes = packs;
    return grid;
  }
  while (grid.lanes < std::min(packs, kMostLanes) &&
         (grid.lanes < 32 || ceil_div(packs, grid.lanes) * grid.pack > kMostToALane))
    grid.lanes *= 2;
  grid.passes = ceil_div(packs, grid.lanes);
  grid.block_threads = std::max(grid.block_threads, grid.lanes);
  return grid;
}

RegionKernel write_region(const Instruction& instruction, const RegionViews& views,
                          const RegionGrid& grid) {
  return RegionWriter(instruction, views, grid).write();
}

}  // namespace headway::cuda
