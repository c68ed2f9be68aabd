#include "experiment/search/spaces/weight_edits.h"

#include <algorithm>
#include <array>

#include "arch/trace.h"
#include "base/fail.h"
#include "base/words.h"

namespace headway::search {
namespace {

constexpr std::array kWeightFactors = {0.1, 0.3, 3.0, 10.0};

// The definition of one of the space's shared weights, as the genome has it.
std::string shared_form(const Space& space, const Genome& genome, const std::string& name) {
  const auto edited = genome.weights.find(name);
  return edited != genome.weights.end() ? edited->second : to_string(space.base.find(name)->body);
}

// Nothing unless `form` is one call, or if that has no `std` to scale.
std::optional<std::string> with_scaled(const std::string& form, const std::string& argument,
                                       double factor) {
  using Kind = Expression::Kind;
  constexpr const char* kHole = "hole__";  // the parser takes no $
  Expression call = parse_value("weights", replace_all(form, "$", kHole), "a mutant");
  if (call.kind != Kind::call) return std::nullopt;
  const auto given = std::ranges::find_if(call.children, [&](const Expression& e) {
    return e.kind == Kind::binding && e.text == argument;
  });
  const Expression number{.number = factor};
  if (given != call.children.end()) {
    Expression& value = given->children[0];
    value = Expression{.kind = Kind::operation, .text = "*", .children = {value, number}};
  } else if (argument == "rate") {
    call.children.push_back({.kind = Kind::binding, .text = argument, .children = {number}});
  } else {
    return std::nullopt;
  }
  return replace_all(to_string(call), kHole, "$");
}

std::string scale_weights(const Space& space, Genome& genome, const std::string& argument,
                          RandomGenerator& random) {
  struct Site {
    std::string name;
    Instruction* line = nullptr;  // or else it is shared
  };
  std::vector<Site> sites;
  sites.reserve(space.shared_weights.size());
  for (const std::string& name : space.shared_weights) sites.push_back({name});
  for (Subprogram& program : genome.subprograms) {
    const std::vector<bool> live = live_instructions(program);
    for (size_t i = 0; i < live.size(); ++i) {
      Instruction& line = program.instructions[i];
      if (live[i] && line.form.starts_with("param("))
        sites.push_back({program.name + ": " + line.name, &line});
    }
  }
  if (sites.empty()) return "nothing";
  const Site site = random.pick(sites);
  const double factor = random.pick(kWeightFactors);
  const std::optional<std::string> scaled =
      with_scaled(site.line != nullptr ? site.line->form : shared_form(space, genome, site.name),
                  argument, factor);
  if (!scaled) return "nothing";
  (site.line != nullptr ? site.line->form : genome.weights[site.name]) = *scaled;
  return fmt::format("{} gets {} times its {}", site.name, factor, argument);
}

// A line that reads shared weights gets a copy of its own, or reads others in their place.
std::string change_sharing(const Space& space, Genome& genome, RandomGenerator& random) {
  struct Use {
    Subprogram* program;
    size_t place;
    std::string weights;
  };
  std::vector<Use> uses;
  for (Subprogram& program : genome.subprograms) {
    for (size_t place = 0; place < program.instructions.size(); ++place) {
      const std::string& form = program.instructions[place].form;
      for (const std::string& name : space.shared_weights) {
        if (renamed(form, name, "") != form) uses.push_back({&program, place, name});
      }
    }
  }
  if (uses.empty()) return "nothing";
  const auto [program, place, weights] = random.pick(uses);
  std::vector<Instruction>& lines = program->instructions;
  const std::string other = random.pick(space.shared_weights);
  const std::string own = other != weights ? other : new_name(*program, "own_" + weights);
  lines[place].form = renamed(lines[place].form, weights, own);
  if (other != weights) return fmt::format("{}: {} in place of {}", program->name, other, weights);
  lines.insert(lines.begin() + static_cast<ptrdiff_t>(place),
               {.name = own,
                .form = shared_form(space, genome, weights),
                .inputs = lines[place].inputs,
                .fixed = true});
  return fmt::format("{}: a copy of {}", program->name, weights);
}

}  // namespace

std::vector<std::string> shared_weights_of(const Architecture& architecture, const Sizes& sizes) {
  const Trace trace = trace_evaluation(architecture, sizes);
  std::vector<std::string> names;
  for (const Definition& definition : architecture.definitions) {
    const Expression& body = definition.body;
    // One that has been replaced has a name that cannot be written.
    if (!definition.is_function && body.kind == Expression::Kind::call && body.text == "param" &&
        trace.values.contains(&body) && definition.name.find_first_of(".@") == std::string::npos)
      names.push_back(definition.name);
  }
  return names;
}

std::string mutate_weights(const Space& space, Genome& genome, RandomGenerator& random) {
  switch (random.below(3)) {
    case 0: return scale_weights(space, genome, "rate", random);
    case 1: return scale_weights(space, genome, "std", random);
    default: return change_sharing(space, genome, random);
  }
}

}  // namespace headway::search
