#include "experiment/search/tidy.h"

#include <algorithm>
#include <functional>
#include <sstream>

#include "arch/names.h"
#include "base/fail.h"
#include "base/words.h"

namespace headway::search {
namespace {

using Form = Expression::Kind;

constexpr size_t kLongestLine = 90;

std::string code_of(const Definition* definition) {
  if (definition == nullptr) return "";
  Definition bare = *definition;
  bare.comment.clear();
  return to_string(bare);
}

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

// Every part of `e`, inner ones first.
void collect_parts(Expression& e, std::vector<Expression*>& parts) {
  for (Expression& child : e.children) collect_parts(child, parts);
  parts.push_back(&e);
}

// Each edit is tried on a copy, and kept if the graph stays the same.
class Tidier {
 public:
  Tidier(const Space& space, Phenotype phenotype)
      : space_(space), hash_(phenotype.hash), architecture_(std::move(phenotype.architecture)) {}

  Architecture run() {
    restore_definitions();
    for (size_t i = 0; i < architecture_.definitions.size(); ++i) {
      const Definition& definition = architecture_.definitions[i];
      if (code_of(&definition) == code_of(space_.base.find(definition.name))) continue;
      drop_fits(i);
      join_lines(i);
    }
    restore_definitions();
    return architecture_;
  }

 private:
  bool attempt(const std::function<void(std::vector<Definition>&)>& edit) {
    Architecture edited = architecture_;
    edit(edited.definitions);
    try {
      check_names(edited);
      if (hash_of(edited, space_.sizes) != hash_) return false;
    } catch (const InputError&) {
      return false;
    }
    architecture_ = std::move(edited);
    return true;
  }

  // Callers go before the library's functions, which are last, and are needed until they have.
  void restore_definitions() {
    for (size_t i = 0; i < architecture_.definitions.size(); ++i) {
      const std::string name = architecture_.definitions[i].name;
      const auto restore = [&](const Definition* wanted) {
        return code_of(wanted) == code_of(&architecture_.definitions[i]) ||
               attempt([&](auto& definitions) { definitions[i] = *wanted; });
      };
      if (const Definition* const original = space_.original.find(name)) {
        restore(original);
      } else if (attempt([&](auto& all) { all.erase(all.begin() + static_cast<ptrdiff_t>(i)); })) {
        --i;
      } else {
        restore(space_.base.find(name));
      }
    }
  }

  void drop_fits(size_t index) {
    const auto parts_of = [index](std::vector<Definition>& definitions) {
      std::vector<Expression*> parts;
      collect_parts(definitions[index].body, parts);
      std::erase_if(parts, [](Expression* e) { return e->kind != Form::call || e->text != "fit"; });
      return parts;
    };
    for (size_t i = parts_of(architecture_.definitions).size(); i-- > 0;) {
      attempt([&](auto& definitions) {
        Expression& call = *parts_of(definitions)[i];
        call = Expression(call.children[0]);
      });
    }
  }

  // A line that the search named, and that is read once, moves to where it is read.
  void join_lines(size_t index) {
    const auto body = [&]() -> Expression& { return architecture_.definitions[index].body; };
    for (size_t i = 0; body().kind == Form::block && i + 1 < body().children.size(); ++i) {
      const Expression line = body().children[i];
      const std::string& stem = space_.seed.stem;
      if (line.kind != Form::binding || !line.text.starts_with(stem) ||
          line.text.find_first_not_of("0123456789", stem.size()) != std::string::npos ||
          count_uses(body(), line.text) != 1)
        continue;
      const Expression& reader = *std::ranges::find_if(
          body().children, [&](const Expression& e) { return count_uses(e, line.text) > 0; });
      if (to_string(reader).size() + to_string(line.children[0]).size() > kLongestLine) continue;
      const bool joined = attempt([&](auto& definitions) {
        Expression& block = definitions[index].body;
        block.children.erase(block.children.begin() + static_cast<ptrdiff_t>(i));
        std::vector<Expression*> parts;
        collect_parts(block, parts);
        **std::ranges::find_if(parts, [&](Expression* e) {
          return e->kind == Form::name && e->text == line.text;
        }) = line.children[0];
      });
      if (joined) --i;
    }
    if (body().kind == Form::block && body().children.size() == 1)
      body() = Expression(body().children[0]);
  }

  const Space& space_;
  uint64_t hash_;
  Architecture architecture_;
};

}  // namespace

Architecture tidy(const Space& space, const Genome& genome) {
  return Tidier(space, express(space, genome)).run();
}

std::string file_for(Architecture architecture, const std::vector<std::string>& comment) {
  architecture.description.clear();
  for (const std::string& line : comment) architecture.description.push_back("# " + line);
  if (std::ranges::count(list_presets(), architecture.name, &Preset::name) == 0)
    return to_string(architecture);
  const Architecture preset = load_architecture(architecture.name);
  std::erase_if(architecture.definitions, [&](const Definition& definition) {
    return code_of(&definition) == code_of(preset.find(definition.name));
  });
  for (Definition& definition : architecture.definitions) definition.comment.clear();
  std::ranges::stable_sort(architecture.definitions, {}, &Definition::is_function);
  const std::string version = fmt::format("language {}\n", kLanguageVersion);
  return replace_all(to_string(architecture), version, version + "extends " + preset.name + "\n");
}

std::string difference(const Architecture& before, const Architecture& after) {
  std::string text;
  for (const Definition& definition : after.definitions) {
    const std::vector<std::string> old = lines_of(code_of(before.find(definition.name)));
    const std::vector<std::string> now = lines_of(code_of(&definition));
    if (old == now) continue;
    auto unseen = old.begin();
    std::string added;
    const auto catch_up = [&](auto until) {
      for (; unseen != until; ++unseen) text += "- " + *unseen + "\n";
      text += std::exchange(added, "");
    };
    for (const std::string& line : now) {
      const auto same = std::find(unseen, old.end(), line);
      if (same == old.end()) {
        added += "+ " + line + "\n";
        continue;
      }
      catch_up(same);
      text += "  " + *unseen++ + "\n";
    }
    catch_up(old.end());
  }
  return text;
}

}  // namespace headway::search
