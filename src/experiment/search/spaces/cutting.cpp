// Primer's conceptual initialisation, for any architecture: its functions become the subprograms.
#include <algorithm>
#include <cmath>
#include <regex>

#include "arch/builtins.h"
#include "arch/names.h"
#include "arch/trace.h"
#include "base/fail.h"
#include "base/words.h"
#include "experiment/search/spaces/mutation.h"
#include "experiment/search/spaces/space.h"

namespace headway::search {
namespace {

using Form = Expression::Kind;

// What a local name stands for in the subprogram.
struct Local {
  Expression value;
  bool is_state = false;
};
using Scope = std::map<std::string, Local>;

Expression named(const std::string& name) { return {.kind = Form::name, .text = name}; }

// The parts of `e` that were evaluated, and that name or call something.
void collect_mentions(const Expression& e, const Trace& trace,
                      std::vector<const Expression*>& found) {
  if ((e.kind == Form::name || e.kind == Form::call) && trace.values.contains(&e))
    found.push_back(&e);
  for (const Expression& child : e.children) collect_mentions(child, trace, found);
}

std::vector<const Expression*> mentions_of(const Definition& definition, const Trace& trace) {
  std::vector<const Expression*> found;
  collect_mentions(definition.body, trace, found);
  return found;
}

// The values that lead into the blocks and out of them. The logits are left alone if training goes
// round them, as a sampled softmax does.
bool joins_embedding_to_head(const Definition& value, const Architecture& architecture,
                             const Trace& trace) {
  const auto mentions = [&](const Definition& definition, const char* name) {
    return std::ranges::count(mentions_of(definition, trace), name, &Expression::text) > 0;
  };
  const Definition* const loss = architecture.find("loss");
  if (value.name == "logits") return loss == nullptr || mentions(*loss, "logits");
  return !value.is_function && (value.name == "final" || mentions(value, "stack"));
}

class Cutter {
 public:
  Cutter(const Architecture& architecture, const Trace& trace, bool unwrap, Genome& genome)
      : trace_(trace), unwrap_(unwrap), genome_(genome) {
    for (const Definition& primitive : definitions_of("primitives"))
      left_whole_.insert(architecture.find(primitive.name));
    left_whole_.insert({architecture.find("square"), architecture.find("mean")});
  }

  // Callers must come before what they call.
  void cut(const Definition& function) {
    const Trace::Use& use = trace_.functions.at(&function);
    if (left_whole_.contains(&function) || !use.within_block || !use.result.only_activations() ||
        (is_identity(function) && !use.is_block))
      return;
    program_ = {.name = function.name, .is_block = use.is_block};
    Scope scope;
    std::vector<std::string> written;
    bool callable = true;
    for (const Expression& parameter : function.parameters) {
      const bool is_state = use.arguments[written.size()].only_activations();
      written.push_back(to_string(parameter));
      scope[parameter.text] = {named(parameter.text), is_state};
      if (is_state) program_.arguments.push_back(parameter.text);
      if (parameter.kind == Form::binding) continue;
      ++program_.arity;
      callable = callable && is_state;
    }
    if (program_.arguments.empty()) return;
    if (!callable) program_.arity = 0;
    program_.parameters = join(written);
    cut_body(function.body, scope);
  }

  // Its arguments are the activations that it reads from other definitions.
  void cut_value(const Definition& value, const Architecture& architecture) {
    program_ = {.name = value.name};
    Scope scope;
    for (const Expression* e : mentions_of(value, trace_)) {
      if (e->kind == Form::name && gives_state(*e) && architecture.find(e->text) != nullptr &&
          scope.emplace(e->text, Local{named(e->text), true}).second)
        program_.arguments.push_back(e->text);
    }
    if (gives_state(value.body) && !scope.empty()) cut_body(value.body, scope);
  }

 private:
  void cut_body(const Expression& body, const Scope& scope) {
    taken_.clear();
    for (const auto& [name, local] : scope) taken_.insert(name);
    const std::string result = state_of(body, scope, "", !program_.parameters.empty());
    if (program_.instructions.empty() || program_.instructions.back().name != result)
      add({.form = "$1", .inputs = {result}}, "");
    genome_.subprograms.push_back(program_);
  }

  [[nodiscard]] bool gives_state(const Expression& e) const {
    const auto seen = trace_.values.find(&e);
    return seen != trace_.values.end() && seen->second.only_activations();
  }

  [[nodiscard]] bool is_identity(const Definition& function) const {
    const Expression& body = trace_.resolved(function.body);
    return body.kind == Form::name &&
           std::ranges::count(function.parameters, body.text, &Expression::text) > 0;
  }

  [[nodiscard]] const Definition* callee_of(const Expression& e) const {
    const auto seen = trace_.callees.find(&e);
    return seen != trace_.callees.end() && seen->second.size() == 1 ? *seen->second.begin()
                                                                    : nullptr;
  }

  // The name of the parameter that argument `i` of a call is for, if that is known.
  [[nodiscard]] std::string parameter_for(const Expression& call, size_t i) const {
    if (call.kind != Form::call) return "";
    if (call.children[i].kind == Form::binding) return call.children[i].text;
    if (const Definition* const callee = callee_of(call)) return callee->parameters[i].text;
    const Builtin* const builtin = find_builtin(call.text);
    return builtin != nullptr && i < builtin->parameters.size() ? builtin->parameters[i].name : "";
  }

  // A state is named even if no name is `wanted`.
  std::string add(Instruction instruction, const std::string& wanted) {
    if (!wanted.empty() || !instruction.fixed) {
      instruction.name = !wanted.empty() && taken_.insert(wanted).second
                             ? wanted
                             : new_name(program_, genome_.stem);
    }
    if (instruction.inputs.empty()) instruction.inputs = {program_.arguments[0]};
    if (instruction.inputs.size() == 1) instruction.inputs.push_back(instruction.inputs[0]);
    return program_.instructions.emplace_back(std::move(instruction)).name;
  }

  // `e` with a hole for each state. With `lift`, its parts that give activations become states.
  Expression with_holes(const Expression& given, Scope scope, bool lift, Instruction& owner) {
    const auto hole = [&](const std::string& state) {
      return named(fmt::format("${}", slot_for(owner.inputs, state) + 1));
    };
    const Expression& e = trace_.resolved(given);
    const auto local = scope.find(e.text);
    if (e.kind == Form::name && local != scope.end())
      return local->second.is_state ? hole(local->second.value.text) : local->second.value;
    Expression copy = e;
    if (e.kind == Form::call && local != scope.end()) copy.text = local->second.value.text;
    // These decide for themselves whether and how their parts are evaluated.
    lift = lift && e.kind != Form::choice && e.kind != Form::block &&
           (e.kind != Form::call || e.text != "branch");
    for (size_t i = 0; i < e.children.size(); ++i) {
      const Expression& child = e.children[i];
      copy.children[i] = lift && child.kind != Form::binding && gives_state(child)
                             ? hole(state_of(child, scope, "", false))
                             : with_holes(child, scope, lift && child.kind == Form::binding, owner);
      if (e.kind == Form::block && child.kind == Form::binding) scope.erase(child.text);
    }
    return copy;
  }

  // Moves the instruction's constant and its count of outputs into the banks.
  void use_banks(const Expression& original, const Scope& scope, Expression& form,
                 Instruction& owner) {
    const bool computes = form.kind == Form::operation || form.text == "max" || form.text == "min";
    for (size_t i = 0; i < form.children.size(); ++i) {
      Expression& part =
          form.children[i].kind == Form::binding ? form.children[i].children[0] : form.children[i];
      const auto mentions = [&](const auto& local) {
        return count_uses(original.children[i], local.first) > 0;
      };
      // The very small and the very large are guards, not choices.
      if (computes && part.kind == Form::number &&
          (part.number == 0 || std::abs(std::log10(std::abs(part.number))) <= 3)) {
        owner.constant = slot_for(genome_.constants, part.number);
        part = named("$c");
        return;
      }
      if (parameter_for(original, i) == "outputs" && std::ranges::none_of(scope, mentions)) {
        owner.dimension = slot_for(genome_.dimensions, to_string(part));
        part = named("$d");
      }
    }
  }

  Local local_for(const Expression& e, const Scope& scope, const std::string& name) {
    if (gives_state(e)) return {named(state_of(e, scope, name, false)), true};
    Instruction helper{.fixed = true};
    const Expression value = with_holes(e, scope, false, helper);
    if (value.kind == Form::number || (value.kind == Form::name && helper.inputs.empty()))
      return {value};
    helper.form = to_string(value);
    return {named(add(helper, name))};
  }

  std::string state_of_block(const Expression& block, Scope scope) {
    Local last;
    for (const Expression& statement : block.children) {
      const bool binds = statement.kind == Form::binding;
      last =
          local_for(binds ? statement.children[0] : statement, scope, binds ? statement.text : "");
      if (binds) scope[statement.text] = last;
    }
    return last.value.text;
  }

  Scope arguments_of(const Expression& call, const Scope& scope) {
    Scope inner;
    for (size_t i = 0; i < call.children.size(); ++i) {
      const Expression& child = call.children[i];
      const Expression& value = child.kind == Form::binding ? child.children[0] : child;
      const std::string name = parameter_for(call, i);
      inner[name] = local_for(value, scope, gives_state(value) ? "" : name);
    }
    for (const Expression& parameter : callee_of(call)->parameters) {
      if (inner.contains(parameter.text)) continue;
      Local fallback = local_for(parameter.children[0], inner, parameter.text);
      inner[parameter.text] = std::move(fallback);
    }
    return inner;
  }

  // Adds the instructions of `given`, which gives an activation, and names the state that holds it.
  std::string state_of(const Expression& given, const Scope& scope, const std::string& name,
                       bool is_whole_body) {
    const Expression& e = trace_.resolved(given);
    if (e.kind == Form::block) return state_of_block(e, scope);
    if (const Definition* const callee = callee_of(e); callee != nullptr && unwrap_) {
      const Trace::Use& use = trace_.functions.at(callee);
      const bool only_here = is_whole_body && use.call_sites.size() == 1 && !use.is_block;
      if (is_identity(*callee) || (only_here && left_whole_.insert(callee).second))
        return state_of(callee->body, arguments_of(e, scope), name, is_whole_body);
    }
    Instruction instruction;
    Expression form = with_holes(e, scope, true, instruction);
    const std::string plain = to_string(form);
    if (plain == "$1" || plain == "$1 * 1" || plain == "$1 + 0") return instruction.inputs[0];
    if (form.kind == Form::operation || form.kind == Form::call)
      use_banks(e, scope, form, instruction);
    instruction.form = plain == "$1 " + e.text + " $2" ? "$1 " + e.text + " fit($2, $1)"  //
                                                       : to_string(form);
    return add(instruction, name);
  }

  const Trace& trace_;
  bool unwrap_;
  Genome& genome_;
  std::set<const Definition*> left_whole_;  // the primitives, and those that a caller took in
  Subprogram program_;
  std::set<std::string> taken_;
};

}  // namespace

Genome genome_of(const Architecture& architecture, const Sizes& sizes, bool unwrap) {
  constexpr size_t kFewestDimensions = 6;
  const Trace trace = trace_evaluation(architecture, sizes);
  Genome genome;
  genome.constants = {0, 0.125};
  genome.layers = trace.layers;
  genome.stem = 't';
  const std::string text = to_string(architecture);
  while (std::regex_search(text, std::regex("\\b" + genome.stem + "[0-9]+\\s*[=,)(]")))
    genome.stem += "_";

  std::vector<const Definition*> functions;
  for (const Definition& definition : architecture.definitions) {
    if (trace.functions.contains(&definition)) functions.push_back(&definition);
  }
  std::ranges::stable_sort(functions, std::greater(),
                           [&](const Definition* f) { return trace.functions.at(f).height; });
  Cutter cutter(architecture, trace, unwrap, genome);
  for (const Definition& definition : architecture.definitions) {
    if (joins_embedding_to_head(definition, architecture, trace))
      cutter.cut_value(definition, architecture);
  }
  for (const Definition* function : functions) cutter.cut(*function);

  for (const int eighths : {8, 1, 32, 16, 4, 2}) {
    if (genome.dimensions.size() < kFewestDimensions)
      slot_for(genome.dimensions, relative_dimension(architecture, eighths));
  }
  return genome;
}

}  // namespace headway::search
