// Teaching a model chats.
#include "backend/cpu/cpu.h"
#include "compile/packing.h"
#include "helpers/graphs.h"
#include "helpers/teaching.h"
#include "model/weights.h"
#include "tasks/bucketed.h"
#include "tasks/chats/chat_rows.h"

namespace headway::testing {
namespace {

Model small_model(const std::string& text) {
  return {parse_architecture(text + "\nwidth = 32\nheads = 4\ndepth = 2", "small"),
          Tokenizer::of_characters({}), 64};
}

// The loss of each target, in order of the targets, which are all different.
std::vector<double> losses_in_rows(const Model& model, const std::vector<TokenPair>& examples,
                                   bool packs) {
  Workspace workspace(make_cpu_backend({2}));
  initialise_with_noise(workspace, model.parameters(Mode::inference), 1);
  const RowPacker packer(examples, {packs ? 64 : 0, 64});
  const std::vector<PackedRow> rows = packer.deal(1);
  EXPECT_EQ(rows.size(), packs ? 2 : examples.size());
  const Graph graph = lower(model.architecture, model.sizes(std::ssize(rows)), Mode::inference);
  Program program =
      load_output(packs ? for_packed_rows(graph).value() : graph, kLossOutput, workspace);
  Batch batch(std::ssize(rows), 64);
  packer.fill(rows, batch);
  const std::vector<float> losses = losses_of(program, batch);
  std::vector<double> by_target(3 * examples.size());
  for (size_t i = 0; i < losses.size(); ++i) {
    if (batch.targets[i] >= 0) by_target.at(batch.targets[i]) = losses[i];
  }
  return by_target;
}

TEST(PackedChats, GiveTheLossOfTheirExamplesAlone) {
  std::vector<TokenPair> examples;
  for (TokenId i = 0; i < 8; ++i) {
    // Some share a long beginning, some a short one, two a whole prompt, and one nothing.
    std::vector<TokenId> tokens = {i == 7 ? 9 : 5, 6};
    for (TokenId j = 0; j < (i < 6 ? 20 : 3); ++j) tokens.push_back(10 * (i / 3) + j);
    tokens.insert(tokens.end(), {100 + std::max(i, 1), 101, 102 + i, 103, 104});
    std::vector<TokenId> targets(tokens.size() - 3, -1);
    targets.insert(targets.end(), {3 * i, 3 * i + 1, 3 * i + 2});
    examples.push_back({tokens, targets});
  }
  for (const char* text : {"extends gpt2", "extends qwen3\nkey_heads = 2",
                           "extends mistral\nwindow = 7\nunwindowed = 1",
                           "extends vanilla\npositions = \"sinusoidal\""}) {
    const Model model = small_model(text);
    EXPECT_TRUE(RowShapes(model, 64).packs()) << text;
    expect_close(losses_in_rows(model, examples, true), losses_in_rows(model, examples, false),
                 1e-5, text);
  }
}

TEST(PackedChats, AreNotForModelsWhoseTokensMeetInOtherWays) {
  for (const char* text :
       {"extends vanilla", "extends gpt2\nfn project(x) = dconv(linear(x, width), 3)",
        "extends gpt2\nngrams = \"raw\"", "extends gpt2\nfn activate(x) = scan(0.5, x)"})
    EXPECT_FALSE(RowShapes(small_model(text), 64).packs()) << text;
}

using Teaching = TeachingTest;

TEST_F(Teaching, AModelLearnsToReplyAndToStop) {
  make_base("llama");
  run(teaching("mine", 0, 60));
  EXPECT_THAT(last_.notes, AllOf(HasSubstr("chats: 40, with 40 replies; 4 of them held out"),
                                 HasSubstr("gets a plain one"), HasSubstr("before: "),
                                 HasSubstr("after: \"Yes")));
  const nlohmann::json reply =
      result_of("headway chat mine --temperature 0 --prompt '77 is the number of this note. Up?'");
  EXPECT_THAT(reply.at("text").get<std::string>(), ::testing::AnyOf("Yes", "Yes!"));
  EXPECT_EQ(reply.at("finish_reason"), "end_of_document");
  const nlohmann::json score = result_of("headway eval mine chats.jsonl");
  EXPECT_EQ(score.at("tokens"), 20 * 4 + 20 * 5) << "the replies and their ends";
  EXPECT_LT(score.at("loss"), loss_of("base") / 5);
}

TEST_F(Teaching, FinetuneDoesTheSameAndBothReportTheLossBeforeAndAfter) {
  make_base("gpt2");
  write_chats();
  const nlohmann::json result =
      result_of("headway train chats.jsonl --from base --out trained --steps 4");
  result_of("headway finetune base --train chats.jsonl --out tuned --steps 4");
  result_of(
      "cat chats.jsonl | headway train - --objective replies --from base --out piped --steps 4");
  EXPECT_TRUE(weights_of("trained") == weights_of("tuned") &&
              weights_of("trained") == weights_of("piped"));
  EXPECT_LT(result.at("valid_loss_after"), result.at("valid_loss_before"));
  write("rated.csv",
        "prompt,response,label\nWhat is it,It is this,good\nWho is it,It is me,bad\nWhy is it,It "
        "is so,good\nHow is it,It is well,bad\n");
  EXPECT_TRUE(result_of("headway finetune base --train rated.csv --out judge --steps 1")
                  .contains("valid_score"));
  EXPECT_THAT(attempt("headway train chats.jsonl --out new").err,
              HasSubstr("holds chats, which teach a model"));
}

TEST_F(Teaching, TheDefaultModelLearnsThemUnpacked) {
  TrainRequest base = tiny("base");
  base.architecture = "fast";
  base.set = {};
  base.settings.context = 128;
  run(base);
  run(teaching("mine", 0, 20));
  EXPECT_THAT(last_.notes,
              AllOf(HasSubstr("counts are of its earlier text"), Not(HasSubstr("packing"))));
  EXPECT_LT(last_.losses.back(), last_.losses.front() / 2);
  result_of("headway chat mine --prompt Up?");
}

TEST_F(Teaching, WhatDoesNotFitIsCountedAndNeverLearned) {
  make_base("gpt2");
  const std::string more = R"({"prompt": "Long?", "completion": ")" + std::string(200, 'x') +
                           "\"}\n" +
                           R"({"messages": [{"role": "user", "content": "Anyone?"}]})"
                           "\n";
  TrainRequest request = teaching("clean", 0, 3);
  run(request);
  request.data.files = {write("more.jsonl", more + read_file(path("chats.jsonl")))};
  request.out = path("more");
  run(request);
  EXPECT_THAT(last_.notes, AllOf(HasSubstr("left out 1 chat with no reply"),
                                 HasSubstr("left out 1 chat, and the later replies of 0 more")));
  EXPECT_TRUE(weights_of("clean") == weights_of("more"));
  request.data.files = {write("none.jsonl", more)};
  request.out = path("none");
  EXPECT_THAT(refusal_of([&] { run(request); }),
              HasSubstr("ends within the context of 160 tokens"));
}

TEST_F(Teaching, TheContextGrowsIfManyChatsNeedItAndTheModelAllows) {
  make_base("llama");
  std::string lines;
  for (char letter = 'a'; letter < 'k'; ++letter)
    lines +=
        nlohmann::json({{"prompt", std::string(300, letter)}, {"completion", "Yes"}}).dump() + "\n";
  TrainRequest request = teaching("mine", 0, 2);
  request.data.files = {write("long.jsonl", lines)};
  run(request, 1);
  EXPECT_EQ(open_model(path("mine")).model.context, 512);
  request.resume = true;
  EXPECT_TRUE(run(request).state.finished);
}

TEST_F(Teaching, ABatchInPartsGivesTheSameModel) {
  make_base("llama");
  for (const int64_t parts : {1, 3}) {
    TrainRequest request = teaching(std::to_string(parts), 4, 5);
    request.settings.batch = 3;
    request.settings.accumulate = parts;
    run(request);
  }
  EXPECT_NEAR(loss_of("1"), loss_of("3"), 1e-4);
}

}  // namespace
}  // namespace headway::testing
