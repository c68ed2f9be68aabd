// Running a template.
#pragma once

#include <map>

#include "chat/jinja/syntax.h"

namespace headway::jinja {

using Scope = std::map<std::string, Value>;

// Throws if it takes far more work than a chat can need.
Text render(const std::vector<Statement>& statements, Scope names);

}  // namespace headway::jinja
