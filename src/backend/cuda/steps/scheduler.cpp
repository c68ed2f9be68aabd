#include "backend/cuda/steps/scheduler.h"

#include <algorithm>
#include <bit>

#include "backend/cuda/steps/ordering.h"
#include "base/fail.h"
#include "base/numbers.h"

namespace headway::cuda {
namespace {

constexpr int64_t kRestingBytesPerMultiprocessor = 2 << 20;

// Whether a product multiplies by this operand.
bool is_factor(const Instruction& instruction, size_t i) {
  switch (instruction.op) {
    case Op::linear:
    case Op::outer:
    case Op::scores:
    case Op::mix:
    case Op::spread:
    case Op::expert_linear:
    case Op::expert_outer: return i < 2;
    case Op::attention: return i < 3;
    case Op::attention_gradient: return i < 3 || i + 1 == instruction.inputs.size();
    case Op::head_loss:
    case Op::head_gradient: return i == 0;
    default: return false;
  }
}

}  // namespace

Scheduler::Scheduler(Device& on, const Plan& plan)
    : device(on), graph(plan.graph), rounds_(rounds_products(on.gpu, plan.precision)) {
  trace_values(plan);
}

// A plan's buffer may hold several values in turn.
void Scheduler::trace_values(const Plan& plan) {
  std::vector<int> memory_of(plan.buffers.size(), -1);
  for (size_t i = 0; i < plan.buffers.size(); ++i) {
    if (plan.buffers[i].name.empty()) continue;
    memory_of[i] = static_cast<int>(schedule_.memories.size());
    schedule_.memories.push_back({plan.buffers[i].name});
  }
  std::vector<int> held(plan.buffers.size(), -1);
  const auto new_value = [&](const Operand& operand) {
    const Format format = operand.type == DType::int32 ? Format::int32 : Format::float32;
    values_.push_back({operand.shape.size(), format, {memory_of[operand.buffer], format}});
    return held[operand.buffer] = static_cast<int>(values_.size()) - 1;
  };
  for (const Instruction& instruction : plan.instructions) {
    std::vector<int>& inputs = inputs_.emplace_back();
    for (size_t i = 0; i < instruction.inputs.size(); ++i) {
      const Operand& input = instruction.inputs[i];
      const bool given = held[input.buffer] < 0;
      Value& value = values_[inputs.emplace_back(given ? new_value(input) : held[input.buffer])];
      ++value.readers;
      if (given) value.exact = value.home;
      if (instruction.is_region()) {
        value.read_by_region = true;
      } else {
        (rounds_ && is_factor(instruction, i) ? value.read_rounded : value.read_exact) = true;
      }
    }
    std::vector<int>& outputs = outputs_.emplace_back();
    for (const Operand& output : instruction.outputs)
      outputs.push_back(output.buffer == kNoBuffer ? -1 : new_value(output));
  }
}

void Scheduler::begin(int number) { current_ = number; }

void Scheduler::end() {
  for (const int number : outputs_[current_]) {
    if (number < 0) continue;
    Value& value = values_[number];
    if (!value.home || value.exact == value.home) continue;
    copy(*this, value.home, value.exact ? value.exact : value.rounded, value.elements);
    value.exact = value.home;
  }
}

Schedule Scheduler::finish() {
  place_temporaries(schedule_, kRestingBytesPerMultiprocessor * device.gpu.multiprocessors);
  return std::move(schedule_);
}

View Scheduler::exact_input(size_t i) {
  Value& value = values_[input_identity(i)];
  if (!value.exact) {
    value.exact = scratch(value.elements);
    copy(*this, value.exact, value.rounded, value.elements);
  }
  return value.exact;
}

View Scheduler::rounded_input(size_t i) {
  Value& value = values_[input_identity(i)];
  if (!value.rounded) {
    value.rounded = scratch(value.elements, Format::bfloat16);
    copy(*this, value.rounded, value.exact, value.elements);
  }
  return value.rounded;
}

View Scheduler::input_as_it_is(size_t i) const {
  const Value& value = values_[input_identity(i)];
  return value.exact ? value.exact : value.rounded;
}

Scheduler::Value* Scheduler::output_value(size_t i) {
  const std::vector<int>& outputs = outputs_[current_];
  return i < outputs.size() && outputs[i] >= 0 ? &values_[outputs[i]] : nullptr;
}

View Scheduler::exact_output(size_t i) {
  Value* const value = output_value(i);
  if (value == nullptr) return {};
  return value->exact = value->home ? value->home : scratch(value->elements, value->format);
}

View Scheduler::product_output(size_t i) {
  Value* const value = output_value(i);
  if (value == nullptr || !rounds_ || value->home || value->read_exact) return exact_output(i);
  return value->rounded = scratch(value->elements, Format::bfloat16);
}

// What passes from region to region stays exact, and so does the residual stream.
std::vector<View> Scheduler::region_outputs(size_t i) {
  Value& value = *output_value(i);
  std::vector<View> views;
  if (value.read_rounded)
    views.push_back(value.rounded = scratch(value.elements, Format::bfloat16));
  if (views.empty() || value.home || value.read_exact || value.read_by_region)
    views.push_back(exact_output(i));
  return views;
}

void Scheduler::give_output(size_t i, View view) {
  if (Value* const value = output_value(i))
    (view.format == Format::bfloat16 ? value->rounded : value->exact) = view;
}

bool Scheduler::may_round_through(int number) const {
  const Value& inner = values_[outputs_[number][0]];
  const Value& outer = values_[outputs_[number + 1][0]];
  return inner.readers == 1 && !inner.home && outer.read_rounded && !outer.read_exact &&
         !outer.read_by_region && !outer.home;
}

View Scheduler::scratch(int64_t elements, Format format) {
  if (elements == 0) return {};
  schedule_.memories.push_back({.bytes = elements * bytes_of(format)});
  return {static_cast<int>(schedule_.memories.size()) - 1, format};
}

std::vector<View>& Scheduler::notes(size_t i, const std::string& topic) {
  return values_[input_identity(i)].notes[topic];
}

void Scheduler::add(std::vector<View> views, std::vector<View> written,
                    std::function<void(std::span<const Pointer>)> queue) {
  schedule_.steps.push_back({std::move(views), std::move(written),
                             [queue = std::move(queue)](std::span<const Pointer> pointers,
                                                        CUfunction) { queue(pointers); },
                             -1, current_});
}

void Scheduler::launch(const Kernel& kernel, int64_t blocks, int64_t block_threads,
                       const std::vector<Argument>& arguments) {
  if (blocks > std::numeric_limits<int32_t>::max())
    refuse("a tensor is too large for one launch on the GPU; use a smaller batch or --accumulate");
  const auto [known, added] = kernel_numbers_.emplace(kernel, schedule_.kernels.size());
  if (added) schedule_.kernels.push_back(kernel);
  Step step{
      .views = {}, .written = {}, .queue = {}, .kernel = known->second, .instruction = current_};
  const std::vector<bool> constant = kernel.constant_parameters();
  for (size_t i = 0; i < arguments.size(); ++i) {
    const View* const view = std::get_if<View>(&arguments[i]);
    if (view != nullptr) step.views.push_back(*view);
    if (view != nullptr && !constant.at(i)) step.written.push_back(*view);
  }
  step.queue = [=, &gpu = device.gpu, values = arguments, name = "launching " + kernel.name](
                   std::span<const Pointer> pointers, CUfunction function) mutable {
    std::vector<Pointer> addresses(pointers.begin(), pointers.end());
    std::vector<void*> parameters;
    parameters.reserve(values.size());
    size_t next = 0;
    for (Argument& value : values) {
      parameters.push_back(std::holds_alternative<View>(value)
                               ? static_cast<void*>(&addresses[next++])
                               : std::visit([](auto& number) -> void* { return &number; }, value));
    }
    gpu.check(gpu.driver.cuLaunchKernel(function, blocks, 1, 1, block_threads, 1, 1, 0,
                                        gpu.stream(), parameters.data(), nullptr),
              name);
  };
  schedule_.steps.push_back(std::move(step));
}

void Scheduler::launch(const Kernel& kernel, int64_t threads,
                       const std::vector<Argument>& arguments) {
  const int64_t block_threads = std::min<int64_t>(round_up(threads, 32), 256);
  launch(kernel, ceil_div(threads, block_threads), block_threads, arguments);
}

}  // namespace headway::cuda
