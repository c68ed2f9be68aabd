#include "backend/cpu/cpu.h"

#include <hwy/targets.h>
#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "backend/cpu/bfloat16.h"
#include "backend/cpu/executable.h"
#include "backend/cpu/panel_buffer.h"
#include "base/fail.h"
#include "base/machine.h"
#include "base/words.h"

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

class CpuBackend final : public Backend {
 public:
  CpuBackend(std::string instruction_set, const Team& team, const CpuOptions& options,
             std::shared_ptr<const Cluster> cluster)
      : instruction_set_(std::move(instruction_set)),
        team_(team),
        tuned_(options.tuned_kernels),
        weights_(options.weights),
        cluster_(std::move(cluster)),
        rounded_(instruction_set_ == "avx512" ? with_bfloat16(team.kernels) : std::nullopt) {}

  [[nodiscard]] std::string description() const override {
    return fmt::format("CPU, {}, {}", instruction_set_, plural(team_.threads, "thread"));
  }
  [[nodiscard]] int parallelism() const override { return team_.threads; }
  [[nodiscard]] bool has_kernel(const Composite& /*composite*/,
                                Precision /*precision*/) const override {
    return tuned_;
  }
  [[nodiscard]] int64_t free_bytes() const override {
    return available_memory() / cluster_->ranks_on_this_machine();
  }

  [[nodiscard]] int64_t working_bytes(const Plan& plan, const Bindings& allocated) const override {
    return working_floats(plan, allocated, teams(plan.precision)) * int64_t{sizeof(float)};
  }

  [[nodiscard]] bool has_precision(Precision precision) const override {
    return precision == Precision::float32 || rounded_;
  }
  [[nodiscard]] Precision fastest_precision() const override {
    return rounded_ && bfloat16_is_faster() ? Precision::bfloat16 : Precision::float32;
  }

  [[nodiscard]] double measure_flops(Precision precision) const override {
    const auto multiply = teams(precision).products.kernels.multiply_idly;
    // Each thread has its own clock, so that one which is put aside for a moment holds up no other.
    constexpr int kTrials = 12;
    const int threads = std::min(team_.threads, available_threads());
    std::vector<double> rates(threads);
    in_parallel(team_.threads, threads, [&](int part) {
      for (int trial = 0; trial < kTrials; ++trial) {
        const Stopwatch clock;
        const double flops = multiply(200'000);
        rates[part] = std::max(rates[part], flops / clock.seconds());
      }
    });
    return std::accumulate(rates.begin(), rates.end(), 0.0);
  }

  [[nodiscard]] double measure_reading(int64_t bytes) const override {
    const Memory memory(bytes / int64_t{sizeof(float)});
    std::fill_n(memory.data(), memory.size(), 1.0F);  // untouched pages would all be the same one
    // Many times, as what a shared machine's memory delivers changes from moment to moment.
    constexpr int kReadings = 256;
    const Stopwatch clock;
    int readings = 0;
    for (; readings < kReadings && clock.seconds() < 1; ++readings) {
      in_parallel(team_.threads, team_.threads, [&](int part) {
        const Range own = share_of(memory.size(), part, team_.threads, kSlack);
        team_.kernels.read_idly(memory.data() + own.begin, own.size());
      });
    }
    return clock.seconds() / readings;
  }

  Teamwork watch_team(const std::function<void()>& work) const override {
    TeamWatch watch;
    const Stopwatch clock;
    work();
    return {watch.meetings, clock.seconds() - watch.team_seconds,
            watch.team_seconds - watch.working_seconds / team_.threads};
  }

  std::shared_ptr<Buffer> allocate(int64_t elements, DType type) override {
    return std::make_shared<CpuBuffer>(elements, type);
  }

  [[nodiscard]] bool has_growing_buffers() const override { return true; }
  std::shared_ptr<Buffer> allocate_growing(int64_t elements, DType type) override {
    return std::make_shared<CpuBuffer>(elements, type, Pages::small);
  }

  [[nodiscard]] bool maps(const WeightMatrix& matrix) const override {
    return weights_.value_or(matrix.storage) == matrix.storage;
  }
  std::shared_ptr<Buffer> allocate_matrix(const WeightMatrix& matrix,
                                          const Mapped& mapped) override {
    WeightMatrix held = matrix;
    held.storage = weights_.value_or(matrix.storage);
    if (held.storage == Storage::q4 && held.by_token) held.storage = Storage::q8;
    // Panels slow a lookup, so a table is held plain unless they save much memory or round it.
    constexpr int64_t kSmallTable = int64_t{1} << 22;
    const bool saves_little = !is_quantised(held.storage) && maps(matrix) && mapped == nullptr &&
                              held.depth * held.columns <= kSmallTable;
    if (!held.multiplied && (held.storage == Storage::f32 || saves_little))
      return Backend::allocate_matrix(matrix, {});
    return std::make_shared<PanelBuffer>(held, team_, mapped);
  }

  void release_working_memory() override { working_ = std::make_shared<Memory>(0); }

  std::unique_ptr<Executable> load(const Plan& plan, const Bindings& bindings) override {
    return make_executable(plan, bindings, teams(plan.precision), working_);
  }

 private:
  [[nodiscard]] Teams teams(Precision precision) const {
    const bool rounds = precision == Precision::bfloat16;
    return {team_,
            {rounds ? rounded_.value_or(team_.kernels) : team_.kernels, team_.threads},
            cluster_};
  }

  std::string instruction_set_;
  Team team_;
  bool tuned_;
  std::optional<Storage> weights_;
  std::shared_ptr<const Cluster> cluster_;
  std::optional<Kernels> rounded_;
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
  // A child of fork would wait for ever for OpenMP's threads, which it does not inherit.
  [[maybe_unused]] static const int registered =
      ::pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
  const char* const forced = std::getenv("HEADWAY_ISA");
  const std::string wanted =
      options.instruction_set.empty() && forced != nullptr ? forced : options.instruction_set;
  const auto cluster =
      options.cluster ? options.cluster
                      : std::shared_ptr<const Cluster>(&Cluster::alone(), [](const Cluster*) {});
  const int threads = options.threads > 0 ? options.threads : cluster->own_threads();
  cpu::spread_team(threads, options.pins);
  for (auto& [name, kernels] : cpu::usable_kernels()) {
    if (wanted.empty() || wanted == name) {
      kernels.blocking = cpu::Blocking(options.caches);
      return std::make_shared<cpu::CpuBackend>(name, cpu::Team{kernels, threads}, options, cluster);
    }
  }
  refuse("the instruction set '{}' is not available here; this machine has {}", wanted,
         join(cpu_instruction_sets()));
}

}  // namespace headway
