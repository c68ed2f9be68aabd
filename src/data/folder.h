// Which of a folder's files are text to read.
#pragma once

#include "data/reader.h"

namespace headway {

// Adds them to `text.sources` in order of name, and counts the others in `text.skipped`. Links are
// followed. Hidden files and the folder `out` are passed over in silence. Throws if none is left.
void add_folder(const fs::path& folder, const fs::path& out, Text& text);

// Such as "3 binary, such as a/b.png; 1 empty, such as a/c.txt".
std::string describe_skipped(const Text& text);

}  // namespace headway
