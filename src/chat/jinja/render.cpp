#include "chat/jinja/render.h"

#include <algorithm>
#include <utility>

#include "chat/jinja/builtins.h"

namespace headway::jinja {
namespace {

// Work is counted in bytes that are made or compared.
constexpr int64_t kMostWork = int64_t{1} << 31;
constexpr int64_t kWorkOfAStep = 128;
constexpr int kDeepestCalls = 500;

class Renderer {
 public:
  enum class Flow : uint8_t { on, skip, leave };

  explicit Renderer(Scope names) {
    for (const char* name : kFunctions)
      names.try_emplace(name, Value{Value::Kind::function, 0, std::make_shared<const Text>(name)});
    scopes_.push_back(std::move(names));
  }

  Flow run(const std::vector<Statement>& statements, Text& out) {
    enter();
    Flow flow = Flow::on;
    for (size_t i = 0; flow == Flow::on && i < statements.size(); ++i)
      flow = run(statements[i], out);
    --depth_;
    return flow;
  }

 private:
  void spend(int64_t work) {
    work_ += work;
    if (work_ > kMostWork) refuse_error("it takes too long on these messages");
  }

  // Nothing leaves by an exception and then goes on.
  void enter() {
    spend(kWorkOfAStep);
    if (++depth_ > kDeepestCalls) refuse_error("it calls itself too deeply");
  }

  Flow run(const Statement& statement, Text& out) {
    switch (statement.kind) {
      case Statement::Kind::output: write(to_text(evaluate(statement.values[0])), out); break;
      case Statement::Kind::branch:
        return run(is_true(evaluate(statement.values[0])) ? statement.body : statement.otherwise,
                   out);
      case Statement::Kind::loop: return run_loop(statement, out);
      case Statement::Kind::assign: assign(statement, evaluate(statement.values[0])); break;
      case Statement::Kind::capture:
        assign(statement, text_value(written_by(statement.body)));
        break;
      case Statement::Kind::group: write(written_by(statement.body), out); break;
      case Statement::Kind::macro:
        if (scopes_.size() > 1) refuse_use("a macro within a loop or another macro");
        scopes_[0][statement.names[0]] = {.kind = Value::Kind::function,
                                          .text = std::make_shared<const Text>(statement.names[0]),
                                          .macro = &statement};
        break;
      case Statement::Kind::leave: return Flow::leave;
      case Statement::Kind::skip: return Flow::skip;
    }
    return Flow::on;
  }

  void write(const Text& text, Text& out) {
    spend(std::ssize(text.bytes));
    out.append(text);
  }

  // What it sets does not outlast it.
  Text written_by(const std::vector<Statement>& body) {
    Text text;
    scopes_.emplace_back();
    if (run(body, text) != Flow::on) refuse_use("break or continue outside the loop's own body");
    scopes_.pop_back();
    return text;
  }

  void assign(const Statement& statement, const Value& value) {
    const std::vector<std::string>& names = statement.names;
    if (!statement.owner.empty()) {
      const Value owner = look_up(statement.owner);
      if (owner.kind != Value::Kind::space) refuse_error("it sets a member of " + describe(owner));
      return set_member(owner, names[0], value);
    }
    const std::vector<Value> values = names.size() == 1 ? std::vector{value} : items_of(value);
    if (values.size() != names.size()) refuse_error("it unpacks the wrong number of values");
    for (size_t i = 0; i < names.size(); ++i) scopes_.back()[names[i]] = values[i];
  }

  Flow run_loop(const Statement& loop, Text& out) {
    std::vector<Value> items = items_of(evaluate(loop.values[0]));
    scopes_.emplace_back();
    const bool was_filtering = std::exchange(is_filtering_, true);
    std::erase_if(items, [&](const Value& item) {
      assign(loop, item);
      return !is_true(evaluate(loop.values[1]));
    });
    is_filtering_ = was_filtering;
    const int64_t count = std::ssize(items);
    // Jinja runs the `else` unless the body has once come to its end.
    bool has_ended = false;
    for (int64_t i = 0; i < count; ++i) {
      spend(8 * kWorkOfAStep);
      scopes_.back() = {
          {"loop", table_value({{"index", integer_value(i + 1)},
                                {"index0", integer_value(i)},
                                {"revindex", integer_value(count - i)},
                                {"revindex0", integer_value(count - i - 1)},
                                {"first", truth_value(i == 0)},
                                {"last", truth_value(i + 1 == count)},
                                {"length", integer_value(count)},
                                {"depth", integer_value(1)},
                                {"depth0", integer_value(0)},
                                {"previtem", i > 0 ? items[i - 1] : Value()},
                                {"nextitem", i + 1 < count ? items[i + 1] : Value()}})}};
      assign(loop, items[i]);
      const Flow flow = run(loop.body, out);
      if (flow == Flow::leave) break;
      has_ended = has_ended || flow == Flow::on;
    }
    scopes_.back().clear();
    const Flow flow = has_ended ? Flow::on : run(loop.otherwise, out);
    scopes_.pop_back();
    return flow;
  }

  // A macro sees its own names and the template's, and not its caller's.
  [[nodiscard]] Value look_up(const std::string& name) const {
    for (size_t i = scopes_.size(); i-- > 0;) {
      if (i > 0 && i < first_visible_) continue;
      if (const auto found = scopes_[i].find(name); found != scopes_[i].end()) return found->second;
    }
    return undefined_value(name);
  }

  Value call_macro(const Statement& macro, const Arguments& arguments) {
    const std::vector<std::string> parameters(macro.names.begin() + 1, macro.names.end());
    const auto given = bind_arguments(arguments, macro.names[0], parameters);
    const size_t callers = std::exchange(first_visible_, scopes_.size());
    scopes_.emplace_back();
    for (size_t i = 0; i < parameters.size(); ++i) {
      const Value value = given[i] ? *given[i] : evaluate(macro.values[i]);
      scopes_.back()[parameters[i]] = value;
    }
    Text text = written_by(macro.body);
    scopes_.pop_back();
    first_visible_ = callers;
    return text_value(std::move(text));
  }

  Value evaluate(const Expression& e) {
    enter();
    Value value = evaluate_lazily(e);
    // Jinja would see it change between the items.
    if (is_filtering_ && value.kind == Value::Kind::space)
      refuse_use("a namespace in a loop's condition");
    --depth_;
    return value;
  }

  // These forms may leave some of their children alone.
  Value evaluate_lazily(const Expression& e) {
    if (e.kind == Expression::Kind::literal) return e.value;
    if (e.kind == Expression::Kind::name) return look_up(e.text);
    if (e.kind == Expression::Kind::choice)
      return evaluate(e.children[is_true(evaluate(e.children[0])) ? 1 : 2]);
    if (e.kind == Expression::Kind::operation && (e.text == "and" || e.text == "or")) {
      const Value left = evaluate(e.children[0]);
      return is_true(left) == (e.text == "or") ? left : evaluate(e.children[1]);
    }
    std::vector<Value> values;
    for (const Expression& child : e.children) values.push_back(evaluate(child));
    Value result = combine(e, values);
    // A member, a length or a kind is found without a look at all that a list holds.
    const bool is_shallow = e.kind == Expression::Kind::member ||
                            (e.kind == Expression::Kind::test && values.size() == 1) ||
                            e.kind == Expression::Kind::negation || e.text == "length";
    for (const Value& value : values) spend(is_shallow && value.members ? 0 : weight_of(value));
    spend(is_shallow ? 0 : weight_of(result));
    return result;
  }

  Value combine(const Expression& e, const std::vector<Value>& values) {
    switch (e.kind) {
      case Expression::Kind::list: return list_value(values);
      case Expression::Kind::table: return table_of(values);
      case Expression::Kind::member: return member_of(values[0], values[1]);
      case Expression::Kind::slice: return slice_of(values[0], values[1], values[2], values[3]);
      case Expression::Kind::negation: return truth_value(!is_true(values[0]));
      case Expression::Kind::operation: return operate(e.text, values[0], values[1]);
      case Expression::Kind::method: return call_method(e.text, values[0], arguments_in(e, values));
      case Expression::Kind::filter:
        return apply_filter(e.text, values[0], arguments_in(e, values));
      case Expression::Kind::test:
        return truth_value(apply_test(e.text, values[0], arguments_in(e, values)));
      case Expression::Kind::call:
        if (values[0].kind != Value::Kind::function) refuse_use("a call of " + describe(values[0]));
        return values[0].macro != nullptr
                   ? call_macro(*values[0].macro, arguments_in(e, values))
                   : call_function(values[0].text->bytes, arguments_in(e, values));
      default: refuse_use(e.text);
    }
  }

  static Value table_of(const std::vector<Value>& values) {
    Entries entries;
    for (size_t i = 0; i < values.size(); i += 2) {
      const Text& key = as_text(values[i]);
      // A key does not remember that it was typed.
      if (key.typed.find('\1') != std::string::npos) refuse_use("a message as a key");
      entries.emplace_back(key.bytes, values[i + 1]);
    }
    return table_value(entries);
  }

  static Arguments arguments_in(const Expression& e, const std::vector<Value>& values) {
    const auto named = values.end() - std::ssize(e.keywords);
    Arguments arguments{std::vector<Value>(values.begin() + 1, named)};
    for (int64_t i = 0; i < std::ssize(e.keywords); ++i)
      arguments.by_name.emplace_back(e.keywords[i], named[i]);
    return arguments;
  }

  std::vector<Scope> scopes_;
  size_t first_visible_ = 1;
  int64_t work_ = 0;
  int depth_ = 0;
  bool is_filtering_ = false;
};

}  // namespace

Text render(const std::vector<Statement>& statements, Scope names) {
  Text out;
  if (Renderer(std::move(names)).run(statements, out) != Renderer::Flow::on)
    refuse_error("it has break or continue outside a loop");
  return out;
}

}  // namespace headway::jinja
