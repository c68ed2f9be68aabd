#include "arch/names.h"

#include <algorithm>

#include "arch/builtins.h"
#include "arch/lexer.h"
#include "arch/lower.h"
#include "arch/sizing.h"
#include "base/fail.h"
#include "base/settings.h"
#include "base/words.h"

namespace headway {
namespace {

using Form = Expression::Kind;
using Names = std::vector<std::string>;

const Setting* training_setting(std::string_view name) {
  constexpr std::string_view kPrefix = "train.";
  return name.starts_with(kPrefix) ? find_setting(name.substr(kPrefix.size())) : nullptr;
}

Names training_settings() {
  Names names;
  for (const Setting& setting : all_settings()) names.push_back(setting.definition());
  return names;
}

// Calls visit(expression, name, locals) for each use of a name. `Node` is Expression, const or not.
template <typename Node, typename Visit>
void walk(const Architecture& architecture, Node& e, Names& locals, const Visit& visit) {
  if (e.kind == Form::name || e.kind == Form::call) visit(e, e.text, locals);
  const size_t outer = locals.size();
  for (Node& child : e.children) {
    const bool in_pattern =
        e.kind == Form::sequence || (e.kind == Form::repeat && &child == e.children.data());
    if (in_pattern && child.kind == Form::name) {
      for (const std::string& block : blocks_named(architecture, child.text))
        visit(child, block, locals);
    } else {
      walk(architecture, child, locals, visit);
    }
    if (e.kind == Form::block && child.kind == Form::binding) locals.push_back(child.text);
  }
  locals.resize(outer);
}

// The same for a definition, but only for the names that are not its own parameters or bindings.
template <typename Whole, typename Visit>
void walk_globals(const Architecture& architecture, Whole& definition, const Visit& visit) {
  Names locals;
  const auto if_global = [&](auto& e, const std::string& name, const Names& bound) {
    if (std::ranges::count(bound, name) == 0) visit(e, name, bound);
  };
  for (auto& parameter : definition.parameters) {
    if (parameter.kind == Form::binding) walk(architecture, parameter, locals, if_global);
    locals.push_back(parameter.text);
  }
  walk(architecture, definition.body, locals, if_global);
}

}  // namespace

void check_names(const Architecture& architecture) {
  Names globals = builtin_names();
  for (const Definition& definition : architecture.definitions) {
    if (is_builtin_value(definition.name)) {
      refuse_at(definition.place,
                fmt::format("Headway supplies '{}'; choose another name", definition.name));
    }
    if (definition.name.starts_with("train.") &&
        !is_training_setting(original_name(definition.name))) {
      refuse_at(definition.place, fmt::format("'{}' is not a training setting; those are {}",
                                              definition.name, join(training_settings())));
    }
    globals.push_back(definition.name);
  }
  const std::set<std::string> known(globals.begin(), globals.end());
  const auto check = [&](const Expression& e, const std::string& name, const Names& locals) {
    if (known.contains(name) || find_builtin(name) != nullptr) return;
    globals.insert(globals.begin(), locals.begin(), locals.end());
    const std::string close = closest_name(name, globals);
    refuse_at(e.place, fmt::format("'{}' is not defined; {}", name,
                                   close.empty() ? "define it, or extend a file that does"
                                                 : "did you mean '" + close + "'?"));
  };
  for (const Definition& definition : architecture.definitions)
    walk_globals(architecture, definition, check);
}

std::set<std::string> names_used_by(const Architecture& architecture,
                                    const Definition& definition) {
  std::set<std::string> used;
  walk_globals(
      architecture, definition,
      [&](const Expression&, const std::string& name, const Names&) { used.insert(name); });
  return used;
}

bool redirect_own_name(Definition& definition, const std::string& name) {
  bool found = false;
  walk_globals({}, definition, [&](Expression& e, const std::string& used, const Names&) {
    if (used != definition.name) return;
    e.text = name;
    found = true;
  });
  return found;
}

int count_uses(const Expression& expression, std::string_view name) {
  const bool names = expression.kind == Form::name || expression.kind == Form::call;
  int uses = names && expression.text == name ? 1 : 0;
  for (const Expression& child : expression.children) uses += count_uses(child, name);
  return uses;
}

bool is_training_setting(std::string_view name) { return training_setting(name) != nullptr; }

bool is_training_text(std::string_view name) {
  return is_training_setting(name) && !training_setting(name)->is_number();
}

bool is_entry_point(std::string_view name) {
  return name == "logits" || name == "loss" || name == "pooled" || name == kTaskLogits ||
         name == kTaskLoss || name == kLearnsCopying || name == kShortnessCost ||
         name == kSizingRungs || name == kSizingFits || name == kSizingTokens ||
         is_training_setting(name) || is_counts_setting(name);
}

std::vector<std::string> blocks_named(const Architecture& architecture, const std::string& name) {
  if (architecture.find(name) != nullptr) return {name};
  Names letters;
  for (const char letter : name) {
    if (architecture.find(letters.emplace_back(1, letter)) == nullptr) return {name};
  }
  return letters;
}

}  // namespace headway
