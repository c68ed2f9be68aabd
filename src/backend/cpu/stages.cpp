#include "backend/cpu/stages.h"

#include <map>

#include "backend/cpu/memory.h"

namespace headway::cpu {
namespace {

// For each run of bytes, the latest stages that wrote it and that touched it at all.
class MemoryUses {
 public:
  explicit MemoryUses(const Plan& plan) : plan_(plan) {}

  // The first stage that may do so.
  int first_to(bool write, const Operand& operand) {
    int stage = 0;
    for (const auto& [start, use] : runs_of(operand))
      stage = std::max(stage, (write ? use.touched : use.written) + 1);
    return stage;
  }

  void note(bool write, const Operand& operand, int stage) {
    const Slice runs = runs_of(operand);
    for (auto& [start, use] : runs)
      use = {write ? stage : use.written, std::max(use.touched, stage)};
    if (write && runs.first != runs.last) runs_.erase(std::next(runs.begin()), runs.end());
  }

 private:
  struct Use {
    int written = -1;
    int touched = -1;
  };
  using Runs = std::map<int64_t, Use>;
  struct Slice {
    Runs::iterator first;
    Runs::iterator last;

    [[nodiscard]] Runs::iterator begin() const { return first; }
    [[nodiscard]] Runs::iterator end() const { return last; }
  };

  Runs::iterator cut_at(int64_t byte) {
    return runs_.try_emplace(byte, std::prev(runs_.upper_bound(byte))->second).first;
  }

  // A named buffer counts as one byte beyond the arena.
  Slice runs_of(const Operand& operand) {
    if (operand.buffer == kNoBuffer) return {runs_.end(), runs_.end()};
    const PlanBuffer& buffer = plan_.buffers[operand.buffer];
    const int64_t start = buffer.name.empty() ? buffer.offset : plan_.arena_bytes + operand.buffer;
    return {cut_at(start), cut_at(start + (buffer.name.empty() ? buffer.bytes : 1))};
  }

  const Plan& plan_;
  Runs runs_{{0, {}}};
};

// The stage of each task's pass. Its sums are complete one stage later.
std::vector<int> stage_numbers(const Plan& plan, std::span<const Task> tasks, int threads) {
  MemoryUses uses(plan);
  std::vector<int> numbers;
  int first_open = 0;
  int end = 0;
  for (size_t i = 0; i < tasks.size(); ++i) {
    const Instruction& instruction = plan.instructions[i];
    const Task& task = tasks[i];
    if (task.lead || threads == 1) {
      numbers.push_back(end);
      first_open = ++end;
      continue;
    }
    int stage = first_open;
    for (const Operand& input : instruction.inputs)
      stage = std::max(stage, uses.first_to(false, input));
    for (const Operand& output : instruction.outputs)
      stage = std::max(stage, uses.first_to(true, output));
    const int last = stage + (task.sum.parts > 0 ? 1 : 0);
    for (const Operand& input : instruction.inputs) uses.note(false, input, stage);
    for (const Operand& output : instruction.outputs) uses.note(true, output, stage);
    for (const SharedSum& sum : task.sums) uses.note(true, instruction.outputs[sum.output], last);
    numbers.push_back(stage);
    end = std::max(end, last + 1);
  }
  return numbers;
}

struct StagePass {
  int task;
  bool sums;
  const Pass* pass;
};

// A pass that has work for all threads is dealt in order, so that each meets the rows that it had
// in the last stage. A smaller one goes to the threads that have least.
void deal_parts(std::span<const StagePass> passes, int threads, Stage& stage) {
  std::vector<std::vector<StagePart>> hands(threads);
  std::vector<double> loads(threads);
  double cycles = 0;
  for (const bool wide : {false, true}) {
    for (const auto& [task, sums, pass] : passes) {
      if ((pass->parts >= threads) != wide) continue;
      stage.tasks.push_back(task);
      cycles += pass->cycles;
      for (int part = 0; part < pass->parts; ++part) {
        const int64_t thread = wide ? int64_t{part} * threads / pass->parts
                                    : std::ranges::min_element(loads) - loads.begin();
        hands[thread].push_back({task, part, sums});
        loads[thread] += pass->cycles / pass->parts + 1;
      }
    }
  }
  for (const std::vector<StagePart>& hand : hands) {
    stage.starts.push_back(std::ssize(stage.parts));
    stage.parts.insert(stage.parts.end(), hand.begin(), hand.end());
  }
  stage.starts.push_back(std::ssize(stage.parts));
  if (useful_threads(threads, std::ssize(stage.parts), cycles) == 1) stage.starts.clear();
}

}  // namespace

Stages plan_stages(const Plan& plan, std::span<const Task> tasks, int threads) {
  const std::vector<int> numbers = stage_numbers(plan, tasks, threads);
  const size_t count = numbers.empty() ? 0 : std::ranges::max(numbers) + 2;
  Stages stages{std::vector<Stage>(count), std::vector<int64_t>(tasks.size())};
  std::vector<std::vector<StagePass>> passes(count);
  // A stage's shared scratch is still read in the next one, so even and odd stages have their own.
  std::vector<int64_t> used(count);
  std::array<int64_t, 2> most{};
  for (int i = 0; i < std::ssize(tasks); ++i) {
    const int number = numbers[i];
    if (tasks[i].lead) {
      stages.list[number].tasks = {i};
      stages.shared_scratch = std::max(stages.shared_scratch, tasks[i].shared_scratch);
      continue;
    }
    passes[number].push_back({i, false, &tasks[i].pass});
    if (tasks[i].sum.parts > 0) passes[number + 1].push_back({i, true, &tasks[i].sum});
    stages.shared_offsets[i] = used[number];
    used[number] += round_up(tasks[i].shared_scratch, kSlack);
    most[number % 2] = std::max(most[number % 2], used[number]);
  }
  for (size_t i = 0; i < tasks.size(); ++i)
    stages.shared_offsets[i] += tasks[i].lead || numbers[i] % 2 == 0 ? 0 : most[0];
  stages.shared_scratch = round_up(std::max(stages.shared_scratch, most[0] + most[1]), kSlack);
  for (size_t number = 0; number < count; ++number)
    deal_parts(passes[number], threads, stages.list[number]);
  std::erase_if(stages.list, [](const Stage& stage) { return stage.tasks.empty(); });
  return stages;
}

}  // namespace headway::cpu
