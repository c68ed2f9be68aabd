// best.arch: all that a search found, as a person would write it.
#pragma once

#include "experiment/search/runner.h"

namespace headway::search {

// The preset of that name, or else those that the file extends, however indirectly.
std::vector<std::string> presets_behind(const std::string& name_or_path);

// A file that extends the `presets`, or the preset of the architecture's name, or else holds all of
// it.
std::string file_for(Architecture architecture, const std::vector<std::string>& comment,
                     std::string presets = "");

// Findings that give this architecture, at this rate unless that is 0.
Findings findings_for(const Runner& runner, const Architecture& architecture, double rate,
                      std::vector<std::string> sentences);

}  // namespace headway::search
