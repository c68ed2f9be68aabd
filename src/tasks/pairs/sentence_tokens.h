// A sentence as a translator learns, reads and writes it.
#pragma once

#include "model/model.h"

namespace headway {

enum class Side : uint8_t { source, target };

// Trimmed, after a space, and with the end token. If the model has symbols for copying, those
// stand for the marks. A `memory` is as in Tokenizer::encode.
std::vector<TokenId> encode_sentence(const Model& model, std::string_view sentence,
                                     Side side = Side::source, WordMemory* memory = nullptr);

// Valid UTF-8, trimmed.
std::string spell_sentence(const Model& model, std::span<const TokenId> tokens);

}  // namespace headway
