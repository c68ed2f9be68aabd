// Builds a schedule, one instruction after another.
//
// In bfloat16, a value has up to two copies. Products read the rounded one and most kernels the
// exact one. Whoever makes a value writes those that its readers need, if it can, and any other is
// converted when it is first asked for.
#pragma once

#include <variant>

#include "backend/cuda/steps/schedule.h"
#include "compile/product_layout.h"

namespace headway::cuda {

// To a kernel, a pointer, a `Count` or a float.
using Argument = std::variant<View, int64_t, float>;

class Scheduler {
 public:
  Scheduler(Device& on, const Plan& plan);
  // The steps that follow are those of instruction `number`.
  void begin(int number);
  void end();
  Schedule finish();

  // The current instruction's operands.
  View exact_input(size_t i);
  View rounded_input(size_t i);
  View factor(size_t i) { return rounds_ ? rounded_input(i) : exact_input(i); }
  [[nodiscard]] View input_as_it_is(size_t i) const;

  // Its results. One that nothing uses is null.
  View exact_output(size_t i);
  // Rounded, if the plan and the readers allow it.
  View product_output(size_t i);
  std::vector<View> region_outputs(size_t i);
  // For a result that is already somewhere.
  void give_output(size_t i, View view);

  // Whether the result of instruction `number` has one reader, the next, whose own only products
  // read.
  [[nodiscard]] bool may_round_through(int number) const;

  View scratch(int64_t elements, Format format = Format::float32);
  [[nodiscard]] Format factor_format() const {
    return rounds_ ? Format::bfloat16 : Format::float32;
  }
  // Room for what one instruction derives from operand `i` and a later one can use again.
  std::vector<View>& notes(size_t i, const std::string& topic);
  // The same for the same value.
  [[nodiscard]] int input_identity(size_t i) const { return inputs_[current_][i]; }

  void add(std::vector<View> views, std::vector<View> written,
           std::function<void(std::span<const Pointer>)> queue);
  // It writes through each pointer that the kernel does not declare const.
  void launch(const Kernel& kernel, int64_t blocks, int64_t block_threads,
              const std::vector<Argument>& arguments);
  // With at least so many threads, in whole warps.
  void launch(const Kernel& kernel, int64_t threads, const std::vector<Argument>& arguments);

  Device& device;
  const Graph& graph;
  // For each exchange under way, by its bucket's memory: what marks its end.
  std::map<int, Owned<CUevent>> exchanges;

 private:
  struct Value {
    int64_t elements = 0;
    Format format = Format::float32;
    View home{};  // if it has a name
    int readers = 0;
    bool read_exact = false;
    bool read_rounded = false;
    bool read_by_region = false;
    View exact{};
    View rounded{};
    std::map<std::string, std::vector<View>> notes{};
  };

  void trace_values(const Plan& plan);
  Value* output_value(size_t i);

  bool rounds_;
  Schedule schedule_;
  std::map<Kernel, int> kernel_numbers_;
  std::vector<Value> values_;
  std::vector<std::vector<int>> inputs_;  // each instruction's, among `values_`
  std::vector<std::vector<int>> outputs_;
  int current_ = 0;
};

// moves.cpp
void clear(Scheduler& s, View to, int64_t elements);
void copy(Scheduler& s, View to, View from, int64_t elements);
struct MatrixView {
  View view;
  int64_t rows = 0;
  int64_t columns = 0;
};
// It converts, crops, and pads with zeros. The rows of `to` are `stride` apart.
void copy_matrix(Scheduler& s, const MatrixView& to, int64_t stride, const MatrixView& from);
// Over the axes that have length 1 in `to_shape`.
void sum_into(Scheduler& s, View to, const Shape& to_shape, View from, const Shape& from_shape,
              bool accumulate = false);
// `count` indices as sorted keys; see kernels/prelude.cuh.
View sort_indices(Scheduler& s, View indices, int64_t count);
View sorted_input(Scheduler& s, const Instruction& instruction, size_t i);

// products.cpp
void multiply(Scheduler& s, const ProductLayout& layout, View a, View b, View c,
              bool accumulate = false);

// Each adds the steps of one family of instructions.
void schedule_region(Scheduler& s, const Instruction& instruction);
void schedule_product(Scheduler& s, const Instruction& instruction);
// Does instruction `number` and the next, if that only adds a bias to it. Or else gives false.
bool schedule_biased_product(Scheduler& s, const Plan& plan, int number);
void schedule_experts(Scheduler& s, const Instruction& instruction);
void schedule_head(Scheduler& s, const Instruction& instruction);
void schedule_attention(Scheduler& s, const Instruction& instruction);
void schedule_choice(Scheduler& s, const Instruction& instruction);
void schedule_indexing(Scheduler& s, const Instruction& instruction);
void schedule_exchange(Scheduler& s, const Instruction& instruction);

}  // namespace headway::cuda
