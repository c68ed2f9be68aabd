// One prompt's continuation, apart from whatever runs the model.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "decode/grammar/grammar_reader.h"
#include "decode/sampling.h"
#include "decode/text_stream.h"
#include "model/model.h"

namespace headway {

struct GenerateOptions {
  std::string prompt{};
  int64_t tokens = 200;
  Sampling sampling{};
  uint64_t seed = 0;
  std::vector<std::string> stops{};

  // Whether the prompt is opened (see OpenPrompt). Its first token then stands in for some of the
  // prompt's, so this does not go with the ids, biases or log-probabilities below.
  bool opens_prompt = true;
  std::vector<TokenId> prompt_ids{};  // in place of the text, and fed just as they are
  // Taken from a generated token's logit: once, and for each time that it has been generated.
  double presence_penalty = 0;
  double frequency_penalty = 0;
  // As transformers has it: the logit of a token in the prompt or the output is divided by this if
  // it is positive, and otherwise multiplied.
  double repetition_penalty = 1;
  std::map<TokenId, float> biases{};  // added to the logits
  // Asks for each token's log-probability, with those of this many of the likeliest.
  std::optional<int64_t> alternatives{};
  bool scores_prompt = false;                // and for those of the prompt's tokens
  std::shared_ptr<const Grammar> grammar{};  // that the text keeps to; its prompt is not opened
  bool drops_first_space = false;            // which some tokenizers put before every text
};

// Throws on options that cannot be used.
void check_options(const GenerateOptions& options);

// The options that an imported model's folder gave, with `usual` for the rest.
GenerateOptions usual_options(const Model& model, const Sampling& usual = {});

// Makes them those of a reply to an encoded chat. It ends with the turn, after the `tokens` that
// were asked for, or with the context. Throws if the chat leaves no room.
void ask_for_reply(const Model& model, std::vector<TokenId> chat, std::optional<int64_t> tokens,
                   GenerateOptions& options);

// By the model itself, before any bias, penalty or temperature.
struct TokenProbability {
  std::string bytes;
  double log_probability = 0;  // NaN for a token that has nothing before it
};

struct ScoredToken {
  TokenProbability own;
  std::vector<TokenProbability> likeliest{};
};

// What has appeared since it was last asked for.
struct Increment {
  std::string text{};  // valid UTF-8
  std::vector<ScoredToken> scored{};
  int64_t tokens = 0;           // generated
  std::string finish_reason{};  // at the end: "length", "stop" or "end_of_document"
};

// A prompt, less the tokens at its end that the next token might rather replace.
//
// In "the quick bro" the last tokens are " b" and "ro", which training never showed before "wn".
// So they are taken back, and what is generated has to begin with their text.
struct OpenPrompt {
  std::vector<TokenId> settled;
  std::vector<TokenId> open;
};

OpenPrompt open_prompt(const Tokenizer& tokenizer, std::string_view prompt);

class Continuation {
 public:
  // Keeps a reference to `model`. Throws on options that cannot be used.
  Continuation(const Model& model, GenerateOptions options);

  [[nodiscard]] bool done() const { return next_.empty(); }
  // Until then, the model must be fed these, and `advance` given its logits.
  [[nodiscard]] std::span<const TokenId> next() const { return next_; }
  // They are asked for as TextRow::logits takes it.
  void advance(const std::function<std::span<const float>(int64_t ignored)>& logits_ignoring);

  Increment take_increment();
  // With a start token, if it was given one.
  [[nodiscard]] int64_t prompt_tokens() const { return prompt_tokens_; }

 private:
  void read_prompt();
  void follow_prompt(std::span<const float> logits);
  [[nodiscard]] std::string_view text_of(TokenId token) const;
  std::vector<TokenId> tokens_in_grammar();
  [[nodiscard]] TokenId choose(std::span<const float> logits, std::span<const TokenId> allowed);
  void score(TokenId token, std::span<const float> logits);
  void finish(const char* reason);

  const Model& model_;
  GenerateOptions options_;
  TextStream stream_;
  std::optional<GrammarReader> reader_;
  std::vector<TokenId> any_;  // that may be generated
  std::vector<TokenId> next_;
  std::vector<TokenId> open_;
  std::vector<TokenId> unscored_;      // of the prompt, the last first
  std::map<TokenId, int64_t> counts_;  // in the output; 0 if it is only in the prompt
  float zero_logit_ = 0;               // to the repetition penalty
  int64_t prompt_tokens_ = 0;
  int64_t generated_ = 0;
  uint64_t draws_ = 0;
  Increment fresh_;
};

}  // namespace headway
