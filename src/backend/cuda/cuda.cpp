#include "backend/cuda/cuda.h"

#include <algorithm>
#include <cmath>

#include "backend/cuda/buffer.h"
#include "backend/cuda/executable.h"
#include "backend/cuda/steps/schedule.h"
#include "backend/workspace.h"
#include "base/fail.h"
#include "base/machine.h"
#include "base/numbers.h"
#include "graph/ops.h"

namespace headway {
namespace cuda {
namespace {

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(const CudaOptions& options)
      : threads_(options.threads > 0 ? options.threads
                 : options.cluster   ? options.cluster->own_threads()
                                     : available_threads()),
        tuned_(options.tuned_kernels),
        device_(std::make_shared<Device>(
            options, options.cluster ? options.cluster->rank_on_this_machine() : 0, threads_)) {}

  [[nodiscard]] std::string description() const override { return "CUDA, " + device_->gpu.name; }
  [[nodiscard]] std::string versions() const override {
    const Gpu& gpu = entered().gpu;
    return fmt::format(
        "compute capability {:.1f}, driver for CUDA {}.{}, NVRTC {}, cuBLASLt {}, {}",
        gpu.capability / 10.0, gpu.driver.version / 1000, gpu.driver.version % 1000 / 10,
        device_->compiler.version(), device_->blas.version(),
        device_->attention_library().description);
  }
  [[nodiscard]] std::vector<std::string> warnings() const override { return device_->warnings; }
  [[nodiscard]] int parallelism() const override {
    return std::max(device_->gpu.multiprocessors / 4, 1);
  }
  [[nodiscard]] int host_threads() const override { return threads_; }

  [[nodiscard]] bool has_kernel(const Composite& composite, Precision precision) const override {
    if (!tuned_ || composite.op != Op::attention) return tuned_;
    return rounds_products(device_->gpu, precision) && fuses_attention(composite);
  }

  [[nodiscard]] int64_t free_bytes() const override {
    return entered().gpu.free_bytes() + device_->arena_bytes();
  }
  [[nodiscard]] int64_t working_bytes(const Plan& plan,
                                      const Bindings& /*allocated*/) const override {
    return make_schedule(entered(), plan).arena_bytes;
  }

  [[nodiscard]] bool has_precision(Precision precision) const override {
    return precision == Precision::float32 || rounds_products(device_->gpu, precision);
  }
  [[nodiscard]] Precision fastest_precision() const override {
    return has_precision(Precision::bfloat16) ? Precision::bfloat16 : Precision::float32;
  }

  // Square products, larger until one takes long enough to fill the GPU.
  [[nodiscard]] double measure_flops(Precision precision) const override {
    double best = 0;
    double seconds = 0;
    for (int64_t n = 128; n <= 8192 && seconds < 1e-3 && 32 * n * n < free_bytes(); n *= 2) {
      Graph graph;
      const Tensor x = graph.input({"x", InputKind::data, {{1, 1, n, n}}});
      graph.set_output("y", linear(x, x));
      seconds = time_alone(graph, precision);
      best = std::max(best, count_flops(graph) / seconds);
    }
    return best;
  }

  [[nodiscard]] double measure_reading(int64_t bytes) const override {
    constexpr int64_t kWidth = 1024;
    const Shape shape{{1, 1, std::max<int64_t>(bytes / 4 / kWidth, 1), kWidth}};
    Graph graph;
    graph.set_output("y", row_sum(graph.input({"x", InputKind::data, shape})));
    return time_alone(graph, Precision::float32);
  }

  std::shared_ptr<Buffer> allocate(int64_t elements, DType type) override {
    return std::make_shared<CudaBuffer>(device_, elements, type);
  }

  std::unique_ptr<Executable> load(const Plan& plan, const Bindings& bindings) override {
    device_->gpu.enter();
    return make_executable(device_, plan, bindings);
  }

 private:
  [[nodiscard]] Device& entered() const {
    device_->gpu.enter();
    return *device_;
  }

  // The least seconds of a few runs of a graph of one instruction.
  [[nodiscard]] double time_alone(const Graph& graph, Precision precision) const {
    Plan plan = make_plan(graph);
    plan.precision = precision;
    const Program program = Workspace(std::make_shared<CudaBackend>(*this)).load(plan);
    double least = HUGE_VAL;
    for (int run = 0; run < 4; ++run)
      least = std::min(least, program.executable->time_instructions().front());
    return least;
  }

  int threads_;
  bool tuned_;
  std::shared_ptr<Device> device_;
};

}  // namespace
}  // namespace cuda

std::string cuda_build() {
  return fmt::format("CUDA {}.{}{}", CUDA_VERSION / 1000, CUDA_VERSION % 1000 / 10,
                     HEADWAY_CUDA_EXTRAS);
}

std::shared_ptr<Backend> make_cuda_backend(const CudaOptions& options) {
  return std::make_shared<cuda::CudaBackend>(options);
}

}  // namespace headway
