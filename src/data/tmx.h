// Translation memories in TMX.
#pragma once

#include "data/pairs.h"

namespace headway {

bool is_tmx(const Source& file);

// Gives each unit's texts in the two `languages`, with an empty one where it lacks that language.
// "en" stands for "en-GB" too. None means the header's source language and the only other. Inline
// codes stand in the text as they did in the original. Returns the languages that were read.
std::vector<std::string> read_tmx(const Source& file, std::vector<std::string> languages,
                                  const TakePair& take);

}  // namespace headway
