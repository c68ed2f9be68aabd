// Reading chats, and packing examples into rows.
#include "data/chats.h"

#include <numeric>

#include "base/numbers.h"
#include "data/packed_rows.h"
#include "helpers/files.h"

namespace headway::testing {
namespace {

class ChatFiles : public FolderTest {
 protected:
  // Such as "user:Hi|assistant*:Yes", with a star on what is learned.
  std::string read(const std::string& name, const std::string& contents) {
    std::vector<std::string> turns;
    read_chats(write(name, contents), "", [&](const Chat& chat) {
      for (size_t i = 0; i < chat.messages.size(); ++i)
        turns.push_back(chat.messages[i].role + (chat.learned[i] ? "*:" : ":") +
                        chat.messages[i].content);
    });
    return join(turns, "|");
  }
};

TEST_F(ChatFiles, OfEveryLayoutAndFormatGiveTheSameChat) {
  for (
      const auto& [name, contents] : std::vector<std::pair<std::string, std::string>>{
          {"a.jsonl",
           R"({"messages": [{"role": "user", "content": "Add\n\n1, 2"}, {"content": "3", "role": "assistant"}]})"},
          {"a.jsonl",
           R"({"Messages": [{"role": "User", "content": [{"type": "text", "text": "Add\n\n1, 2"}]}, {"role": "assistant", "content": 3}]})"},
          {"a.json",
           R"([{"id": 1, "conversations": [{"from": "human", "value": "Add\n\n1, 2"}, {"from": "gpt", "value": "3"}]}])"},
          {"a.jsonl", R"({"prompt": "Add\n\n1, 2", "completion": "3"})"},
          {"a.jsonl",
           R"({"prompt": [{"role": "user", "content": "Add\n\n1, 2"}], "completion": [{"role": "assistant", "content": "3"}]})"},
          {"a.json", "[\n{\"instruction\": \"Add\",\n\"input\": \"1, 2\", \"output\": \"3\"}\n]"},
          {"a.csv", "Sums\n\nInstruction;Input;Output\r\nAdd;1, 2;3\r\n;;\r\n"},
          {"a.tsv", "instruction\tcontext\tresponse\nAdd\t1, 2\t3\n"},
          {"a.csv",
           "id,messages\n"
           R"(1,"[{""role"": ""user"", ""content"": ""Add\n\n1, 2""}, {""role"": ""assistant"", ""content"": ""3""}]")"}}) {
    EXPECT_EQ(read(name, contents), "user:Add\n\n1, 2|assistant*:3") << contents;
    EXPECT_TRUE(look_for_chats(path(name), "").holds_chats) << contents;
  }
  for (const char* other : {R"({"text": "Hi", "messages": 3})",
                            "messages\nare what we send\nto each other\n", "input,output\na,b\n"})
    EXPECT_FALSE(look_for_chats(write("other.txt", other), "").holds_chats) << other;
}

TEST_F(ChatFiles, SayWhichRepliesAreLearned) {
  EXPECT_EQ(
      read(
          "a.jsonl",
          R"({"system": "S", "prompt": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"},)"
          R"({"role": "user", "content": "c"}], "completion": "d"})"),
      "system:S|user:a|assistant:b|user:c|assistant*:d");
  EXPECT_EQ(
      read(
          "a.jsonl",
          R"({"messages": [{"role": "assistant", "content": "a"}, {"role": "user", "content": "b"},)"
          R"({"role": "assistant", "content": "c", "weight": 0}, {"role": "assistant", "content": " "}]})"),
      "assistant:a|user:b|assistant:c|assistant: ");
}

TEST_F(ChatFiles, AFaultIsNamedWithItsLine) {
  for (const auto& [record, fault] : std::vector<std::pair<std::string, std::string>>{
           {R"({"messages": [{"role": "tool", "content": "1"}]})", "role is \"tool\""},
           {R"({"messages": [{"role": "user"}]})", "no \"content\""},
           {R"({"messages": [{"role": "assistant", "content": null, "tool_calls": [{}]}]})",
            "calls a tool"},
           {R"({"messages": "[{'role': 'user'}]"})", "double quotation marks"},
           {R"({"prompt": "a", "completion": {"b": 1}})", "a JSON object"},
           {R"({"prompt": "a", "label": "b"})", "this record has prompt, label"}}) {
    const std::string contents = R"({"prompt": "a", "completion": "b"})"
                                 "\n" +
                                 record;
    EXPECT_THAT(refusal_of([&] { read("a.jsonl", contents); }),
                AllOf(HasSubstr("a.jsonl, line 2: "), HasSubstr(fault)));
  }
}

TEST(PackedRows, HoldEachExampleOnceAndEachPassageOnce) {
  constexpr int kPassages = 200;
  constexpr int kQuestions = 3;
  std::vector<TokenPair> examples;
  int64_t unshared = 0;
  for (int i = 0; i < kPassages * kQuestions; ++i) {
    std::vector<TokenId> tokens(10, 1);  // a system message
    const size_t passage = 20 + fold_in(1, i % kPassages) % 60;
    tokens.resize(10 + passage, 2 + i % kPassages);
    tokens.resize(tokens.size() + 6, 1000 + i);
    std::vector<TokenId> targets(tokens.size(), -1);
    targets.back() = i;
    examples.push_back({tokens, targets});
    unshared += 6 + (i < kPassages ? static_cast<int64_t>(passage) : 0);
  }
  const RowSize size{256, 1024};
  const RowPacker packer(examples, size);
  const std::vector<PackedRow> rows = packer.deal(1);
  std::vector<TokenId> seen;
  int64_t tokens = 0;
  int64_t padded = 0;
  for (const PackedRow& row : rows) {
    Batch batch(1, size.padded(row.tokens));
    packer.fill({&row, 1}, batch);
    std::ranges::copy_if(batch.targets, std::back_inserter(seen),
                         [](TokenId id) { return id >= 0; });
    tokens += row.tokens;
    padded += std::ssize(batch.tokens);
    EXPECT_LE(row.tokens, 256);
  }
  std::vector<TokenId> all(examples.size());
  std::iota(all.begin(), all.end(), 0);
  std::ranges::sort(seen);
  EXPECT_EQ(seen, all);
  EXPECT_EQ(tokens, unshared + 10 * std::ssize(rows));
  EXPECT_LT(padded, tokens * 103 / 100);
  EXPECT_NE(packer.deal(2)[0].members, rows[0].members);
}

}  // namespace
}  // namespace headway::testing
