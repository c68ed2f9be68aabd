#include "experiment/search/spaces/parts.h"

#include <algorithm>
#include <set>

#include "arch/difference.h"
#include "arch/names.h"
#include "arch/sizing.h"
#include "arch/trace.h"
#include "base/fail.h"
#include "base/files.h"
#include "base/words.h"
#include "tasks/text/text_task.h"
#include "train/sizing.h"

namespace headway::search {
namespace {

using Names = std::vector<std::string>;

// The members of each are of no use apart.
const std::vector<Names>& groups() {
  static const std::vector<Names> all = {{kCountsOrder, kCountsCache}, {"logits", "loss"}};
  return all;
}

// Makes `name(x)` just `x`.
void unwrap_calls(Expression& e, const std::string& name) {
  for (Expression& child : e.children) unwrap_calls(child, name);
  if (e.kind == Expression::Kind::call && e.text == name && e.children.size() == 1 &&
      e.children[0].kind != Expression::Kind::binding)
    e = Expression(e.children[0]);
}

// A line that served a switch's other side is left as `p = 0` or `turn = identity`.
void drop_idle_lines(Expression& block) {
  std::vector<Expression>& lines = block.children;
  for (int64_t i = std::ssize(lines) - 2; i >= 0; --i) {
    if (lines[i].kind != Expression::Kind::binding) continue;
    const std::string name = lines[i].text;
    const Expression& value = lines[i].children[0];
    const bool is_identity = value.kind == Expression::Kind::name && value.text == "identity";
    const auto binds_it = [&](const Expression& line) {
      return line.kind == Expression::Kind::binding && line.text == name;
    };
    if ((!is_identity && value.kind != Expression::Kind::number) ||
        std::ranges::count_if(lines, binds_it) > 1)
      continue;
    for (int64_t later = i + 1; is_identity && later < std::ssize(lines); ++later)
      unwrap_calls(lines[later], name);
    if (count_uses(block, name) == 0) lines.erase(lines.begin() + i);
  }
  if (lines.size() == 1 && lines[0].kind != Expression::Kind::binding) block = Expression(lines[0]);
}

Expression without_dead_sides(const Expression& e, const Trace& trace) {
  const Expression& live = trace.resolved(e);
  Expression copy = live;
  for (size_t i = 0; i < live.children.size(); ++i)
    copy.children[i] = without_dead_sides(live.children[i], trace);
  if (copy.kind == Expression::Kind::block) drop_idle_lines(copy);
  return copy;
}

// With each `if` that always goes one way resolved, so that a part brings no switches with it.
Architecture as_it_runs(const Architecture& architecture, const Sizes& sizes) {
  const Trace trace = trace_evaluation(architecture, sizes);
  Architecture folded = architecture;
  for (size_t i = 0; i < folded.definitions.size(); ++i)
    folded.definitions[i].body = without_dead_sides(architecture.definitions[i].body, trace);
  for (Definition& definition : folded.definitions) {
    if (!is_counts_setting(definition.name)) continue;
    set_number(folded, definition.name,
               number_of(architecture, definition.name, sizes).value_or(0));
  }
  return folded;
}

// A file that extends nothing is laid over the seed, as `extends` would.
Architecture load_parts(const std::string& file, const Architecture& seed) {
  if (!fs::is_regular_file(file)) refuse("--parts {}: there is no such file", file);
  const std::string text = read_architecture(file);
  if (!parse_file(text, file).parents.empty()) return load_architecture(file);
  return with_file(seed, text, file);
}

class PartLister {
 public:
  PartLister(const Architecture& seed, const Sizes& sizes, Names fixed)
      : written_(seed), seed_(as_it_runs(seed, sizes)), sizes_(sizes), fixed_(std::move(fixed)) {
    for (const Definition& range : with_library(seed, "ranges").definitions) {
      const std::string name = range.name.substr(range.name.find('.') + 1);
      if (range.name.starts_with(kRangePrefix) && !is_counts_setting(name)) fixed_.push_back(name);
    }
    // The second guards the text, and is no matter of speed.
    fixed_.insert(fixed_.end(), {"size", kCountsLeast});
  }

  // Of a user's file, only what the file itself defines. False if that has no place in the seed.
  bool add(const Architecture& whole, const std::string& source, bool is_file) {
    Architecture donor = as_it_runs(unsized(whole), sizes_);
    // Code that the two share is no part, however differently they use it.
    for (Definition& definition : donor.definitions) {
      const std::string& name = definition.name;
      if (!is_counts_setting(name) && code_of(whole.find(name)) == code_of(written_.find(name)))
        definition.body = seed_.find(name)->body;
    }
    Names roles;
    for (const Definition& definition : donor.definitions) {
      if ((!is_file || is_from_file(definition)) && is_role(donor, definition))
        roles.push_back(definition.name);
    }
    if (is_file && roles.size() > 1) add_part(donor, roles, source);
    for (const std::string& role : roles) {
      const auto group = std::ranges::find_if(
          groups(), [&](const Names& names) { return std::ranges::count(names, role) > 0; });
      add_part(donor, group == groups().end() ? Names{role} : *group, source);
    }
    return !roles.empty();
  }

  std::vector<Part> parts;

 private:
  [[nodiscard]] bool differs(const Definition& definition) const {
    return code_of(&definition) != code_of(seed_.find(definition.name));
  }

  // A switch is one, but a number that is worked out belongs to its own model.
  [[nodiscard]] bool is_role(const Architecture& donor, const Definition& definition) const {
    const std::string& name = definition.name;
    if (std::ranges::count(fixed_, name) > 0 || !differs(definition)) return false;
    if (is_counts_setting(name)) return seed_.find(name) == nullptr;
    if (seed_.find(name) == nullptr || name.find_first_of(".@") != std::string::npos) return false;
    if (definition.is_function || definition.body.children.empty()) return true;
    try {
      return !number_of(donor, name, sizes_);
    } catch (const InputError&) {
      return false;  // its model never asks for it
    }
  }

  // With what the seed lacks, and if `deep`, the functions that the seed has in another form.
  void gather(const Architecture& donor, const std::string& name, bool deep,
              std::map<std::string, std::string>& taken) const {
    const Definition* const definition = donor.find(name);
    if (definition == nullptr || !taken.emplace(name, code_of(definition)).second) return;
    for (const std::string& used : names_used_by(donor, *definition)) {
      const Definition* const theirs = donor.find(used);
      if (theirs != nullptr &&
          (seed_.find(used) == nullptr || (deep && theirs->is_function && differs(*theirs))))
        gather(donor, used, deep, taken);
    }
  }

  void add_part(const Architecture& donor, Names roles, const std::string& source) {
    std::erase_if(roles, [&](const std::string& role) {
      return donor.find(role) == nullptr || std::ranges::count(fixed_, role) > 0;
    });
    for (const bool deep : {false, true}) {
      std::map<std::string, std::string> taken;
      for (const std::string& role : roles) gather(donor, role, deep, taken);
      std::string text;
      for (const auto& [name, code] : taken) text += code + "\n";
      if (!texts_.insert(text).second) continue;
      parts.push_back({fmt::format("{} from {}{}", join(roles, " and "), source,
                                   deep ? ", with what it calls" : ""),
                       text});
    }
  }

  const Architecture& written_;
  Architecture seed_;
  const Sizes& sizes_;
  Names fixed_;
  std::set<std::string> texts_;
};

}  // namespace

std::vector<Part> list_parts(const Architecture& seed, const Sizes& sizes, const Names& files,
                             const Names& fixed) {
  PartLister lister(seed, sizes, fixed);
  for (const std::string& file : files) {
    if (!lister.add(load_parts(file, seed), file, true))
      refuse("--parts {}: it changes no function, pattern or switch that {} has", file, seed.name);
  }
  // A preset that differs little from the seed has parts that were made for it.
  std::multimap<size_t, Architecture> presets;
  for (const Preset& preset : list_presets()) {
    const Architecture donor = load_architecture(preset.name);
    if (donor.find(kTaskLogits) != nullptr) continue;  // a classifier
    presets.emplace(preset.name == kDefaultArchitecture ? 0 : difference(seed, donor).size(),
                    donor);
  }
  for (const auto& [distance, donor] : presets) {
    try {
      lister.add(donor, donor.name, false);
    } catch (const InputError&) {
      continue;  // it needs another vocabulary or context
    }
  }
  return lister.parts;
}

}  // namespace headway::search
