// The space of settings: the values that `search.` definitions allow for each
// (presets/ranges.arch).
#pragma once

#include <functional>
#include <map>

#include "arch/lower.h"
#include "base/settings.h"

namespace headway::search {

struct Range {
  std::string name{};
  // As --set takes them. The seed's own is empty, so that a value that follows others still does.
  std::vector<std::string> values{};
  bool ordered = true;  // numbers, from low to high

  [[nodiscard]] int place_of(const std::string& value) const;
};

// By name; a setting that is absent has the seed's value.
using Assignments = std::map<std::string, std::string>;

// Is given a setting's name and a number for it. False leaves that number out.
using Admits = std::function<bool(const std::string&, double)>;

// Of the settings that have more than one value and are not `fixed`. `recipe` has what the seed
// leaves open. Throws if the seed's file declares a range that makes no sense.
std::vector<Range> read_ranges(const Architecture& seed, const Sizes& sizes, const Recipe& recipe,
                               const std::vector<std::string>& fixed, const Admits& admits);

// A value that uses its setting's own name scales what the setting would be after all the other
// changes, and is written as a round number.
Architecture with_assignments(Architecture architecture, const Assignments& assignments,
                              const Sizes& sizes);

}  // namespace headway::search
