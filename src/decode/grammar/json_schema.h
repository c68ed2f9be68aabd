// The JSON that fits a schema, as a grammar (docs/chatting.md).
#pragma once

#include <memory>
#include <string>

#include "decode/grammar/grammar.h"

namespace headway {

constexpr size_t kLongestSchema = 1U << 18U;

// Every text of the grammar fits the schema, though not all that fits is in the grammar. Throws,
// with its name and place, on a keyword that it cannot keep to.
std::shared_ptr<const Grammar> grammar_of_schema(const std::string& json);

}  // namespace headway
