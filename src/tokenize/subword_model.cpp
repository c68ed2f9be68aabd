#include "tokenize/subword_model.h"

#include <algorithm>

#include "base/fail.h"
#include "base/files.h"
#include "base/words.h"

namespace headway {
namespace {

// The wire format of protocol buffers. Field numbers are those of sentencepiece_model.proto.
std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80U; value >>= 7U) bytes += static_cast<char>(value | 0x80U);
  return bytes + static_cast<char>(value);
}

std::string number_field(uint64_t field, int64_t value) {
  return varint(field * 8) + varint(static_cast<uint64_t>(value));
}

std::string bytes_field(uint64_t field, const std::string& bytes) {
  return varint(field * 8 + 2) + varint(bytes.size()) + bytes;
}

std::string float_field(uint64_t field, float value) {
  return varint(field * 8 + 5) + std::string(bytes_of(std::span(&value, 1)));
}

std::string spelling_of(const SubwordToken& token) {
  if (token.type == SubwordToken::Type::byte)
    return fmt::format("<0x{:02X}>", static_cast<uint8_t>(token.text[0]));
  return replace_all(token.text, " ", "\u2581");
}

}  // namespace

std::string subword_model(std::span<const SubwordToken> tokens) {
  using Type = SubwordToken::Type;
  std::string model;
  for (const SubwordToken& token : tokens) {
    model += bytes_field(1, bytes_field(1, spelling_of(token)) + float_field(2, token.score) +
                                number_field(3, static_cast<int64_t>(token.type)));
  }
  const auto id_of = [&](Type type) {
    return std::ranges::find(tokens, type, &SubwordToken::type) - tokens.begin();
  };
  const std::string training = number_field(3, 2) +                      // model_type: BPE
                               number_field(4, std::ssize(tokens)) +     // vocab_size
                               number_field(35, 1) +                     // byte_fallback
                               number_field(40, id_of(Type::unknown)) +  // unk_id
                               number_field(41, -1) +                    // bos_id
                               number_field(42, id_of(Type::control));   // eos_id
  const std::string normalising = bytes_field(1, "identity") +           // name
                                  number_field(3, 0) +                   // add_dummy_prefix
                                  number_field(4, 0);                    // remove_extra_whitespaces
  return model + bytes_field(2, training) + bytes_field(3, normalising);
}

}  // namespace headway
