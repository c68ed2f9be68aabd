// `export`, judged by importing its result. tests/parity has transformers, PEFT and llama.cpp read
// it.
#include "helpers/teaching.h"
#include "model/formats/gguf_file.h"

namespace headway::testing {
namespace {

class Export : public TeachingTest {
 protected:
  // With subwords, which can be imported again.
  void make_subword_base(const std::string& flags) {
    result_of(
        "headway train text.txt --vocab 300 --context 160 --batch 1 --steps 3 --set width=32 --set "
        "heads=2 --set depth=2 --out base " +
        flags);
  }
  [[nodiscard]] int64_t count_entries() const {
    return std::distance(fs::directory_iterator(path("")), {});
  }
};

TEST_F(Export, AFolderAndAnAdapterComeBackAsTheSameModel) {
  for (const std::string flags : {"--arch gpt2", "--arch qwen3 --set tied=false --overwrite"}) {
    make_subword_base(flags);
    TrainRequest request = teaching("mine", 4);
    request.overwrite = true;
    run(request);
    const double taught = loss_of("mine");
    EXPECT_LT(taught, loss_of("base") - 0.1);
    for (const char* command :
         {"export mine --format hf --out hub", "import hub --out merged",
          "export mine --format peft --out peft", "import peft --base base --out adapted",
          "export base --format hf --out plain", "import peft --base plain --out both"})
      result_of(fmt::format("headway {} --overwrite", command));
    for (const char* model : {"merged", "adapted", "both"})
      EXPECT_NEAR(loss_of(model), taught, 1e-5) << flags << model;
  }
}

TEST_F(Export, NamesThePartThatAFormatLacks) {
  const auto refusal = [&](const std::string& architecture, const std::string& format) {
    fs::remove_all(path("base"));
    make_base(write("mine.arch", architecture));
    const Outcome outcome = attempt("headway export base --out out --format " + format);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_FALSE(fs::exists(path("out")));
    return outcome.err;
  };
  EXPECT_THAT(
      refusal("extends llama\nfn activate(x) = square(relu(x))", "hf"),
      HasSubstr("definition of 'activate' has no counterpart in the nearest family, llama"));
  EXPECT_THAT(
      refusal("extends gpt2\nfn project(x) = dconv(linear(x, width, biased = true), 3)", "hf"),
      HasSubstr("its parameter blocks.0.q.tap0"));
  EXPECT_THAT(refusal("extends gpt2\ncounts.order = 3", "hf"), HasSubstr("its counts of n-grams"));
  EXPECT_THAT(refusal("extends gpt2\nfn activate(x) = relu(x)", "gguf"),
              HasSubstr("no activation but"));
  EXPECT_THAT(attempt("headway export base --format peft --out out").err,
              HasSubstr("has no adapter"));
}

TEST_F(Export, ReplacesNothingButAnEarlierExportAndLeavesNoPartOfAFile) {
  make_base("llama");
  write("Modelfile", "FROM other\n");
  EXPECT_EQ(result_of("headway export base --format gguf --out a.gguf").at("files"),
            nlohmann::json({"a.gguf", "a.gguf.Modelfile"}));
  result_of("headway export base --format hf --out hub");
  EXPECT_EQ(read_file(path("Modelfile")), "FROM other\n");
  const std::string first = read_file(path("a.gguf")) + read_file(path("hub/model.safetensors"));
  const int64_t entries = count_entries();
  for (const auto& [flags, fault] : std::vector<std::pair<std::string, std::string>>{
           {"gguf --out a.gguf", "--overwrite"},
           {"hf --out hub", "--overwrite"},
           {"gguf --out text.txt --overwrite", "is not a GGUF"},
           {"hf --out base --overwrite", "a model of Headway's"},
           {"hf --out . --overwrite", "no part of such an export"},
           {"hf --out new --weights q8", "is for --format gguf"}})
    EXPECT_THAT(attempt("headway export base --format " + flags).err, HasSubstr(fault));
  for (const char* flags :
       {"gguf --out a.gguf", "hf --out hub", "gguf --out b.gguf", "hf --out new"})
    EXPECT_EQ(
        attempt(
            fmt::format("ulimit -f 40; headway export base --overwrite --weights bf16 --format {}",
                        flags))
            .status,
        1)
        << flags;
  EXPECT_EQ(count_entries(), entries);
  EXPECT_TRUE(read_file(path("a.gguf")) + read_file(path("hub/model.safetensors")) == first);
}

TEST_F(Export, AnAdapterThatIsNotPlainLoraOrNotForItsBaseIsRefused) {
  make_subword_base("--arch llama");
  run(teaching("mine", 4, 1));
  result_of("headway export mine --format peft --out peft");
  EXPECT_THAT(attempt("headway import peft --out x").err,
              HasSubstr("name that model's folder with --base"));
  make_base("llama", {"depth=1"}, "shallow");
  EXPECT_THAT(attempt("headway import peft --base shallow --out x").err, HasSubstr("layers.1."));
  const nlohmann::json config = nlohmann::json::parse(read_file(path("peft/adapter_config.json")));
  for (const auto& [key, value, fault] :
       std::vector<std::tuple<std::string, nlohmann::json, std::string>>{
           {"use_dora", true, "use_dora"},
           {"init_lora_weights", "pissa", "pissa"},
           {"r", 8, "has the shape"}}) {
    nlohmann::json changed = config;
    changed[key] = value;
    write("peft/adapter_config.json", changed.dump());
    EXPECT_THAT(attempt("headway import peft --base base --out x").err, HasSubstr(fault));
  }
}

TEST(Gguf, BlocksAreThoseOfLlamaCpp) {
  std::vector<float> ramp(32);
  for (size_t j = 0; j < ramp.size(); ++j) ramp[j] = static_cast<float>(j) - 20;
  EXPECT_EQ(
      formats::gguf_bytes(ramp, Storage::q4),
      std::string("\x00\x41\x60\x70\x71\x81\x82\x82\x92\x93\xa3\xa4\xa4\xb4\xb5\xc5\xc6\xc6", 18));
  EXPECT_THAT(formats::gguf_bytes(ramp, Storage::q8),
              AllOf(::testing::StartsWith("\x0a\x31\x81\x87\x8e\x94"),
                    ::testing::EndsWith("\x39\x40\x46"), ::testing::SizeIs(34)));
}

}  // namespace
}  // namespace headway::testing
