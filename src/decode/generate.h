// Continuing a prompt.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "decode/decoder.h"
#include "decode/sampling.h"
#include "model/model.h"

namespace headway {

struct GenerateOptions {
  std::string prompt{};
  int64_t tokens = 200;
  Sampling sampling{};
  uint64_t seed = 0;
  std::vector<std::string> stops{};
};

struct Generation {
  std::string text;  // what follows the prompt
  int64_t tokens = 0;
  double seconds = 0;
  std::string finish_reason = "length";  // or "stop", "end_of_document", "interrupted"
};

// Throws on options that cannot be used.
void check_options(const GenerateOptions& options);

// `show` is given each new piece of text as it appears, and returns whether to go on.
Generation generate(const Model& model, Decoder& decoder, const GenerateOptions& options,
                    const std::function<bool(std::string_view)>& show);

// A prompt, less the tokens at its end that the next token might rather replace.
//
// In "the quick bro" the last tokens are " b" and "ro", which training never showed before "wn".
// So they are taken back, and what is generated has to begin with their text.
struct OpenPrompt {
  std::vector<TokenId> settled;
  std::vector<TokenId> open;
};

OpenPrompt open_prompt(const Tokenizer& tokenizer, std::string_view prompt);

}  // namespace headway
