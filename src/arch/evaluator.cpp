#include "arch/evaluator.h"

#include <algorithm>
#include <charconv>

#include "arch/branches.h"
#include "arch/lexer.h"
#include "base/fail.h"
#include "base/words.h"

namespace headway {
namespace {

using Form = Expression::Kind;

constexpr int kDeepestEvaluation = 400;
constexpr int64_t kMostSteps = 2'000'000;

// An error whose message already starts with its place.
class PlacedError : public InputError {
 public:
  using InputError::InputError;
};

// The argument given for each of `names`, if one was.
std::vector<std::optional<Value>> match_arguments(
    const std::string& function, const std::vector<std::string>& names,
    const std::vector<std::pair<std::string, Value>>& arguments) {
  const auto signature = [&] { return fmt::format("{}({})", function, join(names)); };
  if (arguments.size() > names.size())
    refuse("{} cannot take {} arguments; remove some", signature(), arguments.size());
  std::vector<std::optional<Value>> matched(names.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    const auto& [name, value] = arguments[i];
    const size_t slot = name.empty() ? i : std::ranges::find(names, name) - names.begin();
    if (slot == names.size())
      refuse("{} has no parameter '{}'; use one of those names", signature(), name);
    if (matched[slot]) refuse("{} is given '{}' twice; remove one", signature(), names[slot]);
    matched[slot] = value;
  }
  return matched;
}

[[noreturn]] void refuse_missing(const std::string& function, const std::vector<std::string>& names,
                                 size_t i) {
  refuse("{}({}) needs a value for '{}'; add it to the call", function, join(names), names[i]);
}

Function as_function(const Value& value, const std::string& name) {
  const auto* const function = std::get_if<Function>(&value);
  if (function == nullptr) refuse("'{}' is {}, and cannot be called", name, describe(value));
  return *function;
}

// The highest N for which `e` mentions name@N, or -1.
int replaced_version(const Expression& e, std::string_view name) {
  int version = -1;
  if (e.kind != Form::text && e.text.size() > name.size() && original_name(e.text) == name)
    std::from_chars(&e.text[name.size() + 1], e.text.data() + e.text.size(), version);
  for (const Expression& child : e.children)
    version = std::max(version, replaced_version(child, name));
  return version;
}

bool holds_activation(const Value& value) {
  const auto* const tensor = std::get_if<Tensor>(&value);
  return tensor != nullptr && is_activation(*tensor);
}

void record(Trace::Values& seen, const Value& value) {
  (holds_activation(value) ? seen.activations : seen.others) = true;
}

}  // namespace

Evaluator::Evaluator(const Architecture& architecture, const Sizes& sizes, Mode mode, Graph& graph,
                     Trace* trace)
    : architecture_(architecture), sizes_(sizes), mode_(mode), graph_(graph), trace_(trace) {
  for (const Definition& definition : architecture.definitions) {
    definitions_[definition.name] = &definition;
    const std::string_view name = original_name(definition.name);
    int version = replaced_version(definition.body, name);
    for (const Expression& parameter : definition.parameters)
      version = std::max(version, replaced_version(parameter, name));
    if (version >= 0) version_marks_[&definition] = fmt::format("v{}", version + int64_t{1});
  }
}

Value Evaluator::value_of(const Definition& definition) {
  if (definition.is_function) return Function{.defined = &definition};
  if (const auto known = values_.find(definition.name); known != values_.end())
    return known->second;
  if (!unfinished_.insert(&definition).second) {
    refuse("'{}' is defined in terms of itself; write its value out", definition.name);
  }
  // A shared value belongs to no layer, whichever asks for it first.
  const auto scope = std::exchange(scope_, {std::string(original_name(definition.name))});
  if (version_marks_.contains(&definition)) scope_.push_back(version_marks_.at(&definition));
  const auto unmarked_scopes = std::exchange(unmarked_scopes_, {});
  const auto layer = std::exchange(layer_, std::nullopt);
  const auto call_sites = std::exchange(call_sites_, {});
  const auto calls = std::exchange(calls_, {});
  const int64_t branches = std::exchange(branches_, 1);
  Locals locals;
  Value value = evaluate(definition.body, locals);
  branches_ = branches;
  calls_ = calls;
  scope_ = scope;
  unmarked_scopes_ = unmarked_scopes;
  layer_ = layer;
  call_sites_ = call_sites;
  unfinished_.erase(&definition);
  return values_[definition.name] = std::move(value);
}

// A fault inside an inherited function is often the caller's, so name the user's own line too.
std::string Evaluator::blame(const Place& place) const {
  const auto own = std::find_if(call_sites_.rbegin(), call_sites_.rend(), [&](const Place* site) {
    return *site->file == architecture_.name;
  });
  if (*place.file == architecture_.name || own == call_sites_.rend()) return to_string(place);
  return fmt::format("{}: in {}", to_string(**own), to_string(place));
}

Value Evaluator::evaluate(const Expression& e, Locals& locals) {
  try {
    if (++depth_ > kDeepestEvaluation) {
      refuse("calls and expressions nest more than {} deep here; flatten them", kDeepestEvaluation);
    }
    if (++steps_ > kMostSteps || graph_.size() > kMostNodes) {
      refuse(
          "the model is too large to build: the limits are {} primitives and {} evaluation steps",
          kMostNodes, kMostSteps);
    }
    Value value = evaluate_unguarded(e, locals);
    if (trace_ != nullptr) record(trace_->values[&e], value);
    --depth_;
    return value;
  } catch (const PlacedError&) {
    throw;
  } catch (const InputError& error) {
    throw PlacedError(fmt::format("{}: {}", blame(e.place), error.what()));
  }
}

Value Evaluator::evaluate_unguarded(const Expression& e, Locals& locals) {
  switch (e.kind) {
    case Form::number: return e.number;
    case Form::text: return e.text;
    case Form::name: return look_up(e.text, locals);
    case Form::list: {
      NumberList numbers;
      for (const Expression& child : e.children)
        numbers.push_back(as_number(evaluate(child, locals), "an item of a list"));
      return numbers;
    }
    case Form::call: return evaluate_call(e, locals);
    case Form::operation: {
      std::vector<Value> operands;
      for (const Expression& child : e.children) operands.push_back(evaluate(child, locals));
      graph_.set_origin(blame(e.place));
      return apply_operator(e.text, operands, graph_);
    }
    case Form::choice: {
      const double condition = as_number(evaluate(e.children[0], locals),
                                         "the condition of 'if' (for tensors, use 'where')");
      return evaluate(e.children[condition != 0 ? 1 : 2], locals);
    }
    case Form::block: return evaluate_block(e, locals);
    case Form::binding: return evaluate(e.children[0], locals);
    case Form::sequence:
    case Form::repeat: return evaluate_pattern(e);
  }
  return {};
}

Value Evaluator::evaluate_block(const Expression& block, Locals locals) {
  Value value;
  for (const Expression& statement : block.children) {
    const bool binds = statement.kind == Form::binding;
    if (binds) scope_.push_back(statement.text);
    value = evaluate(statement, locals);
    if (!binds) continue;
    scope_.pop_back();
    locals[statement.text] = value;
  }
  return value;
}

Value Evaluator::evaluate_call(const Expression& e, Locals& locals) {
  const Function function = as_function(look_up(e.text, locals), e.text);
  if (function.builtin != nullptr && function.builtin->name == "branch" && e.children.size() == 2 &&
      std::ranges::count(e.children, Form::binding, &Expression::kind) == 0)
    return evaluate_branches(e, locals);
  if (trace_ != nullptr && function.defined != nullptr) {
    trace_->callees[&e].insert(function.defined);
    trace_->functions[function.defined].call_sites.insert(&e);
  }
  Arguments arguments;
  for (const Expression& child : e.children) {
    arguments.emplace_back(child.kind == Form::binding ? child.text : "", evaluate(child, locals));
  }
  graph_.set_origin(blame(e.place));
  call_sites_.push_back(&e.place);
  Value value = call(function, arguments);
  call_sites_.pop_back();
  return value;
}

Value Evaluator::evaluate_branches(const Expression& e, Locals locals) {
  const int64_t count = as_integer(evaluate(e.children[0], locals), "the 'count' of branch", 1);
  if (count > kMostBranches) refuse("there are at most {} branches, not {}", kMostBranches, count);
  int64_t heads = 0;
  for (auto& [name, value] : locals) {
    if (!holds_activation(value) || count_uses(e.children[1], name) == 0) continue;
    value = fan_out(std::get<Tensor>(value), count);
    heads = std::max(heads, std::get<Tensor>(value).shape()[kHead]);
  }
  if (heads == 0) refuse("a branch must use one of its function's own tensors");
  const int64_t outer = std::exchange(branches_, heads);
  const Tensor each = as_tensor(evaluate(e.children[1], locals), graph_, "a branch");
  branches_ = outer;
  return count == 1 ? each : join_heads(each, heads / count);
}

Pattern Evaluator::evaluate_pattern(const Expression& e) {
  Pattern blocks;
  const auto append = [&](const Pattern& more) {
    blocks.insert(blocks.end(), more.begin(), more.end());
    if (blocks.size() > kMostBlocks) refuse("a pattern has at most {} blocks", kMostBlocks);
  };
  Locals none;
  if (e.kind == Form::name) {
    for (const std::string& name : blocks_named(architecture_, e.text)) {
      const Value value = look_up(name, none);
      append(std::holds_alternative<Pattern>(value) ? std::get<Pattern>(value)
                                                    : Pattern{as_function(value, name)});
    }
  } else if (e.kind == Form::repeat) {
    const Pattern part = evaluate_pattern(e.children[0]);
    const int64_t count =
        as_integer(evaluate(e.children[1], none), "'" + to_string(e.children[1]) + "'", 0);
    for (int64_t i = 0; i < count && !part.empty(); ++i) append(part);
  } else {
    for (const Expression& child : e.children) append(evaluate_pattern(child));
  }
  return blocks;
}

Value Evaluator::look_up(const std::string& name, const Locals& locals) {
  if (const auto local = locals.find(name); local != locals.end()) return local->second;
  if (const auto global = definitions_.find(name); global != definitions_.end())
    return value_of(*global->second);
  if (const Builtin* const builtin = find_builtin(name)) return Function{.builtin = builtin};
  return builtin_value(name, *this);  // check_names has ruled out anything else
}

Value Evaluator::call(const Function& function, const Arguments& arguments) {
  const std::string_view name = function.builtin != nullptr
                                    ? std::string_view(function.builtin->name)
                                    : original_name(function.defined->name);
  const bool is_marked = version_marks_.contains(function.defined);
  if (!is_marked && !unmarked_scopes_.contains(name)) return call_in_scope(function, arguments);
  const auto [unmarked, is_outermost] = unmarked_scopes_.emplace(name, scope_);
  const auto scope = std::exchange(scope_, unmarked->second);
  if (is_marked) scope_.push_back(version_marks_.at(function.defined));
  Value value = call_in_scope(function, arguments);
  scope_ = scope;
  if (is_outermost) unmarked_scopes_.erase(name);
  return value;
}

Value Evaluator::call_in_scope(const Function& function, const Arguments& arguments) {
  std::vector<std::string> names;
  if (function.builtin != nullptr) {
    const Builtin& builtin = *function.builtin;
    for (const Builtin::Parameter& parameter : builtin.parameters) names.push_back(parameter.name);
    BuiltinCall filled{*this, builtin, {}};
    for (const std::optional<Value>& given : match_arguments(builtin.name, names, arguments)) {
      const std::optional<double> fallback = builtin.parameters[filled.arguments.size()].fallback;
      if (!given && !fallback) refuse_missing(builtin.name, names, filled.arguments.size());
      filled.arguments.push_back(given.value_or(fallback.value_or(0)));
    }
    return builtin.run(filled);
  }

  const Definition& definition = *function.defined;
  for (const Expression& parameter : definition.parameters) names.push_back(parameter.text);
  Locals locals;
  for (const std::optional<Value>& given : match_arguments(definition.name, names, arguments)) {
    const Expression& parameter = definition.parameters[locals.size()];
    if (!given && parameter.kind != Form::binding)
      refuse_missing(definition.name, names, locals.size());
    Value value = given ? *given : evaluate(parameter, locals);
    locals[parameter.text] = std::move(value);
  }
  if (!calls_.insert(&definition).second) {
    refuse("'{}' calls itself; to repeat something, use a layer pattern", definition.name);
  }
  Value value = evaluate_body(definition, locals);
  calls_.erase(&definition);
  return value;
}

Value Evaluator::evaluate_body(const Definition& function, Locals& locals) {
  if (trace_ == nullptr) return evaluate(function.body, locals);
  Trace::Use& use = trace_->functions[&function];
  use.within_block = use.within_block || layer_.has_value();
  use.arguments.resize(function.parameters.size());
  for (size_t i = 0; i < use.arguments.size(); ++i)
    record(use.arguments[i], locals.at(function.parameters[i].text));
  const int outer = std::exchange(height_, 0);
  Value value = evaluate(function.body, locals);
  record(use.result, value);
  use.height = std::max(use.height, height_);
  height_ = std::max(outer, use.height + 1);
  return value;
}

Tensor Evaluator::parameter(const std::vector<int64_t>& dims, Input settings,
                            const std::string& suffix) {
  const std::string path = join(scope_, ".") + (suffix.empty() ? "" : "." + suffix);
  std::string name;
  do {
    const int count = ++parameter_counts_[path];
    name = count == 1 ? path : fmt::format("{}_{}", path, count);
  } while (!parameter_names_.insert(name).second);
  settings.name = name;
  settings.kind = InputKind::parameter;
  settings.shape = plain_shape(dims);
  settings.rank = static_cast<int>(dims.size());
  return graph_.input(settings);
}

Value Evaluator::stack(Value x, const Pattern& blocks) {
  const std::optional<int> outer = layer_;
  for (size_t i = 0; i < blocks.size(); ++i) {
    layer_ = static_cast<int>(i);
    scope_.push_back(std::to_string(i));
    if (trace_ != nullptr && blocks[i].defined != nullptr)
      trace_->functions[blocks[i].defined].is_block = true;
    x = call(blocks[i], {{"", x}});
    scope_.pop_back();
  }
  layer_ = outer;
  return x;
}

}  // namespace headway
