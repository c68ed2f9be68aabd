#include "command/device.h"

#include <cstdlib>

#include "backend/cpu/cpu.h"
#include "backend/cuda/cuda.h"
#include "backend/reference/reference.h"
#include "base/cache.h"
#include "base/fail.h"
#include "base/machine.h"
#include "base/words.h"
#include "cluster/agreement.h"
#include "selftest/selftest.h"

namespace headway {
namespace {

// A pass is remembered for this build, GPU, driver and libraries.
void check_before_first_use(const std::shared_ptr<Backend>& gpu, const fs::path& cache_folder,
                            TrainObserver& observer) {
  const Cache cache(cache_folder);
  const std::string key = describe_build() + gpu->description() + gpu->versions();
  if (cache.read(key, "selftest")) return;
  observer.note("device", gpu->description() + "; checking it once, before its first use");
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
std::shared_ptr<Backend> trusted_gpu(const CudaOptions& options, TrainObserver& observer) {
  try {
    std::shared_ptr<Backend> gpu = make_cuda_backend(options);
    check_before_first_use(gpu, options.cache_folder, observer);
    return gpu;
  } catch (const Error& error) {
    std::error_code unreadable;
    const bool in_sight =
        std::getenv("CUDA_VISIBLE_DEVICES") == nullptr && fs::exists("/dev/nvidiactl", unreadable);
    if (in_sight || dynamic_cast<const NoGpu*>(&error) == nullptr) {
      observer.note(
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

std::shared_ptr<Backend> make_backend(const DeviceOptions& device, TrainObserver& observer,
                                      const std::shared_ptr<const Cluster>& cluster) {
  const auto& [name, threads, inline_composites, cache_folder] = device;
  const CudaOptions for_gpu{threads, cache_folder, !inline_composites, cluster};
  if (name == "cuda") return make_cuda_backend(for_gpu);
  if (name == "reference") return make_reference_backend();
  if (name == "auto") {
    std::shared_ptr<Backend> gpu = trusted_gpu(for_gpu, observer);
    if (cluster)
      check_agreement(*cluster,
                      {{"the device that --device auto finds", gpu ? "a GPU" : "the CPU"}});
    if (gpu) return gpu;
  } else if (name != "cpu") {
    refuse("--device is auto, cpu, cuda or reference, not '{}'", name);
  }
  return make_cpu_backend(
      {.threads = threads, .tuned_kernels = !inline_composites, .cluster = cluster});
}

// A GPU would compile kernels for every mutant, so it is used only when it is asked for.
DeviceOptions worker_device(DeviceOptions device) {
  device.threads = 1;
  if (device.name == "auto") device.name = "cpu";
  return device;
}

// They share four fifths of the memory with any other workers on this machine. A GPU has one.
std::unique_ptr<search::Workers> make_workers(const fs::path& program, const fs::path& folder,
                                              const DeviceOptions& device, TrainObserver& observer,
                                              const Cluster& cluster) {
  const bool on_gpu = device.name == "cuda";
  if (on_gpu && cluster.ranks_on_this_machine() > 1)
    refuse("a search uses one GPU on each machine; start one rank on each");
  const int count = cluster.size() > 1 || on_gpu ? 1
                    : device.threads > 0         ? device.threads
                                                 : available_threads();
  const int64_t free = on_gpu ? make_backend(device, observer)->free_bytes() : available_memory();
  const int64_t memory = free / 5 * 4 / count / cluster.ranks_on_this_machine();
  return search::make_local_workers(
      {program.string(), "search", "worker", "--folder", fs::absolute(folder).string(), "--memory",
       std::to_string(memory), "--device", device.name},
      count);
}

}  // namespace headway
