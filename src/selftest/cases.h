// One small graph for each primitive, and for each way of using it that has a kernel of its own.
#pragma once

#include <functional>
#include <map>

#include "selftest/examples.h"

namespace headway::selftest {

// Batch, time, heads and width.
struct Size {
  int64_t b, t, h, c;

  [[nodiscard]] Shape full() const { return activations(b, t, h, c); }
  [[nodiscard]] Shape per_row() const { return activations(b, t, h, 1); }
};

using Build = std::function<Tensor(Example&, const Size&)>;

struct Case {
  std::string family;
  Build build;
};

const std::map<std::string, Case>& cases();

}  // namespace headway::selftest
