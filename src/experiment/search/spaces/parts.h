// The space of parts: whole definitions of other architectures, in place of the seed's.
#pragma once

#include "arch/lower.h"

namespace headway::search {

struct Part {
  std::string name{};  // such as "activate from gelu"
  std::string text{};  // its definitions, with those that they need
};

// Of the user's `files`, then of the default architecture, then of the other presets, with
// those most like the seed first. Many will not fit the seed. The definitions that are `fixed`
// stay, and so do the seed's sizes and its recipe.
std::vector<Part> list_parts(const Architecture& seed, const Sizes& sizes,
                             const std::vector<std::string>& files,
                             const std::vector<std::string>& fixed);

}  // namespace headway::search
