// The search space: seeds, mutations, hashes, and the way back to a readable file.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include "arch/difference.h"
#include "experiment/search/best_file.h"
#include "experiment/search/record.h"
#include "experiment/search/spaces/mutation.h"
#include "experiment/search/spaces/tidy.h"
#include "experiment/search/spaces/undo.h"
#include "experiment/search/spaces/weight_edits.h"
#include "helpers/architectures.h"

namespace headway::testing {
namespace {

using search::Genome;
using search::Space;

constexpr Sizes kSpaceSizes{64, 16};

Architecture narrow(const std::string& preset) {
  return sized(preset, {"width=32", "heads=2", "depth=2"});
}

Space vanilla_space() { return search::make_space(narrow("vanilla"), kSpaceSizes); }

search::Subprogram& subprogram(Genome& genome, const std::string& name) {
  return *std::ranges::find(genome.subprograms, name, &search::Subprogram::name);
}

Genome with_last_line(Genome genome, const std::string& name, const std::string& form) {
  search::Subprogram& program = subprogram(genome, name);
  const std::string result = program.instructions.back().name;
  program.instructions.push_back(
      {new_name(program, genome.stem), form, {result, program.arguments[0]}});
  return genome;
}

// Draws the search's own mutations until one gives the graph of `goal`.
Genome mutated_into(const Space& space, const Genome& parent, const Architecture& goal,
                    const std::string& hint) {
  search::RandomGenerator random(1);
  for (int draw = 0; draw < 100'000; ++draw) {
    Genome child = parent;
    // The hint only saves compiling the others.
    if (mutate(space, child, random).find(hint) == std::string::npos) continue;
    try {
      if (express(space, child).hash == search::hash_of(goal, kSpaceSizes)) return child;
    } catch (const InputError&) {
      continue;
    }
  }
  ADD_FAILURE() << "no mutation gave " << hint;
  return parent;
}

class EachSeed : public ::testing::TestWithParam<std::string> {};

TEST_P(EachSeed, HasAGenomeWithTheSameGraph) {
  const Architecture architecture = narrow(GetParam());
  const Space space = search::make_space(architecture, kSpaceSizes);
  EXPECT_GE(space.seed.subprograms.size(), 5);
  EXPECT_GE(space.seed.dimensions.size(), 6);
  EXPECT_EQ(express(space, space.seed).hash, search::hash_of(architecture, kSpaceSizes));
  EXPECT_EQ(search::hash_of(with_definitions(space.base, to_text(space.seed)), kSpaceSizes),
            search::hash_of(architecture, kSpaceSizes));
  EXPECT_EQ(search::from_stored<Genome>(search::to_stored(space.seed)), space.seed);
}

INSTANTIATE_TEST_SUITE_P(Presets, EachSeed, every_preset(), test_name);

TEST(Genome, MutationsAloneLeadFromVanillaToSquaredReluAndMdha) {
  const Space space = vanilla_space();
  const Genome squared = mutated_into(
      space, space.seed, with_settings(space.original, {"squared_relu=true"}), "square(");
  mutated_into(space, space.seed, with_settings(space.original, {"mdha=true"}), "project: insert");
  const Genome both = mutated_into(space, squared, narrow("primer-ez"), "project: insert");

  const std::string file = search::file_for(tidy(space, both), {"Found."});
  EXPECT_EQ(file,
            "# Found.\n\nlanguage 1\nextends vanilla\n\nwidth = 32\nheads = 2\ndepth = 2\n\n"
            "# Structure\nfn activate(x) = square(max(x, 0))\n\n"
            "fn project(x, std) = dconv(linear(x, attention_width, std), 3)\n");
  EXPECT_THAT(
      difference(space.base, tidy(space, both)),
      AllOf(HasSubstr("- fn activate(x) = if"), HasSubstr("+ fn activate(x) = square(max")));
  EXPECT_EQ(search::from_patch(space.seed, search::to_patch(space.seed, both)), both);
}

TEST(Genome, EveryPrimitiveWorksOnActivationsAndOnAttentionScores) {
  Space space = vanilla_space();
  space.most_parameters *= 100;
  ASSERT_EQ(search::primitive_forms().size(), 41);
  std::set<uint64_t> hashes;
  for (const std::string& form : search::primitive_forms()) {
    for (const char* name : {"f", "softmax"}) {
      for (const int64_t branches : {1, 2}) {
        Genome genome = with_last_line(space.seed, name, form);
        subprogram(genome, name).instructions.back().constant = 1;
        subprogram(genome, name).instructions.back().branches = branches;
        uint64_t hash = 0;
        EXPECT_NO_THROW(hash = express(space, genome).hash)
            << form << " in " << name << " x" << branches;
        if (branches == 1 && name == std::string("f")) hashes.insert(hash);
      }
    }
  }
  EXPECT_EQ(hashes.size(), 41);
}

TEST(Genome, EveryKindOfMutationOccursAndAChildAlwaysDiffers) {
  const Space space = vanilla_space();
  const uint64_t own = express(space, space.seed).hash;
  search::RandomGenerator random(2);
  std::string made;
  for (int i = 0; i < 200; ++i) {
    const std::optional<search::Child> child = make_child(space, space.seed, random);
    if (!child) continue;
    EXPECT_NE(child->phenotype.hash, own) << child->mutation;
    made += child->mutation + "\n";
  }
  for (const char* kind : {": insert", ": delete", ", insert", ": change", ": swap", "becomes",
                           "layers =", "its rate", "its std"})
    EXPECT_THAT(made, HasSubstr(kind));
}

TEST(Genome, MutationsReachTheEmbeddingTheHeadAndTheCountsThatASeedHas) {
  const auto mutations_of = [](const char* preset) {
    const Space space = search::make_space(narrow(preset), {4096, 16});
    search::RandomGenerator random(1);
    std::string made;
    for (int i = 0; i < 2000; ++i) {
      Genome genome = space.seed;
      made += "\n" + mutate(space, genome, random);
    }
    return made;
  };
  EXPECT_THAT(mutations_of("vanilla"), AllOf(HasSubstr("\nblocks: "), HasSubstr("\nfinal: "),
                                             HasSubstr("\nlogits: "), Not(HasSubstr("counts."))));
  // Its sampled softmax goes round the logits.
  EXPECT_THAT(mutations_of("fast"),
              AllOf(HasSubstr("\nfinal: "), HasSubstr("counts.order"), HasSubstr("counts.cache"),
                    Not(HasSubstr("\nlogits: ")), Not(HasSubstr("counts.least"))));

  const Space space = vanilla_space();
  EXPECT_THAT(search::file_for(tidy(space, with_last_line(space.seed, "final", "tanh($1)")), {}),
              HasSubstr("\nfinal = tanh(norm(blocks))\n"));
}

TEST(Genome, ALineCanGetItsOwnCopyOfSharedWeightsWithoutBeingResized) {
  // The table is most of this model, so a second that counted would be far past the limit.
  constexpr Sizes kLargeTable{4096, 16};
  const Space space = search::make_space(narrow("vanilla"), kLargeTable);
  EXPECT_THAT(space.shared_weights, ::testing::UnorderedElementsAre("embedding", "position_table"));
  search::RandomGenerator random(1);
  Genome untied = space.seed;
  while (mutate_weights(space, untied, random) != "logits: a copy of embedding")
    untied = space.seed;
  EXPECT_EQ(express(space, untied).parameters,
            express(space, space.seed).parameters + int64_t{4096} * 32);
  EXPECT_THAT(
      search::file_for(tidy(space, untied), {}),
      HasSubstr("logits = {\n  own_embedding3 = param([vocab, model_width], std = 1, rate = "
                "table_rate)\n  matmul(final * model_width ^ -0.5, own_embedding3, "));

  Space limited = space;
  limited.limits_count_tables = true;
  EXPECT_LE(express(limited, untied).parameters, limited.most_parameters);
}

TEST(Genome, TheRateAndTheScaleOfWeightsMutateWhereverTheyAreDefined) {
  const Space space = vanilla_space();
  const auto weights_after = [&](const std::string& mutation, const std::string& ending) {
    search::RandomGenerator random(1);
    Genome genome = space.seed;
    while (mutate_weights(space, genome, random) != mutation) genome = space.seed;
    EXPECT_EQ(search::from_patch(space.seed, search::to_patch(space.seed, genome)), genome);
    EXPECT_NE(express(space, genome).hash, express(space, space.seed).hash);
    EXPECT_EQ(undo_each(space.seed, genome).back().genome, space.seed);
    const std::vector<Input> all =
        parameters_of(lower(tidy(space, genome), kSpaceSizes, Mode::training));
    return *std::ranges::find_if(all, [&](const Input& one) { return one.name.ends_with(ending); });
  };
  EXPECT_DOUBLE_EQ(weights_after("embedding gets 3 times its rate", "embedding").rate, 3 * 12.5);
  EXPECT_DOUBLE_EQ(weights_after("embedding gets 0.1 times its std", "embedding").initial.deviation,
                   0.1);
  EXPECT_DOUBLE_EQ(weights_after("rms_norm: gain gets 10 times its rate", "gain").rate, 10);
}

TEST(Genome, EditsAreCarriedToAnotherSeedExceptWhereThatDiffers) {
  const Space space = vanilla_space();
  const Genome edited =
      with_last_line(with_last_line(space.seed, "activate", "square($1)"), "project", "tanh($1)");
  const Space other = search::make_space(sized("gelu", {"width=64", "depth=1"}), kSpaceSizes);
  const std::string code =
      difference(other.base, tidy(other, carry_over(space.seed, edited, other.seed)));
  EXPECT_THAT(code, AllOf(HasSubstr("+ fn project(x, std) = tanh("), Not(HasSubstr("activate")),
                          Not(HasSubstr("layers"))));
}

TEST(Genome, DeadInstructionsAreKeptAndChangeNothing) {
  const Space space = vanilla_space();
  Genome genome = space.seed;
  auto& lines = subprogram(genome, "activate").instructions;
  lines.insert(lines.begin(), {"dead", "conv($1, 31, $d)", {"x", "x"}});
  EXPECT_EQ(express(space, genome).hash, express(space, space.seed).hash);
  lines.back().inputs[0] = "dead";
  EXPECT_THAT(to_text(genome), HasSubstr("dead = conv(x, 31, "));
}

TEST(Genome, ALargerOrSmallerProgramIsResizedOrRefused) {
  Space space = vanilla_space();
  for (const size_t blocks : {2, 8}) {
    Genome genome = space.seed;
    genome.layers.resize(blocks, "f");
    const search::Phenotype resized = express(space, genome);
    EXPECT_GE(resized.parameters, space.fewest_parameters);
    EXPECT_LE(resized.parameters, space.most_parameters);
    EXPECT_EQ(settings_of(resized.architecture, kSpaceSizes).numbers.at("width") < 32, blocks == 8);
  }
  space.most_parameters = 10;
  EXPECT_THAT(refusal_of([&] { express(space, space.seed); }), HasSubstr("no width gives"));
}

TEST(Genome, AMutantThatSeesTheFutureIsRefused) {
  const Space space = vanilla_space();
  Genome genome = space.seed;
  for (search::Instruction& line : subprogram(genome, "attention").instructions) {
    if (line.form.starts_with("mask(")) line.form = "$1";
  }
  EXPECT_THAT(refusal_of([&] { express(space, genome); }), HasSubstr("future"));
}

TEST(Genome, EachSingleMutationCanBeUndone) {
  const Space space = vanilla_space();
  const uint64_t own = express(space, space.seed).hash;
  search::RandomGenerator random(3);
  for (int i = 0; i < 100; ++i) {
    Genome genome = space.seed;
    const std::string mutation = mutate(space, genome, random);
    const bool twofold = mutation.find(", insert") != std::string::npos ||
                         mutation.find("swap") != std::string::npos;
    if (genome.subprograms == space.seed.subprograms || twofold ||
        to_text(genome) == to_text(space.seed))
      continue;
    // By its instruction, and not by restoring the whole subprogram, which comes first.
    const std::vector<search::Undoing> undoings = undo_each(space.seed, genome);
    EXPECT_TRUE(std::any_of(undoings.begin() + 1, undoings.end(), [&](const search::Undoing& one) {
      return to_text(one.genome) == to_text(space.seed);
    })) << mutation;
    EXPECT_EQ(express(space, undoings[0].genome).hash, own);
  }
}

TEST(Genome, AFileWithoutBlocksIsRefusedAndOneWithClashingNamesIsNot) {
  const Architecture flat =
      parse_architecture("logits = lookup(param([vocab, vocab]), tokens)", "flat");
  EXPECT_THAT(refusal_of([&] { search::make_space(flat, kSpaceSizes); }),
              HasSubstr("cannot be evolved"));

  const Architecture own = parse_architecture(R"(
t1 = 3
fn block(x) {
  x = x + shift(x, 1) * t1
  x = tanh(matmul(x, param([8, 8], std = 0.1)))
  report("size", x)
  x
}
layers = block*2
logits = matmul(stack(lookup(param([vocab, 8], std = 1), tokens), layers), param([8, vocab])))",
                                              "own.arch");
  const Space space = search::make_space(own, kSpaceSizes);
  const Genome genome = with_last_line(space.seed, "block", "learned_scale($1)");
  const std::string file = search::file_for(tidy(space, genome), {});
  EXPECT_THAT(file, AllOf(HasSubstr("fn learned_scale"), Not(HasSubstr("fn recip")),
                          Not(HasSubstr("extends"))));
  EXPECT_EQ(search::hash_of(parse_architecture(file, "best"), kSpaceSizes),
            express(space, genome).hash);
}

}  // namespace
}  // namespace headway::testing
