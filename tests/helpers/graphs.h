// Comparing the paths that should agree.
#pragma once

#include <string>
#include <vector>

#include "backend/cpu/cpu.h"
#include "selftest/examples.h"

namespace headway::testing {

using namespace selftest;  // NOLINT(google-build-using-namespace)

// Within `tolerance` of the largest expected value. Infinities and NaNs must be in the same places.
void expect_close(const std::vector<double>& actual, const std::vector<double>& expected,
                  double tolerance, const std::string& what = "");

// The gradients of `y` with respect to every parameter, in float64.
void expect_gradients_match_differences(const Example& example, Tensor y);

// Every instruction set, on one and on three threads, with composites recognised and without,
// against the reference: all outputs and updates, and the gradients of output `differentiated`.
void expect_cpu_matches_reference(const Graph& graph, const NamedValues& inputs,
                                  const std::string& differentiated, double tolerance = 2e-5);
void expect_cpu_matches_reference(const Example& example, Tensor y, double tolerance = 2e-5);

int count_nodes(const Graph& graph, Op op);

}  // namespace headway::testing
