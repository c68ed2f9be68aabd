#include "arch/sizing.h"

#include <algorithm>

#include "arch/names.h"

namespace headway {
namespace {

bool mentions_sizing(const Expression& e) {
  const bool names = e.kind == Expression::Kind::name || e.kind == Expression::Kind::call;
  return (names && is_sizing_name(e.text)) || std::ranges::any_of(e.children, mentions_sizing);
}

}  // namespace

bool is_sizing_name(std::string_view name) {
  return name.starts_with("sizing.") || name.starts_with("run.") || name.starts_with(kGivenPrefix);
}

bool is_sized(const Definition& definition) {
  return is_sizing_name(definition.name) || mentions_sizing(definition.body);
}

bool sizes_a_run(const Definition& definition) {
  return is_sizing_name(definition.name) ||
         (is_training_setting(definition.name) && is_sized(definition));
}

void set_number(Architecture& architecture, std::string_view name, double value) {
  const auto found = std::ranges::find(architecture.definitions, name, &Definition::name);
  if (found != architecture.definitions.end())
    found->body = {.place = found->place, .number = value};
}

Architecture fix_sizes(Architecture architecture, const Architecture& told, const Sizes& sizes) {
  std::set<std::string> of_the_run;
  for (Definition& definition : architecture.definitions) {
    const std::string& name = definition.name;
    if (!is_sized(definition)) continue;
    if (sizes_a_run(definition)) of_the_run.insert(name);
    if (is_sizing_name(name)) {
      definition = *told.find(name);
    } else if (const std::optional<double> value = number_of(told, name, sizes)) {
      set_number(architecture, name, *value);
    }
  }
  // What a function or a tensor mentions has to stay.
  for (size_t removed = 1; removed > 0;) {
    std::set<std::string> used;
    for (const Definition& definition : architecture.definitions)
      used.merge(names_used_by(architecture, definition));
    removed = std::erase_if(architecture.definitions, [&](const Definition& definition) {
      return of_the_run.contains(definition.name) && !used.contains(definition.name);
    });
  }
  return architecture;
}

}  // namespace headway
