// An architecture cut down to what a reader needs.
#pragma once

#include "arch/architecture.h"

namespace headway {

// The same model, with only the definitions that it uses: its own values, then its own functions,
// then the libraries', then any rule that sizes it. Switches that only choose the side of an `if`
// become a comment.
Architecture outline(const Architecture& architecture);

}  // namespace headway
