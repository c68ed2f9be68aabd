// Random mutants on every path. `./dev mutants` runs many more of them.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <set>

#include "compile/recognise.h"
#include "decode/probe.h"
#include "decode/text_row.h"
#include "experiment/search/best_file.h"
#include "experiment/search/spaces/mutation.h"
#include "experiment/search/spaces/tidy.h"
#include "helpers/architectures.h"
#include "helpers/graphs.h"
#include "helpers/shim.h"
#include "selftest/selftest.h"
#include "train/benchmark.h"

namespace headway::testing {
namespace {

constexpr Sizes kMutantSizes{23, 12, 2};

enum class Checked : uint8_t { in_full, too_sensitive, undefined, not_finite };

// A mutant may divide by almost nothing or take the sign of a rounding error. It is then no test
// of the kernels, and shows it by changing when its weights move in their last digit. A sum that
// is exact in one order may not be in another, so each instruction set is asked.
bool magnifies_rounding(const Graph& graph, const NamedValues& inputs) {
  for (const std::string& instruction_set : cpu_instruction_sets()) {
    const auto backend = make_cpu_backend({1, instruction_set});
    const NamedValues plain = run_on(backend, graph, inputs);
    for (int trial = 0; trial < 4; ++trial) {
      NamedValues nudged = inputs;
      for (const Input& weights : parameters_of(graph)) {
        const std::vector<double> noise =
            random_values(weights.name + std::to_string(trial), weights.shape.size(), -3e-7, 3e-7);
        for (size_t i = 0; i < noise.size(); ++i) nudged.at(weights.name)[i] *= 1 + noise[i];
      }
      if (distance(run_on(backend, graph, nudged), plain) > 5e-5) return true;
    }
  }
  return false;
}

Checked check_in_full(const search::Space& space, const search::Genome& genome) {
  const search::Phenotype phenotype = express(space, genome);
  const Architecture& architecture = phenotype.architecture;
  const Architecture reparsed = parse_architecture(to_string(architecture), "printed");
  EXPECT_EQ(search::hash_of(reparsed, space.sizes), phenotype.hash);
  const Architecture tidied = parse_architecture(search::file_for(tidy(space, genome), {}), "best");
  EXPECT_EQ(search::hash_of(tidied, space.sizes), phenotype.hash);

  const Graph graph = lower(architecture, kMutantSizes, Mode::training);
  const NamedValues inputs = inputs_for(graph, kMutantSizes.vocab);
  const Graph trained = with_gradients(graph, kLossOutput);
  const NamedValues plain = run_on(make_cpu_backend({1}), trained, inputs);
  if (distance(plain, plain) > 0) {
    // Such as one that multiplies a masked score, which is no fault of the kernels.
    const NamedValues exact = run_on(make_reference_backend(), trained, inputs);
    return distance(exact, exact) > 0 ? Checked::undefined : Checked::not_finite;
  }
  if (magnifies_rounding(trained, inputs)) return Checked::too_sensitive;
  expect_cpu_matches_reference(graph, inputs, kLossOutput, 5e-4);
  for (const auto& backend : {make_reference_backend(), make_cpu_backend({1})}) {
    try {
      const Probe probe =
          probe_architecture(architecture, kMutantSizes.vocab, kMutantSizes.context, backend);
      EXPECT_EQ(probe.from_later_tokens, 0);
      EXPECT_EQ(probe.from_other_rows, 0);
      EXPECT_LT(probe.from_caching, 1e-3) << backend->description();
    } catch (const InputError& error) {
      if (std::string(error.what()).find("not finite") == std::string::npos) throw;
      return Checked::not_finite;
    }
  }
  return Checked::in_full;
}

std::vector<search::Space> spaces_of_mutants() {
  std::vector<search::Space> spaces;
  for (const char* seed :
       {"vanilla", "fast", "vanilla", "primer", "vanilla", "par", "gpt2", "switch"}) {
    Architecture architecture = sized(seed, {"width=16", "heads=2", "depth=1"});
    if (architecture.find("bigram_rows") != nullptr) apply_setting(architecture, "bigram_rows=53");
    search::Space& space = spaces.emplace_back(search::make_space(architecture, {23, 12}));
    space.most_parameters *= 4;
  }
  return spaces;
}

// The last mutation of a line that has already come some way.
search::Genome draw_mutant(const search::Space& space, search::RandomGenerator& random) {
  search::Genome genome = space.seed;
  for (int earlier = random.below(8); earlier > 0; --earlier) {
    if (const auto child = make_child(space, genome, random)) genome = child->genome;
  }
  if (const auto child = random.chance(0.05) ? make_random(space, random) : std::nullopt)
    genome = child->genome;
  mutate(space, genome, random);
  return genome;
}

// In two halves, which can run side by side.
class Mutants : public ::testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Half, Mutants, ::testing::Values(0, 1));

TEST_P(Mutants, RunOrAreRefusedAndAgreeOnEveryPath) {
  const char* const asked = std::getenv("HEADWAY_MUTANTS");
  const int count = asked != nullptr ? std::stoi(asked) / 2 : 100;
  const std::vector<search::Space> spaces = spaces_of_mutants();
  int refused = 0;
  std::map<Checked, int> counts;
  const int& checked = counts[Checked::in_full];
  for (int number = 0; number < count && !HasFailure(); ++number) {
    search::RandomGenerator random(2 * number + GetParam());
    const search::Space& space = spaces[random.below(spaces.size())];
    const search::Genome genome = draw_mutant(space, random);
    SCOPED_TRACE(fmt::format("mutant {} of {}:\n{}", number, space.original.name, to_text(genome)));
    Architecture architecture;
    try {
      architecture = express(space, genome).architecture;
    } catch (const InputError&) {
      ++refused;
      continue;
    }
    // What the search accepts must train and decode.
    const auto backend = make_cpu_backend({1});
    ASSERT_NO_THROW(benchmark_step(architecture, {kMutantSizes}, 1, backend));
    Workspace workspace(backend);
    ASSERT_NO_THROW(TextRow(std::make_shared<Engine>(architecture, space.sizes, workspace))
                        .feed(std::array{1}));
    if (100 * checked >= 3 * (number + 1) + 300) continue;
    ASSERT_NO_THROW(++counts[check_in_full(space, genome)]);
  }
  fmt::print(
      "{} mutants: {} refused, {} checked in full, {} too sensitive, {} undefined, {} not finite\n",
      count, refused, checked, counts[Checked::too_sensitive], counts[Checked::undefined],
      counts[Checked::not_finite]);
  EXPECT_LT(refused, count / 2);
  // A kernel that gave NaN would be counted here.
  EXPECT_LE(counts[Checked::not_finite], checked / 5);
  EXPECT_GE(100 * checked, 3 * count);
}

// Each half takes some that differ from their seeds and from each other, and decodes a fifth of
// them. The shim compiles every kernel, so only `./dev mutants` takes many.
TEST_P(Mutants, MatchTheReferenceOnTheCudaBackEnd) {
  SKIP_WITHOUT_SHIM();
  const std::vector<search::Space> spaces = spaces_of_mutants();
  std::set<uint64_t> seen;
  for (const search::Space& space : spaces) seen.insert(express(space, space.seed).hash);
  const auto gpu = make_shim_backend();
  const int wanted = std::getenv("HEADWAY_MUTANTS") != nullptr ? 50 : 10;
  for (int number = GetParam(), checked = 0; checked < wanted && !HasFailure(); number += 2) {
    search::RandomGenerator random(number);
    const search::Space& space = spaces[random.below(spaces.size())];
    const search::Genome genome = draw_mutant(space, random);
    SCOPED_TRACE(fmt::format("mutant {} of {}:\n{}", number, space.original.name, to_text(genome)));
    search::Phenotype mutant;
    try {
      mutant = express(space, genome);
    } catch (const InputError&) {
      continue;
    }
    if (static_cast<int>(mutant.hash % 2) != GetParam() || !seen.insert(mutant.hash).second)
      continue;
    const Graph graph = lower(mutant.architecture, kMutantSizes, Mode::training);
    const NamedValues inputs = inputs_for(graph, kMutantSizes.vocab);
    // One that overflows float32 is wrong on the processor too.
    if (magnifies_rounding(with_gradients(graph, kLossOutput), inputs) ||
        !(selftest::graph_error(make_cpu_backend({1}), graph, inputs, kLossOutput) < 5e-4))
      continue;
    EXPECT_LT(selftest::graph_error(gpu, graph, inputs, kLossOutput), 5e-4);
    if (++checked % 5 != 0) continue;
    const Probe probe =
        probe_architecture(mutant.architecture, kMutantSizes.vocab, kMutantSizes.context, gpu);
    EXPECT_EQ(probe.from_later_tokens + probe.from_other_rows, 0);
    EXPECT_LT(probe.from_caching, 1e-3);
  }
}

}  // namespace
}  // namespace headway::testing
