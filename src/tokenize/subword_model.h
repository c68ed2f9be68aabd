// Writing a SentencePiece model, so that its library encodes for us and other tools can read it.
#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace headway {

struct SubwordToken {
  enum class Type : uint8_t { text = 1, unknown = 2, control = 3, byte = 6 };  // as in the format

  std::string text;  // with plain spaces; for a byte, that byte
  Type type = Type::text;
  float score = 0;  // of two possible merges, the one with the higher score is made first
};

// A byte-pair model with byte fallback and no normalisation. Ids follow the order given.
std::string subword_model(std::span<const SubwordToken> tokens);

}  // namespace headway
