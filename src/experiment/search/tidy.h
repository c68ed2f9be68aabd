// From a genome to a file that a person can read.
#pragma once

#include "experiment/search/space.h"

namespace headway::search {

// The same graph as `express` gives, in as few changes to the original architecture as will do.
Architecture tidy(const Space& space, const Genome& genome);

// A file that extends the preset of the architecture's name, or else holds all of it.
std::string file_for(Architecture architecture, const std::vector<std::string>& comment);

// The definitions of `after` that are not as in `before`, with + and - before the lines that
// differ.
std::string difference(const Architecture& before, const Architecture& after);

}  // namespace headway::search
