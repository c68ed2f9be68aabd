// The choice of a back end.
#include "backend/cpu/cpu.h"
#include "backend/reference/reference.h"
#include "cli/commands.h"
#include "support/fail.h"

namespace headway::cli {

std::shared_ptr<Backend> Common::backend(const std::shared_ptr<const Cluster>& cluster) const {
  if (device == "auto" || device == "cpu")
    return make_cpu_backend(
        {.threads = threads, .tuned_kernels = !inline_composites, .cluster = cluster});
  if (device == "reference") return make_reference_backend();
  if (device == "cuda") refuse("this build of Headway has no CUDA back end; use --device cpu");
  refuse("--device is auto, cpu, cuda or reference, not '{}'", device);
}

}  // namespace headway::cli
