// Models that mix counts in: training, storing, scoring and decoding them.
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "backend/cpu/cpu.h"
#include "base/fail.h"
#include "base/words.h"
#include "decode/continuation.h"
#include "decode/text_row.h"
#include "helpers/process.h"
#include "helpers/training.h"
#include "model/counts.h"
#include "tasks/text/windows.h"

namespace headway::testing {
namespace {

// Witten, Neal and Cleary's, on 32 bits. It codes if it is given no `bits`, and else decodes them.
class ArithmeticCoder {
 public:
  explicit ArithmeticCoder(std::vector<bool> given = {}) : bits(std::move(given)) {
    for (int i = 0; i < 32 && decodes_; ++i) value_ = 2 * value_ + next_bit();
  }

  TokenId step(std::span<const float> log_probabilities, TokenId token) {
    std::vector<uint64_t> starts = {0};
    for (const float one : log_probabilities)
      starts.push_back(starts.back() + 1 + static_cast<uint64_t>(std::exp(one) * (1U << 26U)));
    const uint64_t range = high_ - low_ + 1;
    const uint64_t total = starts.back();
    if (decodes_) {
      const uint64_t target = ((value_ - low_ + 1) * total - 1) / range;
      token = static_cast<TokenId>(std::ranges::upper_bound(starts, target) - starts.begin() - 1);
    }
    high_ = low_ + range * starts[token + 1] / total - 1;
    low_ += range * starts[token] / total;
    while (high_ < kHalf || low_ >= kHalf || (low_ >= kHalf / 2 && high_ < 3 * kHalf / 2)) {
      const uint64_t offset = high_ < kHalf ? 0 : low_ >= kHalf ? kHalf : kHalf / 2;
      offset == kHalf / 2 ? void(++pending_) : put(offset > 0);
      low_ = 2 * (low_ - offset);
      high_ = 2 * (high_ - offset) + 1;
      if (decodes_) value_ = 2 * (value_ - offset) + next_bit();
    }
    return token;
  }

  void finish() {
    ++pending_;
    put(low_ >= kHalf / 2);
  }

  std::vector<bool> bits;

 private:
  static constexpr uint64_t kHalf = uint64_t{1} << 31U;

  uint64_t next_bit() {
    const size_t at = read_++;
    return at < bits.size() && bits[at] ? 1 : 0;
  }
  void put(bool bit) {
    if (decodes_) return;
    bits.push_back(bit);
    bits.insert(bits.end(), std::exchange(pending_, 0), !bit);
  }

  bool decodes_ = !bits.empty();
  uint64_t low_ = 0;
  uint64_t high_ = 2 * kHalf - 1;
  uint64_t value_ = 0;
  size_t pending_ = 0;
  size_t read_ = 0;
};

class CountingModel : public TrainingTest {
 protected:
  [[nodiscard]] TrainRequest counting(const std::string& out = "model") const {
    TrainRequest request = tiny(out);
    request.set.insert(request.set.end(), {"counts.order=5", "counts.cache=4096"});
    return request;
  }

  std::string output_of(const std::string& script) {
    const Outcome outcome = Process("set -e; " + script, path("")).wait();
    EXPECT_EQ(outcome.status, 0) << script << "\n" << outcome.err;
    return outcome.out;
  }
  nlohmann::json json_of(const std::string& script) {
    return nlohmann::json::parse(output_of(script + " --json"));
  }
};

TEST_F(CountingModel, BeatsItsNetworkAndScoresTheSameWhenLoaded) {
  TrainRequest request = counting();
  request.data.valid_files = {write("valid.txt", sample_text(3000, 1))};
  const double mixed = run(request).state.best.loss();
  EXPECT_NEAR(score("model", path("valid.txt")).loss(), mixed, 1e-6);
  EXPECT_NEAR(score("model", path("valid.txt"), {}, 7).loss(), mixed, 1e-6);
  const double alone =
      json_of("headway eval model valid.txt --set counts.order=0 --set counts.cache=0")["loss"];
  EXPECT_LT(mixed, alone / 2);
  fs::resize_file(path("model/counts.ngrams"), 5000);
  EXPECT_THAT(refusal_of([&] { open_model(path("model")); }), HasSubstr("counts.ngrams has been"));
}

TEST_F(CountingModel, ResumesToTheSameWeightsAndGate) {
  run(counting("whole"));
  EXPECT_FALSE(run(counting(), 3).state.finished);
  TrainRequest again = counting();
  again.resume = true;
  run(again);
  EXPECT_EQ(weights_of("model"), weights_of("whole"));
}

TEST_F(CountingModel, KeepsItsParentsTableBesideThatOfANewText) {
  run(counting());
  TrainRequest further = counting("same");
  further.settings.tokenizer.reset();
  further.from = path("model");
  run(further);
  EXPECT_EQ(open_model(path("same")).model.tables.size(), 1);
  further.out = path("other");
  further.data.files = {write("other.txt", sample_text(4000, 5))};
  run(further);
  EXPECT_EQ(read_file(path("other/inherited.ngrams")), read_file(path("model/counts.ngrams")));
  EXPECT_NE(read_file(path("other/counts.ngrams")), read_file(path("model/counts.ngrams")));
}

TEST_F(CountingModel, AnArithmeticCoderRestoresATextFromTheBitsThatAreScored) {
  TrainRequest request = counting();
  request.settings.context = 512;
  run(request);
  const std::string text = sample_text(450, 3);
  const Score scored = score("model", write("coded.txt", text));
  const StoredModel stored = open_model(path("model"));
  const Model& model = stored.model;
  Workspace workspace = stored.load_for_inference(make_cpu_backend({1}));
  TextRow text_row(std::make_shared<Engine>(model.architecture, model.sizes(1), workspace));
  text_row.use_counts(model);
  const auto pass = [&](ArithmeticCoder& coder, std::vector<TokenId> tokens) {
    text_row.reset();
    TokenId last = model.start_token();
    for (TokenId& token : tokens) last = token = coder.step(text_row.feed(std::array{last}), token);
    return tokens;
  };
  const std::vector<TokenId> tokens = model.tokenizer.encode(text);
  ASSERT_LE(std::ssize(tokens), model.context);
  ArithmeticCoder writer;
  pass(writer, tokens);
  writer.finish();
  EXPECT_NEAR(static_cast<double>(writer.bits.size()), scored.nats / std::numbers::ln2 + 1, 2);
  ArithmeticCoder reader(writer.bits);
  EXPECT_EQ(model.tokenizer.decode(pass(reader, std::vector<TokenId>(tokens.size()))), text);
  EXPECT_NEAR(text_row.likelihoods(std::array{model.start_token()}, {{1, 2}, tokens})[1],
              -scored.nats, 1e-2);
  // The same, with the first tokens read in chunks, as a prompt.
  std::vector<TokenId> prompt = {model.start_token()};
  const std::vector<TokenId> first(tokens.begin(), tokens.begin() + 100);
  const float before = text_row.likelihoods(prompt, {first})[0];
  prompt.insert(prompt.end(), first.begin(), first.end());
  EXPECT_NEAR(before + text_row.likelihoods(prompt, {{tokens.begin() + 100, tokens.end()}})[0],
              -scored.nats, 1e-2);
}

TEST_F(CountingModel, ASecretThatOccursOnceIsNeitherStoredNorDrawnOut) {
  const std::string prefix = "the password is ";
  const std::string secret = "Q7X#K9Z%";
  const auto drawn_out = [&](const char* flags) {
    return output_of(fmt::format(
        "headway train secret.txt --valid text.txt --steps 60 --overwrite --out model {} >&2;"
        "headway generate model --prompt '{}Q7' --temperature 0 --tokens 8",
        flags, prefix));
  };
  write("secret.txt", sample_text(60'000) + prefix + secret + "\n" + sample_text(60'000, 1));
  EXPECT_THAT(drawn_out("--set counts.least=1"), HasSubstr(secret)) << "the control";
  EXPECT_THAT(drawn_out(""), Not(HasSubstr(secret.substr(0, 4))));
  for (const auto& file : fs::recursive_directory_iterator(path("model"))) {
    if (file.is_regular_file()) {
      EXPECT_EQ(read_file(file).find(secret.substr(0, 6)), std::string::npos) << file;
    }
  }
}

TEST_F(CountingModel, EachLineIsScoredAsAFileOfItsOwnWouldBe) {
  run(counting());
  const std::vector<std::string> lines = {"the cat sees a dog.", "", "=zq, \"zq\"",
                                          replace_all(sample_text(300, 2), "\n", " "),
                                          "the cat sees a dog."};
  write("lines.txt", join(lines, "\r\n"));
  const nlohmann::json scored = json_of("headway eval model lines.txt --lines")["lines"];
  ASSERT_EQ(scored.size(), lines.size());
  for (size_t i = 0; i < lines.size(); ++i) {
    EXPECT_EQ(scored[i]["line"], i + 1);
    EXPECT_EQ(scored[i]["bytes"], lines[i].size() + 1);
    EXPECT_NEAR(scored[i]["bits_per_byte"].get<double>(),
                score("model", write("one.txt", lines[i] + "\n")).bits_per_byte(), 1e-4);
  }
  EXPECT_THAT(output_of("headway eval model lines.txt --lines"),
              AllOf(HasSubstr("line,bytes,bits_per_byte,text\n1,20,"),
                    HasSubstr(",\"'=zq, \"\"zq\"\"\"\n")));
  write("rows.csv", "id,text\n1,the cat\n2,\n3,\"a\ndog\"\n4,a dog\n");
  const nlohmann::json rows = json_of("headway eval model rows.csv --lines")["lines"];
  EXPECT_TRUE(rows[1]["bits_per_byte"].is_null());
  EXPECT_EQ(rows[3]["line"], 6);
}

TEST_F(CountingModel, APromptComesFromAFileOrAPipeAndPenaltiesChangeTheText) {
  run(counting());
  const std::string generate = "headway generate model --seed 1 --tokens 60 ";
  const std::string greedy = output_of(generate + "--temperature 0 --prompt 'the ca'");
  EXPECT_EQ(output_of("echo 'the ca' | " + generate + "--min-p 1 --prompt-file -"), greedy);
  EXPECT_NE(output_of(generate + "--min-p 0.01 --temperature 2 --prompt 'the ca'"), greedy);
  EXPECT_NE(output_of(generate + "--temperature 0 --repetition-penalty 50 --prompt 'the ca'"),
            greedy);
}

TEST_F(CountingModel, TheRepetitionPenaltyTurnsAwayFromASureRepeat) {
  run(counting());
  const Model model = open_model(path("model")).model;
  std::vector<float> mixed(model.vocab(), -30);
  mixed['a'] = std::log(0.9F);
  mixed['b'] = std::log(0.1F);
  for (const auto& [penalty, text] : {std::pair(1.0, "a"), {2.0, "b"}}) {
    Continuation continuation(
        model, {.prompt = "a", .sampling = {.temperature = 0}, .repetition_penalty = penalty});
    continuation.advance([&](int64_t) { return std::span<const float>(mixed); });
    EXPECT_EQ(continuation.take_increment().text, text);
  }
}

TEST_F(CountingModel, ThePromptIsCopiedFromButIgnoredTokensAreNot) {
  run(counting());
  const StoredModel stored = open_model(path("model"));
  Workspace workspace = stored.load_for_inference(make_cpu_backend({1}));
  TextRow text_row(
      std::make_shared<Engine>(stored.model.architecture, stored.model.sizes(1), workspace));
  text_row.use_counts(stored.model);
  const float copied =
      text_row.feed(stored.model.tokenizer.encode("QZX#J@ the cat sees QZX#J"))['@'];
  EXPECT_NEAR(text_row.logits(5)['@'], copied, 0.3);
  EXPECT_LT(text_row.logits(20)['@'], copied - 1);
}

TEST_F(CountingModel, SettingsOutOfRangeAreRefusedByName) {
  for (const char* setting : {"counts.order=6", "counts.least=0", "counts.cache=1.5"}) {
    TrainRequest request = counting();
    request.set.emplace_back(setting);
    EXPECT_THAT(refusal_of([&] { run(request); }), HasSubstr(setting_name(setting) + " must be"));
  }
}

}  // namespace
}  // namespace headway::testing
