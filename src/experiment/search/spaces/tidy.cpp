#include "experiment/search/spaces/tidy.h"

#include <algorithm>
#include <functional>

#include "arch/difference.h"
#include "arch/names.h"
#include "base/fail.h"
#include "base/words.h"

namespace headway::search {
namespace {

using Form = Expression::Kind;

constexpr size_t kLongestLine = 90;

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
        return wanted == nullptr || code_of(wanted) == code_of(&architecture_.definitions[i]) ||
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

}  // namespace headway::search
