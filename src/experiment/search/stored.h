// The JSON that workers are spoken to in, and that the journal holds (docs/formats.md).
#pragma once

#include "experiment/search/genome.h"
#include "experiment/search/record.h"

namespace headway::search {

// For a Trial, an Outcome, a Genome, or a Search without its candidates. The text is one line.
template <typename Value>
std::string to_stored(const Value& value);
// Throws InputError if the text is not such a value.
template <typename Value>
Value from_stored(const std::string& text);

std::string to_patch(const Genome& seed, const Genome& genome);
Genome from_patch(const Genome& seed, const std::string& patch);

}  // namespace headway::search
