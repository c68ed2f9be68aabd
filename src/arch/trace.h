// What each part of an architecture turns out to be when it is evaluated.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "arch/lower.h"

namespace headway {

// An activation is a tensor with a value for each row of the batch.
struct Trace {
  struct Values {
    bool activations = false;
    bool others = false;

    [[nodiscard]] bool only_activations() const { return activations && !others; }
  };

  struct Use {
    Values result;
    std::vector<Values> arguments;
    std::set<const Expression*> call_sites;
    bool is_block = false;
    bool within_block = false;
    int height = 0;  // the longest chain of calls below it
  };

  std::map<const Expression*, Values> values;  // of the expressions that were evaluated at all
  std::map<const Expression*, std::set<const Definition*>> callees;
  std::map<const Definition*, Use> functions;
  std::vector<std::string> layers;  // the blocks of the pattern that was asked for

  // For an `if` that always went one way, the side that it took.
  [[nodiscard]] const Expression& resolved(const Expression& e) const {
    if (e.kind != Expression::Kind::choice) return e;
    const bool yes = values.contains(&e.children[1]);
    const bool no = values.contains(&e.children[2]);
    return yes == no ? e : resolved(e.children[yes ? 1 : 2]);
  }
};

// Over training and inference. It points into `architecture`.
Trace trace_evaluation(const Architecture& architecture, const Sizes& sizes,
                       const std::string& pattern = "layers");

}  // namespace headway
