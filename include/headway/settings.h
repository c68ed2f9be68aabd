// The training settings (docs/settings.md), as typed fields.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace headway {
inline namespace v1 {

// One field for each row of settings.def, such as `lr` or `steps`. Times are in seconds. Whatever
// is absent comes from the architecture, or is chosen.
struct TrainSettings {
#define HEADWAY_SETTING(type, name, ...) std::optional<type> name{};
#include "headway/settings.def"

  bool operator==(const TrainSettings&) const = default;
};

}  // namespace v1
}  // namespace headway
