// The public tasks that Headway knows by name.
#pragma once

#include <string>
#include <vector>

#include "tasks/labelled/head.h"

namespace headway::labelled {

struct Benchmark {
  std::string name;
  std::vector<std::string> texts;  // columns
  // For each label, its name in the original files and then others that mean the same.
  std::vector<std::vector<std::string>> labels;
  std::vector<std::string> metrics;  // see scores.h

  [[nodiscard]] Output output() const {
    if (!labels.empty()) return Output::label;
    return name == "squad" ? Output::span : Output::choice;
  }
};

const std::vector<Benchmark>& benchmarks();
// Null for an empty name. Throws if it is unknown.
const Benchmark* find_benchmark(const std::string& name);

}  // namespace headway::labelled
