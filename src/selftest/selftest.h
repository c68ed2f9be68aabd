// Checks of a back end against the reference: every family of kernels, and every preset.
#pragma once

#include <functional>

#include "arch/architecture.h"
#include "selftest/examples.h"

namespace headway::selftest {

struct Check {
  std::string family;  // of kernels, or a preset's name
  std::string name;
  Precision precision = Precision::float32;
  bool brief = false;  // it belongs to the short self-test
  // How far a back end is from the reference, as a share of the values' size.
  std::function<double(const std::shared_ptr<Backend>&)> measure;

  [[nodiscard]] double tolerance() const { return precision == Precision::float32 ? 2e-4 : 4e-2; }
};

std::vector<Check> all_checks();

struct Finding {
  Check check;
  double error = 0;
  std::string failure{};  // empty if it passed
};

// Whatever a check throws is its failure, and unless `brief` so is a warning of the back end's.
// Those of a precision that it lacks are left out, and so are all that follow the device's loss.
std::vector<Finding> run_checks(const std::shared_ptr<Backend>& backend, bool brief,
                                const std::function<void(double done)>& progress = {});

// Output `differentiated` of the graph, and all its gradients.
double graph_error(const std::shared_ptr<Backend>& backend, const Graph& graph,
                   const NamedValues& inputs, const std::string& differentiated,
                   Precision precision = Precision::float32);

}  // namespace headway::selftest
