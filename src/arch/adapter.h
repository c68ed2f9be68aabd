// LoRA: a matrix W stays as it is, and x W becomes x W + (alpha / rank) x A B.
#pragma once

#include <array>
#include <set>
#include <string>

namespace headway {

class Graph;
struct Input;

// After the name of W [inputs, outputs]. A is [inputs, rank], and B is [rank, outputs].
constexpr const char* kLoraA = ".lora_a";
constexpr const char* kLoraB = ".lora_b";

struct Adapter {
  int64_t rank = 0;  // 0 if there is none
  double alpha = 0;
  std::set<std::string> matrices{};
  std::string base{};  // the public model that the frozen weights are, if they are one

  explicit operator bool() const { return rank > 0; }
  [[nodiscard]] double scale() const { return alpha / static_cast<double>(rank); }
};

// Whether the parameter is of a task's head.
bool is_head(std::string_view name);
// Or else it is frozen.
bool learns_in_adapter(std::string_view name);

// The A and the B of a matrix.
std::array<Input, 2> adapter_factors(const Input& matrix, int64_t rank);
Graph with_adapter(Graph graph, const Adapter& adapter);

}  // namespace headway
