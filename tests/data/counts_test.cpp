// N-gram tables, the document's cache, and their mixture with a network.
#include <gtest/gtest.h>

#include <map>

#include "base/numbers.h"
#include "data/counts/counting.h"
#include "data/counts/mixture.h"
#include "helpers/files.h"

namespace headway::testing {
namespace {

using Ids = std::vector<TokenId>;

class Counting : public FolderTest {
 protected:
  std::shared_ptr<const NgramTable> table_of(const Ids& text, int64_t vocab,
                                             const CountSettings& settings, int threads = 2) {
    TokenFileWriter writer(path("ids"), vocab);
    writer.add(text);
    return std::make_shared<NgramTable>(
        count_ngrams(writer.finish(), vocab, static_cast<TokenId>(vocab - 1), settings, threads));
  }

  // Skewed, and with passages that recur.
  static Ids ids(size_t count, TokenId vocab, uint64_t seed) {
    Ids text;
    for (size_t i = 0; i < count; ++i) {
      const double draw = unit_interval(fold_in(seed, i));
      text.push_back(i % 50 > 35 ? text[i - 30] : static_cast<TokenId>(draw * draw * vocab));
    }
    return text;
  }

  static std::array<float, 3> state_after(TokenId token) {
    const auto angle = static_cast<float>(token);
    return {std::sin(angle), std::cos(angle), 0.1F};
  }

  static std::vector<float> some_gate() {
    std::vector<float> gate(kGateSize);
    for (size_t i = 0; i < gate.size(); ++i)
      gate[i] = static_cast<float>(unit_interval(fold_in(9, i)) - 0.5);
    return gate;
  }
};

// Worked out by hand, with the discounts 0.5, 1 and 1.5.
TEST_F(Counting, GivesKneserNeysProbabilities) {
  const auto table = table_of({0, 1, 0, 1, 2, 0, 1, 0, 2}, 4, {.order = 3, .least = 1});
  const std::map<Ids, std::array<double, 4>> in_96ths = {
      {{}, {36, 20, 28, 12}}, {{1}, {42, 10, 38, 6}}, {{2, 0, 1}, {53, 5, 35, 3}}};
  for (const auto& [before, expected] : in_96ths) {
    for (TokenId token = 0; token < 4; ++token) {
      EXPECT_NEAR(table->probability(table->context_after(before), token), expected.at(token) / 96,
                  2e-3);
    }
  }
}

TEST_F(Counting, KeepsJustTheNgramsThatRecurWhateverTheThreads) {
  const Ids text = ids(40'000, 300, 1);
  const auto table = table_of(text, 301, {5});
  EXPECT_EQ(table->stored(), table_of(text, 301, {5}, 3)->stored());
  std::map<Ids, int> counts;
  for (int length = 2; length <= 5; ++length) {
    for (auto at = text.begin(); at + length <= text.end(); ++at) ++counts[Ids(at, at + length)];
  }
  const NgramTable::Node* const root = table->context_after({}).nodes[0];
  int64_t kept = 0;
  for (const auto& [ngram, count] : counts) {
    const NgramTable::Node* node = root;
    for (const TokenId token : ngram) node = node != nullptr ? table->child(*node, token) : nullptr;
    ASSERT_EQ(node != nullptr, count > 1);
    kept += count > 1 ? 1 : 0;
  }
  EXPECT_EQ(table->size(), kept + 301 + 2);
  EXPECT_EQ(table_of(text, 301, {.order = 5, .most_ngrams = kept - 1})->stored(),
            table_of(text, 301, {.order = 5, .least = 4})->stored());
  EXPECT_LT(table_of(text, 301, {.order = 5, .tokens = 1})->size(), table->size() / 2);
}

TEST_F(Counting, ADamagedTableIsRefused) {
  const std::string stored = table_of(ids(500, 20, 1), 21, {3})->stored();
  const auto refusal = [](const std::string& bytes, int64_t vocab = 21) {
    return refusal_of([&] { NgramTable(bytes, vocab, "file"); });
  };
  EXPECT_EQ(NgramTable(stored, 21, "file").stored(), stored);
  EXPECT_THAT(refusal(stored.substr(0, 50)), HasSubstr("cut short"));
  EXPECT_THAT(refusal(stored.substr(0, stored.size() - 24)), HasSubstr("damaged"));
  EXPECT_THAT(refusal(stored, 22), HasSubstr("not the counts of this model"));
  EXPECT_THAT(refusal(std::string(stored).replace(16, 1, "\x07")), HasSubstr("version 7"));
}

TEST_F(Counting, EveryExpertAddsUpToOneAndScoringIsWhatSamplingSees) {
  constexpr TokenId kVocab = 40;
  const auto own = table_of(ids(3000, kVocab - 1, 1), kVocab, {5});
  const auto tiny = table_of({1}, kVocab, {5});
  const std::vector<float> gate = some_gate();
  for (const Counts& counts :
       {Counts{{own, tiny}, 1000}, Counts{{tiny}, 7}, Counts{{own}, 0}, Counts{{}, 1000}}) {
    Mixture mixture(counts, kVocab, 20);
    mixture.gate = gate;
    for (const TokenId token : ids(400, kVocab, 2)) {
      std::vector<float> logits(kVocab, 3);
      mixture.mix(logits);
      PerExpert sums{};
      double total = 0;
      for (TokenId next = 0; next < kVocab; ++next) {
        const GateExample example = mixture.example(next, 1.0F / kVocab);
        ASSERT_EQ(example.input.features, mixture.example(0, 0.5).input.features);
        ASSERT_NEAR(mixed_loss(gate, example), -logits[next], 1e-4);
        total += std::exp(-mixed_loss(gate, example));
        std::ranges::transform(sums, example.probabilities, sums.begin(), std::plus());
      }
      ASSERT_NEAR(total, 1, 1e-5);
      const PerExpert prior = mixture.example(0, 0).input.prior;
      for (size_t i = 0; i < kExperts; ++i)
        ASSERT_NEAR(sums[i], std::isinf(prior[i]) ? 0 : 1, 1e-4);
      mixture.add(token);
      if (token % 5 != 0) mixture.observe(state_after(token));
    }
  }
}

// Hardly any n-gram then occurs once, so the estimated discount of those that occur twice is 2.
TEST_F(Counting, ATextThatIsThereTwiceKeepsAShareForEachNgram) {
  constexpr TokenId kVocab = 500;
  Ids half(60'000);
  for (size_t i = 0; i < half.size(); ++i) half[i] = static_cast<TokenId>(fold_in(1, i) % kVocab);
  std::copy_n(half.begin(), 20, half.begin() + 1000);  // so that some occur four times
  Ids text = half;
  text.insert(text.end(), half.begin(), half.end());
  text.insert(text.end(), half.begin() + 2000, half.begin() + 2006);  // and some three
  Mixture mixture({{table_of(text, kVocab + 1, {5})}, 0}, kVocab + 1, -1);
  mixture.add(std::span(half).subspan(5000, 4));
  constexpr size_t kLongestNgram = 1 + kMostTables;
  EXPECT_NEAR(mixture.example(half[5004], 0.1F).probabilities[kLongestNgram], 1, 1e-4);
}

TEST_F(Counting, AStoredContextThatLeavesAllToAShorterOneIsHarmless) {
  const std::vector<NgramTable::Node> nodes = {{.first_child = 1},
                                               {.token = 0, .first_child = 3},
                                               {.token = 1, .first_child = 4},
                                               {.token = 1, .first_child = 4},
                                               {.first_child = 4}};
  Mixture mixture({{std::make_shared<NgramTable>(nodes, 2, 2)}, 0}, 2, -1);
  mixture.gate = some_gate();
  mixture.add(0);
  std::vector<float> logits(2);
  mixture.mix(logits);
  EXPECT_NEAR(logits[1], std::log(0.5), 1e-6);
  EXPECT_NEAR(mixed_loss(mixture.gate, mixture.example(1, 0.5F)), std::log(2), 1e-6);
}

TEST_F(Counting, NothingOutlastsTheEndOfADocument) {
  const Counts counts{{table_of(ids(3000, 39, 1), 40, {5})}, 100};
  Mixture used(counts, 40, 39);
  Mixture fresh(counts, 40, 39);
  const auto read = [](Mixture& mixture, TokenId token) {
    mixture.add(token);
    mixture.observe(state_after(token));
  };
  for (const TokenId token : ids(777, 39, 2)) read(used, token);
  for (Mixture* const mixture : {&used, &fresh}) mixture->add(39);
  for (const TokenId token : ids(300, 39, 2)) {
    ASSERT_EQ(mixed_loss(some_gate(), used.example(token, 0.1F)),
              mixed_loss(some_gate(), fresh.example(token, 0.1F)));
    for (Mixture* const mixture : {&used, &fresh}) read(*mixture, token);
  }
}

TEST_F(Counting, AFittedGateGainsOnRepeatsAndNotOnNoise) {
  constexpr TokenId kVocab = 200;
  const auto noise = [](uint64_t seed) {
    Ids text(6000);
    for (size_t i = 0; i < text.size(); ++i)
      text[i] = static_cast<TokenId>(fold_in(seed, i) % kVocab);
    return text;
  };
  const auto loss = [&](const std::function<Ids(uint64_t)>& make) {
    Mixture mixture({{table_of(make(1), kVocab, {5})}, 1000}, kVocab, -1);
    std::vector<GateExample> examples;
    for (const TokenId token : make(2)) {
      examples.push_back(mixture.example(token, 1.0F / kVocab));
      mixture.add(token);
    }
    const std::vector<float> gate = fit_gate(std::span(examples).first(3000));
    double sum = 0;
    for (const GateExample& example : std::span(examples).last(3000))
      sum += mixed_loss(gate, example);
    return sum / 3000;
  };
  EXPECT_NEAR(loss(noise), std::log(kVocab) + 0.005, 0.01);
  EXPECT_LT(loss([](uint64_t seed) { return ids(6000, kVocab, seed); }), 0.82 * std::log(kVocab));
}

TEST_F(Counting, AStateRecallsWhatFollowedItsLikeThoughNoTokenIsRepeated) {
  const auto voted = [](TokenId next, int64_t reach, float scale) {
    Mixture mixture({{}, reach}, 40, -1);
    mixture.add(Ids{1, 2, 3, 4, 5});
    for (TokenId token = 1; token <= 4; ++token) mixture.observe(state_after(token), 5 - token);
    std::array<float, 3> like = state_after(2);
    for (float& value : like) value *= scale;
    mixture.observe(like);
    return mixture.example(next, 0).probabilities.back();
  };
  EXPECT_GT(voted(3, 100, 7), 0.99);
  EXPECT_GT(voted(3, 3, 7), 0.99);
  EXPECT_EQ(voted(3, 2, 7), 0) << "out of reach";
  EXPECT_EQ(voted(3, 100, NAN), 0);
}

TEST(DocumentCache, FindsEveryOccurrenceWithinItsReach) {
  DocumentCache cache(50);
  Ids text;
  std::vector<DocumentCache::Occurrence> found;
  for (int i = 0; i < 600; ++i) {
    cache.add(text.emplace_back(fold_in(0, i) % 3));
    cache.find(1, 100, found);
    std::vector<std::pair<int, TokenId>> expected;
    for (int back = 1; back <= 50 && back < i; ++back) {
      if (text[i - back] == text[i] && text[i - back - 1] == text[i - 1])
        expected.emplace_back(back, text[i - back + 1]);
    }
    ASSERT_EQ(found.size(), expected.size()) << i;
    for (size_t j = 0; j < found.size(); ++j)
      ASSERT_EQ(std::pair(found[j].distance, found[j].next), expected[j]);
  }
}

}  // namespace
}  // namespace headway::testing
