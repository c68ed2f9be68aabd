// Bytes within a tokenizer's JSON.
#pragma once

#include <string>
#include <string_view>

namespace headway {

std::string to_base64(std::string_view bytes);
// Throws if it is not.
std::string from_base64(std::string_view text);

}  // namespace headway
