// The oracle: one primitive at a time, in float64, with plain loops. It reads only a plan's graph,
// so it shares no fusion, memory plan or kernel with the paths that it checks.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "backend/backend.h"

namespace headway {

using NamedValues = std::map<std::string, std::vector<double>>;

// The outputs and updates of `graph`, by name.
NamedValues evaluate_reference(const Graph& graph, const NamedValues& inputs);

std::shared_ptr<Backend> make_reference_backend();

}  // namespace headway
