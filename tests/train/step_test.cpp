// One training step, and the schedule of its rate.
#include "train/step.h"

#include <gtest/gtest.h>

#include <atomic>
#include <cmath>

#include "base/numbers.h"
#include "helpers/files.h"
#include "helpers/graphs.h"
#include "model/weights.h"
#include "train/schedule.h"

#ifndef __SANITIZE_ADDRESS__
namespace {
std::atomic<int64_t> allocations = 0;
}

// NOLINTBEGIN: glibc's own names. `new` and OpenMP both allocate through these two.
extern "C" {
void* __libc_malloc(size_t);
void* __libc_memalign(size_t, size_t);
void* malloc(size_t size) noexcept { return ++allocations, __libc_malloc(size); }
void* memalign(size_t alignment, size_t size) noexcept {
  return ++allocations, __libc_memalign(alignment, size);
}
}
// NOLINTEND
#endif

namespace headway::testing {
namespace {

// A large epsilon, or a gradient near 0 would turn its rounding error into a whole step.
Recipe in_parts(int64_t parts) {
  return {.accumulate = parts, .seed = 0, .epsilon = 1e-4, .clip = 0.5};
}

class SmallRun {
 public:
  SmallRun(const std::shared_ptr<Backend>& backend, int64_t micro_batches,
           const std::string& text = "extends primer-ez\ndropout = 0.2")
      : workspace_(backend),
        plans_(plan_step(parse_architecture(text + "\nwidth = 32\ndepth = 1", "small"),
                         {{31, 24, 6}, in_parts(micro_batches)}, workspace_)),
        stepper_(plans_, workspace_) {
    initialise_with_noise(workspace_, plans_.parameters, 1);
  }

  StepResult step(int64_t number, double rate = 1e-2) { return stepper_.run(number, rate, fill_); }

  std::vector<double> weights() {
    std::vector<double> all;
    for (const Input& parameter : plans_.parameters) {
      std::vector<float> values(parameter.shape.size());
      workspace_.buffer(parameter).read(values);
      all.insert(all.end(), values.begin(), values.end());
    }
    return all;
  }

  std::vector<double> weights_after(int steps) {
    for (int i = 0; i < steps; ++i) step(i);
    return weights();
  }

 private:
  Workspace workspace_;
  StepPlans plans_;
  Stepper stepper_;
  Stepper::Fill fill_ = [](int64_t first, Batch& batch) {
    std::ranges::fill(batch.past, first / 6 * 24);
    for (size_t i = 0; i < batch.tokens.size(); ++i) {
      const uint64_t place = first * 24 + i;
      batch.tokens[i] = static_cast<TokenId>(fold_in(0, place) % 31);
      batch.targets[i] =
          static_cast<TokenId>(fold_in(0, place + 1) % 32) - 1;  // some are not scored
    }
  };
};

TEST(Step, TheCpuFollowsTheReference) {
  expect_close(SmallRun(make_cpu_backend({3}), 1).weights_after(4),
               SmallRun(make_reference_backend(), 1).weights_after(4), 2e-5);
}

TEST(Step, AccumulationEqualsOneLargeBatchDropoutIncluded) {
  const std::vector<double> whole = SmallRun(make_reference_backend(), 1).weights_after(4);
  expect_close(SmallRun(make_reference_backend(), 3).weights_after(4), whole, 1e-7);
  expect_close(SmallRun(make_cpu_backend({2}), 2).weights_after(4), whole, 2e-5);
  EXPECT_THAT(refusal_of([] { SmallRun(make_cpu_backend(), 4); }),
              HasSubstr("multiple of --accumulate"));
}

TEST(Step, AccumulationCarriesMemoriesCentroidsAndSparseRows) {
  const std::string text =
      "extends transformer-xl\nmemory = 30\nngrams = \"latent\"\nngram_rows = 53\nngram_rate = 1";
  const std::vector<double> whole = SmallRun(make_reference_backend(), 1, text).weights_after(4);
  expect_close(SmallRun(make_reference_backend(), 3, text).weights_after(4), whole, 1e-8);
  expect_close(SmallRun(make_cpu_backend({2}), 2, text).weights_after(4), whole, 2e-6);
}

TEST(Step, SparseAdagradEqualsTheDenseOne) {
  const auto weights = [](const std::string& sparse) {
    return SmallRun(make_reference_backend(), 1,
                    "extends vanilla\nfn embed(ids) = lookup(param([vocab, width], std = 1, "
                    "optimizer = \"adagrad\", sparse = " +
                        sparse + "), ids)")
        .weights_after(3);
  };
  expect_close(weights("true"), weights("false"), 1e-9);
  EXPECT_THAT(refusal_of([] {
                SmallRun(make_cpu_backend(), 1,
                         "extends vanilla\nembedding = param([vocab, width], sparse = true)");
              }),
              HasSubstr("through 'lookup' alone"));
}

TEST(Step, TheDefaultRecipeFollowsTheReference) {
  const std::string text =
      "extends fast\nsamples = 8\nbigram_rows = 53\nrepeats = 9\nfn linear(x, outputs, std = 0) = "
      "matmul(x, param([channels(x), outputs], std = 0.2, optimizer = \"muon\"))";
  for (const int parts : {1, 2}) {
    expect_close(SmallRun(make_cpu_backend({3}), parts, text).weights_after(3),
                 SmallRun(make_reference_backend(), parts, text).weights_after(3), 1e-4);
  }
}

TEST(Step, ASparseTableMayBeLookedUpTwice) {
  const auto weights = [](const std::string& sparse) {
    return SmallRun(make_reference_backend(), 2,
                    "extends vanilla\nfn embed(ids) = lookup(own, ids) + lookup(own, 3)\nown = "
                    "param([vocab, width], std = 1, optimizer = \"adagrad\", sparse = " +
                        sparse + ")")
        .weights_after(3);
  };
  expect_close(weights("true"), weights("false"), 1e-9);
}

TEST(Step, ASparseTableMayGetNoGradient) {
  const auto weights = [](const std::string& sparse) {
    return SmallRun(make_reference_backend(), 1,
                    "extends vanilla\nfn embed(ids) = sign(lookup(param([vocab, width], std = 1, "
                    "optimizer = \"adagrad\", sparse = " +
                        sparse + "), ids))")
        .weights_after(2);
  };
  expect_close(weights("true"), weights("false"), 1e-9);
}

TEST(Step, ALossThatIsNotFiniteLeavesTheWeightsAlone) {
  SmallRun run(make_cpu_backend({2}), 1);
  run.step(0, 1e30);
  const std::vector<double> before = run.weights();
  EXPECT_FALSE(std::isfinite(run.step(1).loss));
  EXPECT_EQ(run.weights(), before);
}

TEST(Step, AllocatesNothing) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "the sanitizer owns malloc";
#else
  for (const int micro_batches : {1, 2}) {
    const int64_t at_start = allocations;
    SmallRun run(make_cpu_backend({2}), micro_batches);
    run.step(0);  // starts the threads
    const int64_t before = allocations;
    run.step(1);
    const int64_t after = allocations;
    EXPECT_GT(before, at_start) << "the counter is not working";
    EXPECT_EQ(after, before);
  }
#endif
}

Recipe decaying(const char* schedule, double final_share, int64_t warmup) {
  return {.lr = 2, .schedule = schedule, .warmup = warmup, .final_lr_share = final_share};
}

double rate_of(const Recipe& schedule, int step) {
  return learning_rate_at(schedule, step, step / 1000.0, (step + 1) / 1000.0);
}

TEST(Schedule, WarmsUpThenDecays) {
  const Recipe linear = decaying("linear", 0.1, 100);
  const Recipe cosine = decaying("cosine", 0.1, 100);
  const Recipe root = decaying("inverse-root", 0, 100);
  for (const Recipe& schedule : {linear, cosine, root}) {
    EXPECT_NEAR(rate_of(schedule, 0), 0.02, 1e-12);
    EXPECT_NEAR(rate_of(schedule, 99), 2, 1e-12);
  }
  EXPECT_NEAR(rate_of(linear, 325), 0.2 + 1.8 * 0.75, 1e-12);
  EXPECT_NEAR(rate_of(cosine, 400), 0.2 + 1.8 * 0.75, 1e-12);
  EXPECT_NEAR(rate_of(cosine, 999), 0.2, 1e-4);
  const Recipe trapezoid = decaying("trapezoid", 0, 0);
  EXPECT_EQ(rate_of(trapezoid, 499), 2);
  EXPECT_NEAR(rate_of(trapezoid, 750), 1, 1e-12);
  EXPECT_NEAR(rate_of(root, 399), 1, 1e-12);
  EXPECT_EQ(rate_of(decaying("linear", 0, 0), 0), 2);
}

TEST(Schedule, PrimersIsFlatAndThenTheInverseRoot) {
  const Recipe primer{.lr = 0.01, .schedule = "primer"};
  EXPECT_EQ(rate_of(primer, 0), 0.01);
  EXPECT_EQ(rate_of(primer, 9'999), 0.01);
  EXPECT_NEAR(rate_of(primer, 39'999), 1 / std::sqrt(40'000), 1e-12);
}

TEST(Schedule, FollowsTheBudgetWhateverTheStepCount) {
  const Recipe schedule{.lr = 1};
  EXPECT_NEAR(learning_rate_at(schedule, 7, 0.02, 0.025), 0.5, 1e-12);
  EXPECT_EQ(learning_rate_at(schedule, 7, 0.5, 0.51), learning_rate_at(schedule, 7000, 0.5, 0.51));
}

}  // namespace
}  // namespace headway::testing
