// What a Hugging Face tokenizer does to a text, apart from which tokens it has.
#pragma once

#include "model/formats/config.h"
#include "tokenize/imported/vocabulary.h"

namespace headway::formats {

// Judges every key of tokenizer.json, `whole`, and of tokenizer_config.json, `settings`, but those
// of added tokens, and sets the vocabulary's rules. It has its tokens and their roles already.
void read_steps(const Config& whole, const Config& settings, Vocabulary& vocabulary);

// A family that has byte pairs may have character pairs in their place, and one that has word
// pieces, unigrams.
std::string method_of(const Config& whole, const std::string& usual);

// Throws unless the `tokenizer_class` of a file is one that runs no code of its own.
void check_tokenizer_class(const Config& file, const std::string& method);

// The keys that name special tokens, in tokenizer_config.json and special_tokens_map.json.
constexpr Keys kNamedTokens = {
    .honoured =
        "bos_token eos_token unk_token sep_token pad_token cls_token mask_token "
        "additional_special_tokens extra_special_tokens"};

}  // namespace headway::formats
