#pragma once

#include "backend/cuda/device.h"

namespace headway::cuda {

// Compiles the plan's kernels. `run` queues the work and returns at once.
std::unique_ptr<Executable> make_executable(const std::shared_ptr<Device>& device, const Plan& plan,
                                            const Bindings& bindings);

}  // namespace headway::cuda
