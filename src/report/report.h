// The files that show a race or a training run, finished or not.
#pragma once

#include <string>

#include "compare/analysis.h"

namespace headway {

std::string race_text(const Race& race, const Analysis& analysis);
std::string race_json(const Race& race, const Analysis& analysis);
std::string race_page(const Race& race, const Analysis& analysis);

// Writes the page, the JSON and the two CSV files into `folder`.
void write_race_files(const fs::path& folder, const Race& race, const Analysis& analysis);

// For the folder that `train` writes.
std::string run_page(const fs::path& folder);

}  // namespace headway
