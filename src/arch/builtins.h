// The functions and values that the language starts with.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "arch/lower.h"
#include "arch/values.h"
#include "graph/composites.h"

namespace headway {

// What statements have asked for, beside the values that they gave.
struct Effects {
  std::vector<Tensor> losses;
  std::map<std::string, std::vector<Tensor>> gauges;
};

// What a built-in may ask of the evaluator.
class BuildContext {
 public:
  virtual ~BuildContext() = default;
  virtual Graph& graph() = 0;
  [[nodiscard]] virtual const Sizes& sizes() const = 0;
  [[nodiscard]] virtual Mode mode() const = 0;
  // The number of the block being built, if any is.
  [[nodiscard]] virtual std::optional<int> layer() const = 0;
  // How many heads the innermost `branch` runs as, or 1.
  [[nodiscard]] virtual int64_t branches() const = 0;
  // A new parameter, named after the bindings that lead to it and then `suffix`.
  virtual Tensor parameter(const std::vector<int64_t>& dims, Input settings,
                           const std::string& suffix) = 0;
  virtual Effects& effects() = 0;
  virtual int64_t new_noise_stream() = 0;
  virtual Value stack(Value x, const Pattern& blocks) = 0;
};

struct BuiltinCall;

struct Builtin {
  struct Parameter {
    std::string name;
    std::optional<double> fallback{};
  };

  std::string name;
  std::vector<Parameter> parameters;
  std::function<Value(const BuiltinCall&)> run;
};

struct BuiltinCall {
  BuildContext& context;
  const Builtin& builtin;
  std::vector<Value> arguments;

  [[nodiscard]] std::string what(size_t i) const;
  [[nodiscard]] double number(size_t i) const { return as_number(arguments[i], what(i)); }
  [[nodiscard]] int64_t integer(size_t i, int64_t lowest) const {
    return as_integer(arguments[i], what(i), lowest);
  }
  [[nodiscard]] const std::string& text(size_t i) const;
  // The noise for the rate that argument `i` gives.
  [[nodiscard]] Dropout dropout(size_t i) const;
  [[nodiscard]] Tensor tensor(size_t i) const {
    return as_tensor(arguments[i], context.graph(), what(i));
  }
};

constexpr int64_t kAnyInteger = -1'000'000'000;

std::vector<Builtin> sequence_builtins();
std::vector<Builtin> training_builtins();

const Builtin* find_builtin(std::string_view name);
bool is_builtin_value(std::string_view name);
Value builtin_value(std::string_view name, BuildContext& context);
std::vector<std::string> builtin_names();

}  // namespace headway
