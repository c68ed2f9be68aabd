// The tokenizer of a Hugging Face folder.
#pragma once

#include "chat/chat_template.h"
#include "tokenize/tokenizer.h"

namespace headway::formats {

// From tokenizer.json, or else from vocab.txt, or vocab.json and merges.txt. Throws unless it is of
// that method (see Vocabulary and `method_of`), and does to a text only what Headway can do too.
// `cuts_texts` if the model drops the end of a text that is too long for it.
Tokenizer read_tokenizer(const fs::path& folder, const std::string& usual_method,
                         bool cuts_texts = false);

// None if the folder has none.
std::optional<ChatTemplate> read_chat_template(const fs::path& folder);

}  // namespace headway::formats
