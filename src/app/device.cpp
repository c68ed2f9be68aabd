#include "app/device.h"

#include <cstdlib>

#include "app/checks.h"
#include "backend/cpu/cpu.h"
#include "backend/cuda/cuda.h"
#include "backend/reference/reference.h"
#include "base/cache.h"
#include "base/fail.h"
#include "base/words.h"
#include "cluster/agreement.h"
#include "selftest/selftest.h"

namespace headway::app {
namespace {

// A pass is remembered for this build, GPU, driver and libraries.
void check_before_first_use(const std::shared_ptr<Backend>& gpu, const fs::path& cache_folder,
                            Logger& logger) {
  const Cache cache(cache_folder);
  const std::string key = describe_build() + gpu->description() + gpu->versions();
  if (cache.read(key, "selftest")) return;
  logger.note("device", gpu->description() + "; checking it once, before its first use");
  for (const auto& [check, error, failure] : selftest::run_checks(gpu, true)) {
    if (failure.empty()) continue;
    fail(
        "it fails the check '{}, {}' ({}); please report what 'headway selftest --device cuda' "
        "prints",
        check.family, check.name, failure);
  }
  cache.write(key, "selftest", "passed");
}

// Null, and with a warning if the machine has one, unless a GPU can be trusted.
std::shared_ptr<Backend> trusted_gpu(const CudaOptions& options, Logger& logger) {
  try {
    std::shared_ptr<Backend> gpu = make_cuda_backend(options);
    check_before_first_use(gpu, options.cache_folder, logger);
    return gpu;
  } catch (const Error& error) {
    std::error_code unreadable;
    const bool in_sight =
        std::getenv("CUDA_VISIBLE_DEVICES") == nullptr && fs::exists("/dev/nvidiactl", unreadable);
    if (in_sight || dynamic_cast<const NoGpu*>(&error) == nullptr) {
      logger.note(
          "warning",
          fmt::format("there is a GPU, but this runs on the CPU, as {}. --device cpu hides this",
                      error.what()));
    }
    return nullptr;
  }
}

}  // namespace

std::string describe_build() {
  std::vector<std::string> backends = {fmt::format("cpu ({})", join(cpu_instruction_sets()))};
  if (!cuda_build().empty()) backends.push_back(fmt::format("cuda ({})", cuda_build()));
  backends.emplace_back("reference");
#ifdef HEADWAY_MPI
  constexpr const char* kRanks = "with";
#else
  constexpr const char* kRanks = "without";
#endif
  return fmt::format("headway {}\nback ends: {}; {} MPI", HEADWAY_VERSION, join(backends), kRanks);
}

std::optional<Storage> storage_named(const std::string& name) {
  if (name.empty()) return std::nullopt;
  if (name == "f32") return Storage::f32;
  if (name == "bf16") return Storage::bf16;
  if (name == "q8") return Storage::q8;
  if (name == "q4") return Storage::q4;
  refuse("--weights is f32, bf16, q8 or q4, not '{}'", name);
}

std::shared_ptr<Backend> make_backend(const DeviceOptions& device, Logger& logger) {
  const auto& [name, threads, cache_folder, inline_composites, cluster, weights, pins] = device;
  check_range("--threads", threads, 0, 1024);
  const std::optional<Storage> storage = storage_named(weights);
  const bool needs_cpu = storage.value_or(Storage::f32) != Storage::f32;
  if (needs_cpu && (name == "cuda" || name == "reference"))
    refuse("--weights {} is for the CPU, and cannot be used with --device {}", weights, name);
  const CudaOptions for_gpu{threads, cache_folder, !inline_composites, cluster};
  if (name == "cuda") return make_cuda_backend(for_gpu);
  if (name == "reference") return make_reference_backend();
  if (name == "auto" && !needs_cpu) {
    std::shared_ptr<Backend> gpu = trusted_gpu(for_gpu, logger);
    if (cluster)
      check_agreement(*cluster,
                      {{"the device that --device auto finds", gpu ? "a GPU" : "the CPU"}});
    if (gpu) return gpu;
  } else if (name != "cpu" && name != "auto") {
    refuse("--device is auto, cpu, cuda or reference, not '{}'", name);
  }
  return make_cpu_backend({.threads = threads,
                           .tuned_kernels = !inline_composites,
                           .cluster = cluster,
                           .weights = storage,
                           .pins = pins});
}

}  // namespace headway::app
