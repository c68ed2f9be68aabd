// Checks on names that need no evaluation, and so also cover code that today's settings skip.
#pragma once

#include <set>
#include <string>

#include "arch/architecture.h"

namespace headway {

// Throws at the first name that nothing defines.
void check_names(const Architecture& architecture);

// The names that `definition` mentions, apart from its own parameters and bindings.
std::set<std::string> names_used_by(const Architecture& architecture, const Definition& definition);

// Where `definition` mentions its own name, it will mention `name`. False if it does so nowhere.
bool redirect_own_name(Definition& definition, const std::string& name);

// How often `expression` mentions or calls `name`.
int count_uses(const Expression& expression, std::string_view name);

// Such as train.lr.
bool is_training_setting(std::string_view name);

// Whether it is a training setting whose value is a text.
bool is_training_text(std::string_view name);

// Of a translator: see Constraint.
constexpr const char* kShortnessCost = "shortness_cost";

// Whether Headway itself reads the definition.
bool is_entry_point(std::string_view name);

// The blocks that a name in a layer pattern stands for: itself, or for "sff", each of its letters.
std::vector<std::string> blocks_named(const Architecture& architecture, const std::string& name);

}  // namespace headway
