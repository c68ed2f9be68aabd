// Parts of a text that is far longer than a run could read, so that it need not wait for the rest.
#pragma once

#include "data/reader.h"

namespace headway {

// From the files' sizes alone, with a guess at what compression saved.
double estimate_bytes(const Text& text);

// About `share` of the text: passages of whole lines, spread evenly over the files and copied to
// unnamed ones in `scratch_folder`. A compressed or UTF-16 file, a table and a JSON list have to
// be read through, so of very many such files only some are.
Text take_excerpt(const Text& text, double share, const fs::path& scratch_folder);

}  // namespace headway
