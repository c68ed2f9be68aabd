#include "arch/outline.h"

#include <algorithm>

#include "arch/evaluator.h"
#include "arch/sizing.h"
#include "base/fail.h"
#include "base/words.h"

namespace headway {
namespace {

using NameSet = std::set<std::string>;

// With all that their definitions mention, however indirectly.
NameSet closure_of(const Architecture& architecture, NameSet names) {
  for (std::vector<std::string> unread(names.begin(), names.end()); !unread.empty();) {
    const Definition* const definition = architecture.find(unread.back());
    unread.pop_back();
    if (definition == nullptr) continue;
    for (const std::string& name : names_used_by(architecture, *definition)) {
      if (names.insert(name).second) unread.push_back(name);
    }
  }
  return names;
}

void add_bindings(const Expression& e, NameSet& names) {
  if (e.kind == Expression::Kind::binding) names.insert(e.text);
  for (const Expression& child : e.children) add_bindings(child, names);
}

// Replaces each `if` by its chosen side, where the file's own settings decide it.
struct Folder {
  const Architecture& whole;
  const NameSet& pinned;  // settings that must go on working
  NameSet switches{};     // those that decided something

  void fold(Expression& e, const NameSet& locals) {
    for (Expression& child : e.children) fold(child, locals);
    if (e.kind != Expression::Kind::choice) return;
    const Definition condition{.name = "", .body = e.children[0]};
    const NameSet names = closure_of(whole, names_used_by(whole, condition));
    const auto is_settled = [&](const std::string& name) {
      if (locals.contains(name) || pinned.contains(name)) return false;
      // Training supplies the names with a dot, such as train.optimizer.
      if (whole.find(name) != nullptr) return name.find('.') == std::string::npos;
      return name == "true" || name == "false" || name == "choose";
    };
    if (!std::ranges::all_of(names, is_settled)) return;
    try {
      Graph graph;
      const Value value = Evaluator(whole, {}, Mode::training, graph).value_of(condition);
      if (!std::holds_alternative<double>(value)) return;
      e = Expression(e.children[std::get<double>(value) != 0 ? 1 : 2]);
    } catch (const InputError&) {
      return;  // it may be one that the model never reaches
    }
    for (const std::string& name : names) {
      if (whole.find(name) != nullptr && !whole.find(name)->is_function) switches.insert(name);
    }
  }
};

std::string line_of(const Definition& definition) {
  return definition.name + " = " + to_string(definition.body);
}

Architecture folded_and_pruned(const Architecture& whole) {
  NameSet roots = {"final"};
  for (const Definition& definition : whole.definitions) {
    if (is_entry_point(definition.name)) roots.insert(definition.name);
  }
  const NameSet mentioned = closure_of(whole, roots);
  // Training sets `pairs` from the data. Any other setting that stays in the file joins it.
  for (NameSet pinned = {"pairs"};;) {
    Architecture shown = whole;
    Folder folder{whole, pinned};
    for (Definition& definition : shown.definitions) {
      // To lose its mention of what it replaces would rename a definition's parameters.
      if (!mentioned.contains(definition.name) ||
          line_of(definition).find('@') != std::string::npos)
        continue;
      NameSet locals;
      for (const Expression& parameter : definition.parameters) locals.insert(parameter.text);
      add_bindings(definition.body, locals);
      folder.fold(definition.body, locals);
    }
    const NameSet used = closure_of(shown, roots);
    const size_t before = pinned.size();
    std::ranges::set_intersection(folder.switches, used, std::inserter(pinned, pinned.end()));
    if (pinned.size() > before) continue;

    if (!folder.switches.empty())
      shown.description.emplace_back(
          "# Switches that are built in below. To change one, give 'arch show' a --set:");
    for (const Definition& definition : whole.definitions) {
      if (folder.switches.contains(definition.name))
        shown.description.push_back("#   " + replace_all(line_of(definition), "\n", " "));
    }
    std::erase_if(shown.definitions, [&](const Definition& d) { return !used.contains(d.name); });
    return shown;
  }
}

}  // namespace

Architecture outline(const Architecture& architecture) {
  // Known by their code, as a stored model's definitions all come from one file.
  NameSet library;
  for (const std::string& name : list_libraries()) {
    for (const Definition& definition : definitions_of(name)) library.insert(line_of(definition));
  }
  Architecture sorted = architecture;
  std::ranges::stable_sort(sorted.definitions, {}, [&](const Definition& definition) {
    return std::tuple(sizes_a_run(definition), library.contains(line_of(definition)),
                      definition.is_function);
  });
  return folded_and_pruned(sorted);
}

}  // namespace headway
