// Matrices that are held in 32, 16, 8 and 4 bits.
#include <gmock/gmock.h>

#include <cmath>

#include "compile/gradient.h"
#include "helpers/graphs.h"

namespace headway::testing {
namespace {

// Neither is a multiple of a block, and two threads are worth waking.
constexpr int64_t kStoredDepth = 203;
constexpr int64_t kStoredColumns = 365;
constexpr std::array kEveryStorage = {Storage::f32, Storage::bf16, Storage::f16, Storage::q8,
                                      Storage::q4};

// Multiples of 1/128 below 1, which both types of 16 bits have.
std::vector<float> sixteen_bit_values(const std::string& seed, int64_t count) {
  std::vector<float> values;
  for (const double value : random_values(seed, count, -127, 127))
    values.push_back(static_cast<float>(std::round(value) / 128));
  return values;
}

using WeightUse = std::function<Tensor(Tensor x, Tensor weights)>;

class HeldWeights {
 public:
  // Without a `storage`, they are a plain buffer.
  HeldWeights(const CpuOptions& options, std::optional<Storage> storage, bool transposed,
              std::vector<float> values = sixteen_bit_values("w", kStoredDepth* kStoredColumns))
      : written(std::move(values)),
        workspace_(make_cpu_backend(options)),
        matrix_{kStoredDepth, kStoredColumns, transposed,
                true,         false,          storage.value_or(Storage::f32)},
        input_{"w", InputKind::parameter, matrix(matrix_.rows(), matrix_.width())} {
    if (storage) workspace_.add_matrix(input_, matrix_);
    const int64_t first_part = 2 * kRowsInAWrite * matrix_.width();
    workspace_.buffer(input_).write(std::span(written).first(first_part));
    workspace_.buffer(input_).write(std::span(written).subspan(first_part), first_part);
  }

  std::vector<float> held() {
    std::vector<float> values(written.size());
    workspace_.buffer(input_).read(values);
    return values;
  }

  [[nodiscard]] Plan plan_of(int64_t rows, const WeightUse& use,
                             Precision precision = Precision::float32) const {
    Graph graph;
    const Tensor x = graph.input({"x", InputKind::data, activations(1, rows, 1, kStoredDepth)});
    graph.set_output("y", use(x, graph.input(input_)));
    Plan plan = make_plan(workspace_.tune(graph));
    plan.steady_weights = true;
    plan.precision = precision;
    return plan;
  }

  std::vector<float> run(const std::vector<float>& x, const WeightUse& use,
                         Precision precision = Precision::float32) {
    const Plan plan = plan_of(std::ssize(x) / kStoredDepth, use, precision);
    Program program = workspace_.load(plan);
    program.write("x", x);
    program.run();
    std::vector<float> y(plan.graph[plan.graph.output("y")].shape.size());
    program.read("y", y);
    return y;
  }

  [[nodiscard]] WeightUse product() const {
    return [this](Tensor x, Tensor weights) { return linear(x, weights, matrix_.transposed); };
  }

  [[nodiscard]] int64_t bytes_needed() const {
    const Plan plan = plan_of(1, product());
    return workspace_.bytes_needed({&plan});
  }

  std::vector<float> written;

 private:
  Workspace workspace_;
  WeightMatrix matrix_;
  Input input_;
};

template <typename Check>
void on_every_layout(const Check& check) {
  for (const std::string& set : cpu_instruction_sets()) {
    for (const bool transposed : {false, true}) {
      SCOPED_TRACE(set + (transposed ? ", transposed" : ""));
      check(set, transposed);
    }
  }
}

std::vector<float> random_rows(int64_t rows) {
  const std::vector<double> values = random_values("x", rows * kStoredDepth, -1, 1);
  return {values.begin(), values.end()};
}

double rms_difference(const std::vector<float>& a, const std::vector<float>& b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += std::pow(a[i] - b.at(i), 2);
  return std::sqrt(sum / static_cast<double>(a.size()));
}

TEST(StoredWeights, OfSixteenBitsGiveTheBitsOfFloat32) {
  on_every_layout([](const std::string& set, bool transposed) {
    HeldWeights plain({1, set}, std::nullopt, transposed);
    for (const Storage storage : {Storage::f32, Storage::bf16, Storage::f16}) {
      HeldWeights stored({3, set}, storage, transposed);
      for (const int64_t rows : {1, 2, 7, 13, 101}) {
        EXPECT_EQ(stored.run(random_rows(rows), stored.product()),
                  plain.run(random_rows(rows), plain.product()))
            << rows;
      }
      EXPECT_EQ(stored.held(), stored.written);
    }
  });
}

// A rotated block of these values has an extreme of about 1.4.
TEST(StoredWeights, OfEightAndFourBitsAreAsCloseAsTheirLevelsAllow) {
  on_every_layout([](const std::string& set, bool transposed) {
    for (const auto& [storage, step] :
         {std::pair{Storage::q8, 1.4 / 127}, {Storage::q4, 1.0 / 7}}) {
      HeldWeights stored({3, set}, storage, transposed);
      // Rounding to steps of 1 leaves an error of sqrt(1 / 12).
      const double error = rms_difference(stored.held(), stored.written);
      EXPECT_LT(error, 1.05 * step / std::sqrt(12));
      EXPECT_GT(error, 0.5 * step / std::sqrt(12));
    }
  });
}

TEST(StoredWeights, OfEightAndFourBitsMultiplyAsTheValuesThatTheyStandFor) {
  on_every_layout([](const std::string& set, bool transposed) {
    for (const Storage storage : {Storage::q8, Storage::q4}) {
      HeldWeights stored({3, set}, storage, transposed);
      HeldWeights plain({1, set}, std::nullopt, transposed, stored.held());
      for (const int64_t rows : {1, 2, 5, 13, 101}) {
        const std::vector<float> x = random_rows(rows);
        EXPECT_LT(rms_difference(stored.run(x, stored.product()), plain.run(x, plain.product())),
                  0.035);
      }
    }
  });
}

TEST(StoredWeights, OfEightBitsAreNotMadeCoarseByOneLargeValue) {
  std::vector<float> weights = sixteen_bit_values("w", kStoredDepth * kStoredColumns);
  for (int64_t row = 5; row < kStoredDepth; row += 32)
    std::fill_n(&weights[row * kStoredColumns], kStoredColumns, 127.0F);
  HeldWeights stored({1}, Storage::q8, false, weights);
  EXPECT_LT(rms_difference(stored.held(), weights), 0.25 / std::sqrt(12));  // of steps of 1
}

TEST(StoredWeights, OfTheHighestLevelsOverflowNoSum) {
  const auto check = [](Storage storage, const std::function<float(int64_t)>& weight,
                        const std::function<float(int64_t)>& term) {
    std::vector<float> weights(kStoredDepth * kStoredColumns);
    for (int64_t row = 0; row < kStoredDepth; ++row)
      std::fill_n(&weights[row * kStoredColumns], kStoredColumns, weight(row % 32));
    for (const std::string& set : cpu_instruction_sets()) {
      HeldWeights stored({1, set}, storage, false, weights);
      HeldWeights plain({1, set}, std::nullopt, false, stored.held());
      for (const float sign : {1.0F, -1.0F}) {
        std::vector<float> x(kStoredDepth);
        for (int64_t i = 0; i < kStoredDepth; ++i) x[i] = sign * term(i % 32);
        EXPECT_LT(rms_difference(stored.run(x, stored.product()), plain.run(x, plain.product())),
                  0.07)
            << set;
      }
    }
  };
  // A block's first extreme has the lowest level, and so the others have the highest.
  check(
      Storage::q4, [](int64_t i) { return i == 0 ? 1.0F : -1.0F; },
      [](int64_t /*i*/) { return 1.0F; });
  // A block with one value rotates into extremes alone, whose signs follow from its place.
  for (const int64_t place : {0, 1, 2, 16}) {
    const auto alone = [place](int64_t i) { return i == place ? 1.0F : 0.0F; };
    check(Storage::q8, alone, alone);
  }
}

TEST(StoredWeights, GiveARowTheSameBitsInAnyBatchAndOnAnyThreads) {
  for (const Storage storage : {Storage::q8, Storage::q4}) {
    HeldWeights alone({1}, storage, false);
    HeldWeights together({3}, storage, false);
    const std::vector<float> x = random_rows(59);
    const std::vector<float> all = together.run(x, together.product());
    EXPECT_EQ(alone.run({x.end() - kStoredDepth, x.end()}, alone.product()),
              std::vector(all.end() - kStoredColumns, all.end()));
  }
}

TEST(StoredWeights, ServeLookupsHeadsAndAnyOtherUse) {
  const WeightUse lookup = [](Tensor x, Tensor table) {
    return gather(table, iota(*x.graph, kTime, 9, Role::time) * 61 - 61);  // some are out of range
  };
  const WeightUse other = [](Tensor /*x*/, Tensor weights) { return weights * 2; };
  const WeightUse head = [](Tensor x, Tensor weights) {
    const Tensor targets =
        broadcast(iota(*x.graph, kTime, 300, Role::time), x.shape().with(kChannel, 1));
    return cross_entropy(linear(x, weights, true), targets, 0);
  };
  for (const Storage storage : kEveryStorage) {
    HeldWeights stored({2}, storage, true);
    HeldWeights plain({2}, std::nullopt, true, HeldWeights({2}, storage, true).held());
    const std::vector<float> x = random_rows(300);
    EXPECT_EQ(stored.run(x, lookup), plain.run(x, lookup));
    EXPECT_EQ(count_nodes(stored.plan_of(300, head).graph, Op::head_loss), 1);
    EXPECT_LE(rms_difference(stored.run(x, head), plain.run(x, head)),
              storage < Storage::q8 ? 0 : 0.04);
    EXPECT_EQ(stored.run(x, other), plain.run(x, other));
  }
}

TEST(StoredWeights, PassAGradientBack) {
  on_every_layout([](const std::string& set, bool transposed) {
    const auto gradient_of = [=](bool is_head) -> WeightUse {
      return [=](Tensor x, Tensor weights) {
        const Tensor y = linear(x, weights, transposed);
        const Tensor targets =
            broadcast(iota(*x.graph, kTime, 61, Role::time) - 9, x.shape().with(kChannel, 1));
        const Tensor loss =
            is_head ? x.graph->add(Op::head_loss, {x, weights, apply(Op::to_index, targets)},
                                   {.transposed = transposed})
                    : apply(Op::sin, y * 0.1);
        return differentiate(loss, {x}).of[0];
      };
    };
    const std::vector<float> x = random_rows(61);
    for (const Storage storage : kEveryStorage) {
      HeldWeights stored({3, set}, storage, transposed);
      HeldWeights plain({1, set}, std::nullopt, transposed,
                        HeldWeights({1, set}, storage, transposed).held());
      for (const bool is_head : {false, true}) {
        const std::vector<float> expected = plain.run(x, gradient_of(is_head));
        const double size = rms_difference(expected, std::vector<float>(expected.size()));
        // The transposed copy of integers is rounded once more.
        EXPECT_LE(rms_difference(stored.run(x, gradient_of(is_head)), expected) / size,
                  storage == Storage::q4   ? 0.12
                  : storage == Storage::q8 ? 0.02
                                           : 1e-6)
            << is_head;
      }
      EXPECT_LT(rms_difference(stored.run(x, stored.product(), Precision::bfloat16),
                               plain.run(x, plain.product())),
                0.035);
    }
  });
}

TEST(StoredWeights, DoNotHideANumberThatIsNotFinite) {
  on_every_layout([](const std::string& set, bool transposed) {
    for (const Storage storage : {Storage::bf16, Storage::q8, Storage::q4}) {
      std::vector<float> weights(kStoredDepth * kStoredColumns);
      weights[0] = std::bit_cast<float>(0x7FFFFFFFU);  // as a GPU makes it
      HeldWeights stored({1, set}, storage, transposed, weights);
      std::vector<float> x = random_rows(2);
      x.back() = INFINITY;
      const std::vector<float> y = stored.run(x, stored.product());
      EXPECT_TRUE(std::isnan(y[0]));
      EXPECT_EQ(y[1], 0);
      EXPECT_TRUE(std::isnan(y.back()));
    }
  });
}

TEST(StoredWeights, NeedNoSecondCopy) {
  const int64_t plain = HeldWeights({1}, std::nullopt, false).bytes_needed();
  EXPECT_GE(plain - HeldWeights({1}, Storage::f32, false).bytes_needed(),
            4 * kStoredDepth * kStoredColumns);
}

TEST(StoredWeights, OfAnEmbeddingOrAHeadKeepEightBits) {
  const auto held = [](Storage asked, bool by_token) {
    const auto buffer = make_cpu_backend({.threads = 1, .weights = asked})
                            ->allocate_matrix({32, 32, true, true, by_token}, {});
    std::vector<float> values = sixteen_bit_values("w", 1024);
    buffer->write(values);
    buffer->read(values);
    return values;
  };
  EXPECT_EQ(held(Storage::q4, true), held(Storage::q8, true));
  EXPECT_NE(held(Storage::q4, false), held(Storage::q8, false));
}

TEST(WeightMatrices, AreThoseThatAreOnlyMultipliedOneWayOrLookedUp) {
  Graph graph;
  const auto weights = [&](const char* name, int64_t rows, int64_t columns) {
    return graph.input({name, InputKind::parameter, matrix(rows, columns)});
  };
  Tensor x = gather(weights("tied", 50, 32), iota(graph, kTime, 4, Role::time));
  x = linear(linear(x, weights("both ways", 32, 32)), weights("both ways", 32, 32), true);
  x = linear(linear(x, weights("narrow", 32, 8)), weights("short", 8, 32));
  x = linear(linear(x, weights("up", 32, 50)), weights("scaled", 50, 32) * 2);
  graph.set_output("y", linear(x, weights("tied", 50, 32), true));
  const auto found = weight_matrices(graph, 50);
  ASSERT_THAT(found, ::testing::ElementsAre(::testing::Key("tied"), ::testing::Key("up")));
  const auto facts = [](const WeightMatrix& m) {
    return std::tuple(m.depth, m.columns, m.transposed, m.multiplied, m.by_token);
  };
  EXPECT_EQ(facts(found.at("tied")), facts({32, 50, true, true, true}));
  EXPECT_EQ(facts(found.at("up")), facts({32, 50, false, true, false}));
}

TEST(SixteenBits, ConvertExactly) {
  for (uint32_t bits = 0; bits < 0x10000; ++bits) {
    const float value = from_float16(bits);
    ASSERT_EQ(std::isfinite(value), (bits & 0x7C00U) != 0x7C00U);
    ASSERT_TRUE(!std::isfinite(value) || to_float16(value) == bits) << bits;
  }
  EXPECT_EQ(from_float16(0x0001), 0x1p-24F);
  EXPECT_EQ(from_float16(0xC100), -2.5F);
  EXPECT_EQ(from_float16(0x7BFF), 65504.0F);
  EXPECT_EQ(from_float16(to_float16(1 + 0x1p-11F)), 1.0F);
  EXPECT_EQ(from_float16(to_float16(1 + 0x3p-11F)), 1 + 0x1p-9F);
  EXPECT_EQ(from_bfloat16(to_bfloat16(1 + 0x1p-8F)), 1.0F);  // ties go to the even one
  EXPECT_EQ(from_bfloat16(to_bfloat16(1 + 0x3p-8F)), 1 + 0x1p-6F);
}

}  // namespace
}  // namespace headway::testing
