// The tokenizer of a Hugging Face folder.
#pragma once

#include "chat/chat_template.h"
#include "tokenize/tokenizer.h"

namespace headway::formats {

struct TokenizerUse {
  bool cuts_texts = false;  // the model drops the end of a text that is too long for it
  bool of_encoder = false;  // which needs tokens to start a text and to mask one
};

// From tokenizer.json, or else from vocab.txt, vocab.json and merges.txt, or Marian's files. Throws
// unless it is of that method (see Vocabulary and `method_of`), and does to a text only what
// Headway can do too.
Tokenizer read_tokenizer(const fs::path& folder, const std::string& usual_method,
                         TokenizerUse use = {});

// None if the folder has none.
std::optional<ChatTemplate> read_chat_template(const fs::path& folder);

}  // namespace headway::formats
