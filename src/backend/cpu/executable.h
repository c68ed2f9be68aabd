// A plan as a list of tasks for the CPU.
#pragma once

#include <memory>

#include "backend/backend.h"
#include "backend/cpu/memory.h"
#include "backend/cpu/tasks.h"

namespace headway::cpu {

struct Teams {
  Team exact;
  Team products;                           // at the plan's precision
  std::shared_ptr<const Cluster> cluster;  // that exchanges go through
};

// What the plan needs beside its named buffers.
int64_t working_floats(const Plan& plan, const Bindings& allocated, const Teams& teams);

// `working` is shared with other plans, and grows if it has to.
std::unique_ptr<Executable> make_executable(const Plan& plan, const Bindings& bindings,
                                            const Teams& teams, std::shared_ptr<Memory> working);

}  // namespace headway::cpu
