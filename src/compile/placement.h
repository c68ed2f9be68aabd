// The static memory plan.
#pragma once

#include "compile/plan.h"

namespace headway {

constexpr int64_t kBufferAlignment = 64;

// Turns the node numbers that fusion left in the operands into buffers. Updates are written in
// place where nothing still needs the old value, and temporaries share one arena.
void place_buffers(Plan& plan);

}  // namespace headway
