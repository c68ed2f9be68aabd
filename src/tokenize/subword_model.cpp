#include "tokenize/subword_model.h"

#include <algorithm>

#include "base/fail.h"
#include "base/protobuf.h"
#include "base/words.h"

namespace headway {
namespace {

using protobuf::bytes_field;
using protobuf::float_field;
using protobuf::integer_field;

std::string spelling_of(const SubwordToken& token) {
  if (token.type == SubwordToken::Type::byte)
    return fmt::format("<0x{:02X}>", static_cast<uint8_t>(token.text[0]));
  return replace_all(token.text, " ", "\u2581");
}

}  // namespace

// Field numbers are those of sentencepiece_model.proto.
std::string subword_model(std::span<const SubwordToken> tokens) {
  using Type = SubwordToken::Type;
  std::string model;
  for (const SubwordToken& token : tokens) {
    model += bytes_field(1, bytes_field(1, spelling_of(token)) + float_field(2, token.score) +
                                integer_field(3, static_cast<int64_t>(token.type)));
  }
  const auto id_of = [&](Type type) {
    return std::ranges::find(tokens, type, &SubwordToken::type) - tokens.begin();
  };
  const std::string training = integer_field(3, 2) +                      // model_type: BPE
                               integer_field(4, std::ssize(tokens)) +     // vocab_size
                               integer_field(35, 1) +                     // byte_fallback
                               integer_field(40, id_of(Type::unknown)) +  // unk_id
                               integer_field(41, -1) +                    // bos_id
                               integer_field(42, id_of(Type::control));   // eos_id
  const std::string normalising = bytes_field(1, "identity") +            // name
                                  integer_field(3, 0) +                   // add_dummy_prefix
                                  integer_field(4, 0);  // remove_extra_whitespaces
  return model + bytes_field(2, training) + bytes_field(3, normalising);
}

}  // namespace headway
