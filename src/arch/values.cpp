#include "arch/values.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/fail.h"
#include "graph/ops.h"
#include "graph/primitive.h"

namespace headway {
namespace {

bool is_number(const Value& value) { return std::holds_alternative<double>(value); }

Value power(const Value& base, const Value& exponent, Graph& graph) {
  if (is_number(base) && is_number(exponent))
    return std::pow(std::get<double>(base), std::get<double>(exponent));
  const Tensor x = as_tensor(base, graph, "a base");
  if (is_number(exponent)) {
    const double n = std::get<double>(exponent);
    if (n < 0) return 1 / std::get<Tensor>(power(base, -n, graph));
    if (n == 0.5) return apply(Op::sqrt, x);
    if (n >= 1 && n <= 16 && n == std::floor(n)) {
      Tensor product = x;
      for (int i = 1; i < static_cast<int>(n); ++i) product = product * x;
      return product;
    }
  }
  return apply(Op::exp, apply(Op::log, x) * as_tensor(exponent, graph, "an exponent"));
}

}  // namespace

std::string describe(const Value& value) {
  if (is_number(value)) return fmt::format("the number {}", std::get<double>(value));
  if (const auto* tensor = std::get_if<Tensor>(&value))
    return "a tensor " + to_string(tensor->shape());
  if (std::holds_alternative<NumberList>(value)) return "a list";
  if (const auto* text = std::get_if<std::string>(&value))
    return fmt::format("the text \"{}\"", *text);
  return std::holds_alternative<Function>(value) ? "a function (call it with brackets)"
                                                 : "a layer pattern";
}

double as_number(const Value& value, std::string_view what) {
  if (!is_number(value) || std::isnan(std::get<double>(value))) {
    refuse("{} must be a number, but is {}", what, describe(value));
  }
  return std::get<double>(value);
}

int64_t as_integer(const Value& value, std::string_view what, int64_t lowest) {
  constexpr int64_t kHighest = 1'000'000'000;
  const double number = as_number(value, what);
  if (number != std::floor(number) || number < static_cast<double>(lowest) || number > kHighest) {
    refuse("{} must be a whole number from {} to {}, but is {}", what, lowest, kHighest, number);
  }
  return static_cast<int64_t>(number);
}

Tensor as_tensor(const Value& value, Graph& graph, std::string_view what) {
  if (is_number(value)) return graph.constant(as_number(value, what));
  if (!std::holds_alternative<Tensor>(value))
    refuse("{} must be a tensor or a number, but is {}", what, describe(value));
  return std::get<Tensor>(value);
}

Value apply_elementwise(Op op, const std::vector<Value>& operands, Graph& graph) {
  if (std::ranges::all_of(operands, is_number)) {
    Scalars numbers{};
    std::ranges::transform(operands, numbers.begin(),
                           [](const Value& x) { return std::get<double>(x); });
    return primitive(op).scalar(numbers);
  }
  Tensors tensors;
  for (const Value& operand : operands) tensors.push_back(as_tensor(operand, graph, "an operand"));
  return graph.add(op, tensors);
}

Value apply_operator(const std::string& symbol, const std::vector<Value>& operands, Graph& graph) {
  static const std::map<std::string, Op> direct = {{"+", Op::add},      {"-", Op::subtract},
                                                   {"*", Op::multiply}, {"/", Op::divide},
                                                   {"<", Op::less},     {"==", Op::equal}};
  const auto of = [&](Op op, const Value& a, const Value& b) {
    return apply_elementwise(op, {a, b}, graph);
  };
  const auto opposite = [&](const Value& x) { return of(Op::equal, x, 0.0); };
  const Value& a = operands.front();
  const Value& b = operands.back();
  if (operands.size() == 1)
    return symbol == "not" ? opposite(a) : apply_elementwise(Op::negate, operands, graph);
  if (std::holds_alternative<std::string>(a) && std::holds_alternative<std::string>(b) &&
      (symbol == "==" || symbol == "!=")) {
    return (std::get<std::string>(a) == std::get<std::string>(b)) == (symbol == "==") ? 1.0 : 0.0;
  }
  if (const auto found = direct.find(symbol); found != direct.end()) return of(found->second, a, b);
  if (symbol == ">") return of(Op::less, b, a);
  if (symbol == "<=") return opposite(of(Op::less, b, a));
  if (symbol == ">=") return opposite(of(Op::less, a, b));
  if (symbol == "!=") return opposite(of(Op::equal, a, b));
  if (symbol == "and") return opposite(of(Op::maximum, opposite(a), opposite(b)));
  if (symbol == "or") return opposite(of(Op::minimum, opposite(a), opposite(b)));
  if (symbol == "^") return power(a, b, graph);
  // "%". A true division: multiplying by a rounded reciprocal would misplace exact multiples.
  const Value divisor =
      is_number(a) || !is_number(b)
          ? b
          : broadcast(as_tensor(b, graph, "a divisor"), as_tensor(a, graph, "an operand").shape());
  return of(Op::subtract, a,
            of(Op::multiply, b, apply_elementwise(Op::floor, {of(Op::divide, a, divisor)}, graph)));
}

}  // namespace headway
