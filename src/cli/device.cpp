// The choice of a back end.
#include <cstdlib>

#include "backend/cpu/cpu.h"
#include "backend/cuda/cuda.h"
#include "backend/reference/reference.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cluster/agreement.h"
#include "selftest/selftest.h"
#include "support/fail.h"
#include "support/words.h"

namespace headway::cli {
namespace {

// A pass is remembered for this build, GPU, driver and libraries.
void check_before_first_use(const std::shared_ptr<Backend>& gpu, const fs::path& cache_folder) {
  const Cache cache(cache_folder);
  const std::string key = describe_build() + gpu->description() + gpu->versions();
  if (cache.read(key, "selftest")) return;
  print_note("device", gpu->description() + "; checking it once, before its first use");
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
std::shared_ptr<Backend> trusted_gpu(const CudaOptions& options) {
  try {
    std::shared_ptr<Backend> gpu = make_cuda_backend(options);
    check_before_first_use(gpu, options.cache_folder);
    return gpu;
  } catch (const Error& error) {
    std::error_code unreadable;
    const bool in_sight =
        std::getenv("CUDA_VISIBLE_DEVICES") == nullptr && fs::exists("/dev/nvidiactl", unreadable);
    if (in_sight || dynamic_cast<const NoGpu*>(&error) == nullptr) {
      print_note(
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

std::shared_ptr<Backend> Common::backend(const std::shared_ptr<const Cluster>& cluster) const {
  const CudaOptions for_gpu{threads, cache_folder, !inline_composites, cluster};
  if (device == "cuda") return make_cuda_backend(for_gpu);
  if (device == "reference") return make_reference_backend();
  if (device == "auto") {
    std::shared_ptr<Backend> gpu = trusted_gpu(for_gpu);
    if (cluster)
      check_agreement(*cluster,
                      {{"the device that --device auto finds", gpu ? "a GPU" : "the CPU"}});
    if (gpu) return gpu;
  } else if (device != "cpu") {
    refuse("--device is auto, cpu, cuda or reference, not '{}'", device);
  }
  return make_cpu_backend(
      {.threads = threads, .tuned_kernels = !inline_composites, .cluster = cluster});
}

}  // namespace headway::cli
