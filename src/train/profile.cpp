#include "train/profile.h"

#include <algorithm>

#include "base/fail.h"
#include "base/machine.h"
#include "graph/primitive.h"
#include "train/recipe.h"

namespace headway {
namespace {

std::string sides_of(const Shape& shape) {
  return fmt::format("{}x{}", shape.rows(), shape.width());
}

std::string name_of(const Instruction& instruction) {
  if (instruction.is_region()) return "fused " + sides_of(instruction.region.domain);
  std::string name(primitive(instruction.op).name);
  if (instruction.op == Op::exchange || instruction.op == Op::exchange_wait) return name;
  const std::string first = sides_of(instruction.inputs[0].shape);
  if (instruction.inputs.size() == 1) return name + " " + first;
  return fmt::format("{} {}, {}", name, first, sides_of(instruction.inputs[1].shape));
}

double bytes_moved(const Instruction& instruction) {
  // These touch only some rows of their table.
  if (instruction.op == Op::gather)
    return 8.0 * static_cast<double>(instruction.outputs[0].shape.size());
  if (instruction.op == Op::put)
    return 8.0 * static_cast<double>(instruction.inputs[1].shape.size());
  int64_t bytes = 0;
  for (const auto* operands : {&instruction.inputs, &instruction.outputs}) {
    for (const Operand& operand : *operands)
      bytes += operand.shape.size() * bytes_per_element(operand.type);
  }
  return static_cast<double>(bytes);
}

void add_to(KernelTime& kernel, const Instruction& instruction, double seconds, int64_t calls) {
  const bool masked = instruction.op == Op::attention || instruction.op == Op::attention_gradient;
  const auto times = static_cast<double>(calls);
  kernel.calls += calls;
  kernel.seconds += times * seconds;
  kernel.flops += times * instruction.flops * (masked ? 0.5 : 1);
  kernel.bytes += times * bytes_moved(instruction);
}

}  // namespace

Profile profile_step(const StepPlans& plans, Stepper& stepper, int64_t steps,
                     const std::function<void()>& take_step, const Backend& backend) {
  std::vector<std::vector<std::vector<double>>> runs(steps);  // [step, plan, instruction]
  std::vector<double> serial_shares;
  std::vector<double> waiting_shares;
  Teamwork teamwork;
  // The best of several moments, or a busy one would put kernels above the peak.
  constexpr size_t kMostMoments = 5;
  double peak_flops = 0;
  for (auto& run : runs) {
    if (serial_shares.size() < kMostMoments)
      peak_flops = std::max(peak_flops, backend.measure_flops(precision_of(plans.settings.recipe)));
    run = stepper.time_instructions();
    const Stopwatch clock;
    teamwork = backend.watch_team(take_step);
    serial_shares.push_back(teamwork.serial_seconds / clock.seconds());
    waiting_shares.push_back(teamwork.waiting_seconds / clock.seconds());
  }
  std::map<std::string, KernelTime> by_name;
  const std::vector<const Plan*> all = plans.all();
  for (size_t plan = 0; plan < all.size(); ++plan) {
    for (size_t i = 0; i < all[plan]->instructions.size(); ++i) {
      std::vector<double> seconds;
      seconds.reserve(runs.size());
      for (const auto& run : runs) seconds.push_back(run[plan][i]);
      const Instruction& instruction = all[plan]->instructions[i];
      add_to(by_name[name_of(instruction)], instruction, median_of(seconds),
             all[plan] == &plans.update ? 1 : plans.settings.recipe.accumulate);
    }
  }

  const int64_t bytes = std::clamp<int64_t>(all[0]->arena_bytes, 1 << 20, 1 << 28);
  Profile profile{peak_flops,
                  static_cast<double>(bytes) / backend.measure_reading(bytes),
                  {},
                  teamwork.meetings,
                  median_of(serial_shares),
                  median_of(waiting_shares)};
  for (auto& [name, kernel] : by_name) {
    kernel.name = name;
    kernel.of_peak =
        (kernel.flops > 0 ? kernel.flops / profile.peak_flops : kernel.bytes / profile.peak_bytes) /
        std::max(kernel.seconds, 1e-9);
    profile.kernels.push_back(kernel);
  }
  std::ranges::stable_sort(profile.kernels, std::greater(), &KernelTime::seconds);
  return profile;
}

}  // namespace headway
