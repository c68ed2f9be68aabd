// LoRA, and computing activations twice.
#include "backend/cpu/cpu.h"
#include "helpers/teaching.h"
#include "model/stored_weights.h"

namespace headway::testing {
namespace {

class Adapters : public TeachingTest {
 protected:
  std::string adapter_of(const std::string& model) {
    return read_file(path(model + "/adapter.safetensors"));
  }
};

TEST_F(Adapters, StartAsTheirBaseLearnAndStandAlone) {
  make_base("llama");
  run(teaching("mine", 4));
  const double before = loss_of("base");
  const std::string frozen = weights_of("base");
  fs::resize_file(path("base/model.safetensors"), 0);
  fs::remove_all(path("base"));
  EXPECT_TRUE(weights_of("mine") == frozen);
  EXPECT_LT(loss_of("mine"), before - 0.1);
  EXPECT_THAT(last_.notes, HasSubstr("LoRA of rank 4 on 14 matrices"));
  const std::vector<double> with_adapter = last_.losses;
  make_base("llama");
  run(teaching("full", 0, 1));
  EXPECT_NEAR(with_adapter.front(), last_.losses.front(), 1e-6);
}

TEST_F(Adapters, ResumeBitForBitFromACheckpointThatHoldsNothingElse) {
  make_base("gpt2", {"dropout=0.1"});
  for (const char* frozen : {"stored", "q8"}) {
    TrainRequest request = teaching(frozen, 2, 30);  // of several epochs
    request.settings.frozen_weights = frozen;
    run(request);
    request.out = path(frozen + std::string("-resumed"));
    run(request, 17);
    for (const auto& [name, entry] :
         read_tensor_header(File::open(request.out / kCheckpointFile)).entries)
      EXPECT_THAT(name, HasSubstr(".lora_"));
    fs::rename(path("base"), path("away"));
    run({.out = request.out, .resume = true});
    fs::rename(path("away"), path("base"));
    EXPECT_TRUE(adapter_of(frozen) == adapter_of(request.out.filename())) << frozen;
  }
  EXPECT_FALSE(adapter_of("stored") == adapter_of("q8"));
  EXPECT_NEAR(loss_of("stored"), loss_of("q8"), 0.02);
}

TEST_F(Adapters, AreTrainedFurtherOrMerged) {
  make_base("llama");
  run(teaching("mine", 4));
  const double taught = loss_of("mine");
  for (const std::string flags : {"further", "merged --lora 0"})
    result_of("headway train chats.jsonl --from mine --steps 1 --lr 0 --out " + flags);
  EXPECT_TRUE(adapter_of("further") == adapter_of("mine"));
  EXPECT_FALSE(fs::exists(path("merged/adapter.safetensors")));
  EXPECT_NEAR(loss_of("merged"), taught, 1e-5);
  EXPECT_THAT(attempt("headway train chats.jsonl --from mine --lora 8 --out x").err,
              HasSubstr("has an adapter of rank 4"));
  EXPECT_THAT(attempt("headway train text.txt --lora 8 --out x").err,
              HasSubstr("name one with --from"));
  EXPECT_THAT(attempt("headway train text.txt --from base --lora 8 --set depth=3 --out x").err,
              HasSubstr("frozen untrained"));
  result_of(
      "headway train chats.jsonl --from mine --steps 1 --lr 0 --lora 0 --out mine --overwrite");
  EXPECT_FALSE(fs::exists(path("mine/adapter.safetensors")));
  EXPECT_NEAR(loss_of("mine"), taught, 1e-5);
}

TEST_F(Adapters, ServeTextClassifiersAndTranslators) {
  const std::string stored = HEADWAY_SOURCE_DIR "/tests/fixtures/v1/";
  make_base("n-grammer", {"ngram_rows=64"});
  const std::string pairs = "--pairs " + stored + "pairs.tsv";
  result_of("headway train " + pairs +
            " --set width=32 --set heads=2 --set depth=1 --tokenizer bytes --steps 2 --out pairs");
  for (const auto& [parent, command, use] : std::vector<std::array<std::string, 3>>{
           {"base", "train text.txt --batch 1 --from base", "generate mine --tokens 3"},
           {"base", "finetune base --train " + stored + "classes.csv",
            "predict mine " + stored + "classes.csv"},
           {"pairs", "train " + pairs + " --from pairs", "translate mine --beam 1"}}) {
    for (const std::string rate : {"0 --out idle", "0.01 --out mine"})
      result_of(fmt::format("headway {} --lora 2 --steps 20 --overwrite --valid-every 10 --lr {}",
                            command, rate));
    EXPECT_TRUE(weights_of("mine") == weights_of(parent)) << command;
    EXPECT_FALSE(adapter_of("mine") == adapter_of("idle")) << command;
    result_of("echo one | headway " + use);
  }
}

// The CPU, with less memory.
class Cramped final : public Backend {
 public:
  explicit Cramped(int64_t bytes) : bytes_(bytes) {}

  [[nodiscard]] std::string description() const override { return "cramped"; }
  [[nodiscard]] int parallelism() const override { return 2; }
  [[nodiscard]] bool has_kernel(const Composite& /*composite*/,
                                Precision /*precision*/) const override {
    return true;
  }
  [[nodiscard]] int64_t free_bytes() const override { return bytes_; }
  [[nodiscard]] int64_t working_bytes(const Plan& plan, const Bindings& allocated) const override {
    return cpu_->working_bytes(plan, allocated);
  }
  [[nodiscard]] bool has_precision(Precision precision) const override {
    return precision == Precision::float32;
  }
  [[nodiscard]] Precision fastest_precision() const override { return Precision::float32; }
  [[nodiscard]] double measure_flops(Precision /*precision*/) const override { return 1e11; }
  [[nodiscard]] double measure_reading(int64_t /*bytes*/) const override { return 1; }
  std::shared_ptr<Buffer> allocate(int64_t elements, DType type) override {
    return cpu_->allocate(elements, type);
  }
  std::unique_ptr<Executable> load(const Plan& plan, const Bindings& bindings) override {
    return cpu_->load(plan, bindings);
  }

 private:
  int64_t bytes_;
  std::shared_ptr<Backend> cpu_ = make_cpu_backend({2});
};

using Recomputation = TrainingTest;

TEST_F(Recomputation, FitsARunIntoLessMemoryAndGivesTheSameWeights) {
  for (const char* preset : {"llama", "primer-ez"}) {
    TrainRequest request = tiny();
    request.architecture = preset;
    request.set = {"width=32", "heads=2", "depth=12", "dropout=0.1"};
    request.settings = {.steps = 2,
                        .tokenizer = "bytes",
                        .context = 64,
                        .batch = 16,
                        .accumulate = preset[0] == 'l' ? 1 : 2};
    request.data.valid_files = {write("valid.txt", "A short one.")};
    const auto ample = std::make_shared<Cramped>(int64_t{1} << 40);
    const int64_t needed = dry_run(request, ample, last_).memory_bytes;
    for (const auto& backend : {ample, std::make_shared<Cramped>(needed * 7 / 10)}) {
      request.out = path(fmt::format("{}-{}", preset, backend == ample));
      last_ = {};
      train(request, backend, last_);
      EXPECT_EQ(last_.notes.find("twice") == std::string::npos, backend == ample);
    }
    EXPECT_TRUE(weights_of(preset + std::string("-true")) ==
                weights_of(preset + std::string("-false")))
        << preset;
  }
}

}  // namespace
}  // namespace headway::testing
