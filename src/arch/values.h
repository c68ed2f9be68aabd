// What an expression evaluates to. Everything but a tensor is known while the graph is built.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "arch/syntax.h"
#include "graph/graph.h"

namespace headway {

struct Builtin;

// One of the two is set.
struct Function {
  const Definition* defined = nullptr;
  const Builtin* builtin = nullptr;
};

using Pattern = std::vector<Function>;
using NumberList = std::vector<double>;
using Value = std::variant<double, Tensor, NumberList, std::string, Function, Pattern>;

// Each throws if the value is something else, saying that `what` had to be this.
double as_number(const Value& value, std::string_view what);
int64_t as_integer(const Value& value, std::string_view what, int64_t lowest);
Tensor as_tensor(const Value& value, Graph& graph, std::string_view what);  // numbers too
std::string describe(const Value& value);

// An element-wise primitive, on numbers if all the operands are numbers.
Value apply_elementwise(Op op, const std::vector<Value>& operands, Graph& graph);
Value apply_operator(const std::string& symbol, const std::vector<Value>& operands, Graph& graph);

}  // namespace headway
