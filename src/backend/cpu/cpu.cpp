#include "backend/cpu/cpu.h"

#include <hwy/targets.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "backend/cpu/memory.h"
#include "backend/cpu/tasks.h"
#include "graph/primitive.h"
#include "support/fail.h"
#include "support/machine.h"
#include "support/words.h"

namespace headway {
namespace cpu {

// The files in simd/ are compiled once for each of these.
#if HWY_ARCH_X86_64
namespace avx512 {
Kernels kernels();
}
namespace avx2 {
Kernels kernels();
}
namespace sse4 {
Kernels kernels();
}
#endif
namespace portable {
Kernels kernels();
}

namespace {

std::vector<std::pair<std::string, Kernels>> usable_kernels() {
  std::vector<std::pair<std::string, Kernels>> usable;
#if HWY_ARCH_X86_64
  const int64_t supported = hwy::SupportedTargets();
  if ((supported & HWY_AVX3) != 0) usable.emplace_back("avx512", avx512::kernels());
  if ((supported & HWY_AVX2) != 0) usable.emplace_back("avx2", avx2::kernels());
  if ((supported & HWY_SSE4) != 0) usable.emplace_back("sse4", sse4::kernels());
#endif
  usable.emplace_back("portable", portable::kernels());
  return usable;
}

class CpuBuffer final : public Buffer {
 public:
  CpuBuffer(int64_t elements, DType type) : memory_(elements), type_(type) {}

  void write(std::span<const float> values, int64_t offset) override {
    check(DType::float32, offset, values.size());
    std::ranges::copy(values, data() + offset);
  }

  void write(std::span<const int32_t> values) override {
    check(DType::int32, 0, values.size());
    std::ranges::copy(values, as_integers(data()));
  }

  void read(std::span<float> values, int64_t offset) const override {
    check(type_, offset, values.size());
    if (type_ == DType::float32) {
      std::copy_n(data() + offset, values.size(), values.begin());
    } else {
      for (float& value : values) value = static_cast<float>(as_integers(data())[offset++]);
    }
  }

  [[nodiscard]] float* data() const { return memory_.data(); }

 private:
  void check(DType type, int64_t offset, size_t count) const {
    if (type != type_ || offset < 0 || offset + static_cast<int64_t>(count) > memory_.size()) {
      fail("{} values at {} do not fit the type or size of a buffer of {}", count, offset,
           memory_.size());
    }
  }

  Memory memory_;
  DType type_;
};

Task prepare(const Instruction& instruction, const Team& team) {
  if (instruction.is_region()) return prepare_region(instruction, team);
  switch (instruction.op) {
    case Op::linear:
    case Op::outer:
    case Op::scores:
    case Op::mix:
    case Op::spread: return prepare_product(instruction, team);
    case Op::attention:
    case Op::attention_gradient: return prepare_attention(instruction, team);
    case Op::head_loss:
    case Op::head_gradient: return prepare_head(instruction, team);
    case Op::join:
    case Op::scan: return prepare_sequence(instruction, team);
    case Op::nearest:
    case Op::hash_pairs:
    case Op::first_alike:
    case Op::route: return prepare_choice(instruction, team);
    case Op::expert_linear:
    case Op::expert_outer: return prepare_experts(instruction, team);
    default: return prepare_indexing(instruction, team);
  }
}

// A plan's tasks, and the layout of its working memory: the arena, the scratch that a task's
// threads share, then each thread's own.
struct Prepared {
  Prepared(const Plan& plan, const Team& team)
      : arena(plan.arena_bytes / int64_t{sizeof(float)}), threads(team.threads) {
    for (const Instruction& instruction : plan.instructions) {
      tasks.push_back(prepare(instruction, team));
      shared = std::max(shared, round_up(tasks.back().shared_scratch, kSlack));
      own = std::max(own, round_up(tasks.back().thread_scratch, kSlack) + kSlack);
    }
  }

  [[nodiscard]] int64_t floats() const { return arena + shared + threads * own; }

  std::vector<Task> tasks;
  int64_t arena;
  int64_t threads;
  int64_t shared = 0;
  int64_t own = 0;
};

class CpuExecutable final : public Executable {
 public:
  CpuExecutable(const Plan& plan, Bindings bindings, const Team& team,
                std::shared_ptr<Memory> working)
      : prepared_(plan, team), bindings_(std::move(bindings)), working_(std::move(working)) {
    if (working_->size() < prepared_.floats()) working_->reset(prepared_.floats());
    for (const Instruction& instruction : plan.instructions) {
      first_operands_.push_back(places_.size());
      for (const auto* operands : {&instruction.inputs, &instruction.outputs}) {
        for (const Operand& operand : *operands) places_.push_back(place_of(plan, operand));
        first_operands_.push_back(places_.size());
      }
    }
    pointers_.resize(places_.size());
  }

  void run() override {
    float* const arena = working_->data();
    if (arena != resolved_arena_) {  // a larger plan has been loaded since
      std::ranges::transform(places_, pointers_.begin(), [&](const Place& place) {
        return place.offset < 0 ? place.fixed : arena + place.offset;
      });
      resolved_arena_ = arena;
    }
    const FlushDenormals flush;
    const std::span<float* const> pointers = pointers_;
    float* const shared = arena + prepared_.arena;
    const size_t* first = first_operands_.data();
    for (const Task& task : prepared_.tasks) {
      task.run({.inputs = pointers.subspan(first[0], first[1] - first[0]),
                .outputs = pointers.subspan(first[1], first[2] - first[1]),
                .shared = shared,
                .own = shared + prepared_.shared,
                .own_floats = prepared_.own});
      first += 3;
    }
  }

 private:
  struct Place {
    float* fixed = nullptr;
    int64_t offset = -1;  // in the arena
  };

  [[nodiscard]] Place place_of(const Plan& plan, const Operand& operand) const {
    if (operand.buffer == kNoBuffer) return {};
    const PlanBuffer& buffer = plan.buffers[operand.buffer];
    if (buffer.name.empty()) return {.offset = buffer.offset / int64_t{sizeof(float)}};
    return {.fixed = dynamic_cast<CpuBuffer&>(*bindings_.at(buffer.name)).data()};
  }

  Prepared prepared_;
  Bindings bindings_;
  std::shared_ptr<Memory> working_;
  std::vector<Place> places_;
  std::vector<float*> pointers_;
  std::vector<size_t> first_operands_;  // three for each task: inputs, outputs, end
  float* resolved_arena_ = nullptr;
};

class CpuBackend final : public Backend {
 public:
  CpuBackend(std::string instruction_set, const Team& team)
      : instruction_set_(std::move(instruction_set)), team_(team) {}

  [[nodiscard]] std::string description() const override {
    return fmt::format("CPU, {}, {} thread{}", instruction_set_, team_.threads,
                       team_.threads == 1 ? "" : "s");
  }
  [[nodiscard]] int parallelism() const override { return team_.threads; }
  [[nodiscard]] bool has_tuned_kernels() const override { return true; }
  [[nodiscard]] int64_t free_bytes() const override { return available_memory(); }

  [[nodiscard]] int64_t working_bytes(const Plan& plan) const override {
    return Prepared(plan, team_).floats() * int64_t{sizeof(float)};
  }

  std::shared_ptr<Buffer> allocate(int64_t elements, DType type) override {
    return std::make_shared<CpuBuffer>(elements, type);
  }

  std::unique_ptr<Executable> load(const Plan& plan, const Bindings& bindings) override {
    return std::make_unique<CpuExecutable>(plan, bindings, team_, working_);
  }

 private:
  std::string instruction_set_;
  Team team_;
  std::shared_ptr<Memory> working_ = std::make_shared<Memory>(0);
};

}  // namespace
}  // namespace cpu

std::vector<std::string> cpu_instruction_sets() {
  std::vector<std::string> names;
  for (const auto& [name, kernels] : cpu::usable_kernels()) names.push_back(name);
  return names;
}

std::shared_ptr<Backend> make_cpu_backend(const CpuOptions& options) {
  const char* const forced = std::getenv("HEADWAY_ISA");
  const std::string wanted =
      options.instruction_set.empty() && forced != nullptr ? forced : options.instruction_set;
  const int threads = options.threads > 0 ? options.threads : available_threads();
  for (const auto& [name, kernels] : cpu::usable_kernels()) {
    if (wanted.empty() || wanted == name) {
      return std::make_shared<cpu::CpuBackend>(name, cpu::Team{kernels, threads});
    }
  }
  refuse("the instruction set '{}' is not available here; this machine has {}", wanted,
         join(cpu_instruction_sets()));
}

}  // namespace headway
