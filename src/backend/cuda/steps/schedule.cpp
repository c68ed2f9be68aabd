#include "backend/cuda/steps/schedule.h"

#include "backend/cuda/steps/scheduler.h"

namespace headway::cuda {
namespace {

void schedule_instruction(Scheduler& s, const Instruction& instruction) {
  if (instruction.is_region()) return schedule_region(s, instruction);
  switch (instruction.op) {
    case Op::linear:
    case Op::outer:
    case Op::scores:
    case Op::mix:
    case Op::spread: return schedule_product(s, instruction);
    case Op::expert_linear:
    case Op::expert_outer: return schedule_experts(s, instruction);
    case Op::attention:
    case Op::attention_gradient: return schedule_attention(s, instruction);
    case Op::head_loss:
    case Op::head_gradient: return schedule_head(s, instruction);
    case Op::nearest:
    case Op::hash_pairs:
    case Op::first_alike:
    case Op::route: return schedule_choice(s, instruction);
    case Op::exchange:
    case Op::exchange_wait: return schedule_exchange(s, instruction);
    default: return schedule_indexing(s, instruction);
  }
}

}  // namespace

int64_t bytes_of(Format format) { return std::array{4, 4, 2, 8, 1}[static_cast<size_t>(format)]; }

std::string_view type_name(Format format) {
  return std::array{"float", "int", "Bfloat16", "Key", "char"}[static_cast<size_t>(format)];
}

Schedule make_schedule(Device& device, const Plan& plan) {
  Scheduler scheduler(device, plan);
  for (int i = 0; i < std::ssize(plan.instructions); ++i) {
    if (schedule_biased_product(scheduler, plan, i)) {
      ++i;
      continue;
    }
    scheduler.begin(i);
    schedule_instruction(scheduler, plan.instructions[i]);
    scheduler.end();
  }
  return scheduler.finish();
}

}  // namespace headway::cuda
