// Checks of a request, the same for every front. A message calls an option by its flag.
#pragma once

#include <algorithm>
#include <optional>

#include "base/fail.h"
#include "base/unicode.h"
#include "base/words.h"

namespace headway::app {

constexpr int64_t kLargestSize = 1 << 24;
constexpr int64_t kLargestCount = 1'000'000'000'000;

inline void check_range(std::string_view flag, std::optional<int64_t> value, int64_t lowest,
                        int64_t highest) {
  if (value && (*value < lowest || *value > highest))
    refuse("{} must be a whole number from {} to {}, not '{}'", flag, lowest, highest, *value);
}

// An empty value passes.
inline void check_choice(std::string_view flag, const std::string& value,
                         const std::vector<std::string>& choices) {
  if (!value.empty() && std::ranges::count(choices, value) == 0)
    refuse("{} must be one of {}, not '{}'", flag, join(choices), value);
}

inline void check_utf8(std::string_view name, std::string_view text) {
  if (valid_utf8_length(text) < text.size()) refuse("{} is not valid UTF-8", name);
}

}  // namespace headway::app
