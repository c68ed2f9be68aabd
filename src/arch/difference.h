// How the code of two architectures differs.
#pragma once

#include "arch/architecture.h"

namespace headway {

// Without its comment. Empty for none.
std::string code_of(const Definition* definition);

// The definitions of `after` that are not as in `before`, with + and - before the lines that
// differ.
std::string difference(const Architecture& before, const Architecture& after);

}  // namespace headway
