// Which tokens of a chat are learned.
#include "chat/replies.h"

#include "helpers/files.h"
#include "model/model.h"

namespace headway::testing {
namespace {

class Replies : public ::testing::Test {
 protected:
  // Each text with its replies in brackets, and $ for the end token.
  std::string marked(const ChatTemplate& format, int64_t context = 1000) {
    last_ = ReplyMarker(format, tokenizer_, context).mark(messages_, {false, true, false, true});
    std::string shown;
    for (const auto& [tokens, in_reply] : last_.texts) {
      for (size_t i = 0; i < tokens.size(); ++i) {
        const bool is_end = tokens[i] == tokenizer_.end_of_document();
        shown += (in_reply[i] && !in_reply[i - 1] ? "[" : "") +
                 (is_end ? "$" : tokenizer_.piece(tokens[i])) +
                 (in_reply[i] && (i + 1 == tokens.size() || !in_reply[i + 1]) ? "]" : "");
      }
    }
    return shown;
  }

  Tokenizer tokenizer_ =
      open_model(HEADWAY_SOURCE_DIR "/tests/fixtures/v2-chat/model").model.tokenizer;
  std::vector<ChatMessage> messages_ = {
      {"user", "a"}, {"assistant", "b<|im_end|>"}, {"user", "c"}, {"assistant", "d"}};
  MarkedChat last_;
};

ChatTemplate turns_with(const std::string& before_reply, const std::string& opening = "") {
  return {"{% for m in messages %}{{ m.role[0] }}:{% if m.role == 'assistant' %}" + before_reply +
          "{% endif %}{{ m.content }}<|im_end|>;{% endfor %}{% if add_generation_prompt %}a:" +
          opening + "{% endif %}"};
}

TEST_F(Replies, AreLearnedThroughTheirEndTokenAndNothingElseIs) {
  EXPECT_EQ(marked(turns_with("")), "u:a$;a:[b<|im_end|>$];u:c$;a:[d$]");
  EXPECT_EQ(last_.replies, 2);
}

TEST_F(Replies, FollowJustWhatTheModelWouldBeGiven) {
  EXPECT_EQ(marked(turns_with("{% if loop.last %}?{% endif %}")),
            "u:a$;a:[?b<|im_end|>$]"
            "u:a$;a:b<|im_end|>$;u:c$;a:[?d$]");
  EXPECT_EQ(marked(turns_with("", "!")),
            "u:a$;a:![b<|im_end|>$]"
            "u:a$;a:b<|im_end|>$;u:c$;a:![d$]");
}

TEST_F(Replies, ThatDoNotFitWholeAreLeftOutAndCounted) {
  marked(turns_with(""));
  const int64_t read = std::ssize(last_.texts[0].tokens) - 1;
  EXPECT_THAT(marked(turns_with(""), read), HasSubstr("[d$]"));
  EXPECT_EQ(marked(turns_with(""), read - 1), "u:a$;a:[b<|im_end|>$]");
  EXPECT_EQ(last_.replies_cut, 1);
  EXPECT_EQ(marked(turns_with(""), 9), "");
  EXPECT_EQ(last_.replies_cut, 2);
}

TEST_F(Replies, OfAPlainTemplateEndWithOurOwnEndToken) {
  tokenizer_ = Tokenizer::of_characters({});
  messages_[1].content = "<|endoftext|>";
  EXPECT_EQ(marked(plain_template(tokenizer_)),
            "User:\na\n\nAssistant:\n[<|endoftext|>$]User:\nc\n\nAssistant:\n[d$]");
  EXPECT_THAT(refusal_of([&] { marked({"{% for m in messages %}{{ m.content }}\n{% endfor %}"}); }),
              HasSubstr("could not learn to stop"));
}

}  // namespace
}  // namespace headway::testing
