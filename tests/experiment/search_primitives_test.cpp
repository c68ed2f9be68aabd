// The values of the functions that Primer's primitives are written with, worked out by hand.
#include <gtest/gtest.h>

#include "arch/lower.h"
#include "helpers/files.h"
#include "helpers/graphs.h"

namespace headway::testing {
namespace {

// Of `body`, where x has the rows [1, -2], [2, -4] and [3, -6]. Each row is padded to 4 channels.
Graph graph_for(const std::string& body) {
  const std::string text = "extends basics, primitives\nfn body(x) {\n" + body +
                           "\n}\nlogits = slice(body(tokens * (1 - 3 * range(2))), 0, 4)\n";
  return keep_output(lower(parse_architecture(text, "own"), {4, 3, 1}, Mode::inference),
                     kLogitsOutput, false);
}

// The elements of every parameter count up from 1.
std::vector<double> rows_for(const std::string& body) {
  const Graph graph = graph_for(body);
  NamedValues inputs = {{kTokensInput, {1, 2, 3}}};
  for (const Input& parameter : parameters_of(graph)) {
    for (int64_t i = 0; i < parameter.shape.size(); ++i)
      inputs[parameter.name].push_back(static_cast<double>(i + 1));
  }
  return evaluate_reference(graph, inputs).at(kLogitsOutput);
}

TEST(SearchPrimitives, ComputeWhatTheirNamesSay) {
  for (const auto& [body, rows] : std::map<std::string, std::vector<double>>{
           {"cum_sum(x)", {1, -2, 0, 0, 3, -6, 0, 0, 6, -12, 0, 0}},
           {"cum_prod(x)", {1, -2, 0, 0, 2, 8, 0, 0, 6, -48, 0, 0}},
           {"row_min(x)", {-2, 0, 0, 0, -4, 0, 0, 0, -6, 0, 0, 0}},
           {"row_prod(x)", {-2, 0, 0, 0, -8, 0, 0, 0, -18, 0, 0, 0}},
           {"recip(x) * 12", {12, -6, 0, 0, 6, -3, 0, 0, 4, -2, 0, 0}},
           {"triangle(x)", {1, 0, 0, 0, 2, -4, 0, 0, 3, -6, 0, 0}},
           {"mat_mul(x, x)", {1, -2, 0, 0, -6, 12, 0, 0, -9, 18, 0, 0}},
           {"mat_mul(t_mat_mul(x, x), x)", {5, -10, 0, 0, 50, -100, 0, 0, 210, -420, 0, 0}},
           {"conv(x, 2, 1)", {-3, 0, 0, 0, -9, 0, 0, 0, -15, 0, 0, 0}},
           // Each branch has weights of its own, and their results stand side by side.
           {"branch(2, learned_scale(x))", {1, -4, 3, -8, 2, -8, 6, -16, 3, -12, 9, -24}},
           {"branch(2, linear(x, 1))", {-3, -5, 0, 0, -6, -10, 0, 0, -9, -15, 0, 0}},
           // Tokens 1 to 3 read the rows [3, 4], [5, 6] and [7, 8].
           {"shift_by_token(x)", {4, 2, 0, 0, 7, 2, 0, 0, 10, 2, 0, 0}},
           {"scale_by_token(x)", {4, -10, 0, 0, 12, -28, 0, 0, 24, -54, 0, 0}},
           {"fit(x, range(3)) + 1", {2, -1, 1, 0, 3, -3, 1, 0, 4, -5, 1, 0}},
           {"fit(concat(-x, x), x)", {-1, 2, 0, 0, -2, 4, 0, 0, -3, 6, 0, 0}},
           {"fit(sum(x), x, exactly = true)", {-1, -1, 0, 0, -2, -2, 0, 0, -3, -3, 0, 0}}}) {
    expect_close(rows_for(body), rows, 1e-5, body);
  }
}

TEST(SearchPrimitives, ABranchNeedsACountAndATensor) {
  for (const auto& [body, cause] : {std::pair{"branch(0, x)", "'count' of branch"},
                                    {"branch(65, x)", "at most 64"},
                                    {"branch(2, 1)", "own tensors"},
                                    {"branch(value = x, count = 2)", "in that order"}}) {
    EXPECT_THAT(refusal_of([&, text = body] { graph_for(text); }), HasSubstr(cause));
  }
}

TEST(SearchPrimitives, AHashIgnoresTheOrderOfLinesButNotWhichWeightsAreShared) {
  const auto hash_for = [](const std::string& lines) {
    return structural_hash(graph_for(lines + "\ntanh(a) * b"));
  };
  const uint64_t plain = hash_for("a = linear(x, 2)\nb = linear(x, 2)");
  EXPECT_EQ(hash_for("b = linear(x, 2)\na = linear(x, 2)"), plain);
  EXPECT_NE(hash_for("a = linear(x, 2)\nb = a"), plain);
}

}  // namespace
}  // namespace headway::testing
