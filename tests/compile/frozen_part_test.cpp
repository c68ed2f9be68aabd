#include "compile/frozen_part.h"

#include <gtest/gtest.h>

#include "backend/cpu/cpu.h"
#include "helpers/architectures.h"
#include "model/batch_input.h"
#include "model/frozen_cache.h"
#include "model/weights.h"

namespace headway::testing {
namespace {

std::vector<float> logits_of(Program& program, const Graph& graph) {
  std::vector<float> logits(graph[graph.output(kLogitsOutput)].shape.size());
  program.run();
  program.read(kLogitsOutput, logits);
  return logits;
}

TEST(FrozenLayers, AreRunOnceForEachRowAndWithoutDropout) {
  for (const auto& [preset, learning] :
       {std::pair{"bert", "encoder.2.q.weight"}, {"gpt2", "blocks.2.q.weight"}}) {
    const Architecture architecture =
        sized(preset, {"width=32", "heads=2", "depth=2", "dropout=0.3"});
    const Sizes sizes{.vocab = 11, .context = 6, .batch = 2};
    const Graph whole =
        keep_output(lower(architecture, sizes, Mode::inference), kLogitsOutput, false);
    const FrozenSplit split = split_frozen(whole, {learning}).value_or(FrozenSplit());
    EXPECT_GT(count_flops(split.frozen), 0.4 * count_flops(whole)) << preset;
    const FrozenSplit noisy =
        split_frozen(keep_output(lower(architecture, sizes, Mode::training), kLogitsOutput, false),
                     {learning})
            .value_or(FrozenSplit());
    EXPECT_FALSE(has_input(noisy.frozen, kNoiseKeyInput)) << preset;
    EXPECT_TRUE(has_input(noisy.rest, kNoiseKeyInput)) << preset;

    Workspace workspace(make_cpu_backend({1}));
    initialise_with_noise(workspace, parameters_of(whole), 1);
    Batch batch(2, 6, 6);
    batch.tokens = batch.source = {1, 2, 3, 4, 5, 6, 7, 8, 9, 1, 0, 0};
    batch.source_lengths = {6, 4};
    Program plain = workspace.load(make_plan(whole));
    Program rest = workspace.load(make_plan(split.rest));
    FrozenLayers layers(make_plan(split.frozen), workspace);
    FrozenCache cache(1 << 20);
    write_batch(plain, batch);
    write_batch(rest, batch);
    const std::vector<float> expected = logits_of(plain, whole);
    for (int reading = 0; reading < 2; ++reading) {
      cache.supply(layers, batch, rest);
      EXPECT_THAT(logits_of(rest, whole),
                  ::testing::Pointwise(::testing::FloatNear(1e-4F), expected))
          << preset;
      layers.program = {};  // so that a second run of them would crash
    }
  }
}

}  // namespace
}  // namespace headway::testing
