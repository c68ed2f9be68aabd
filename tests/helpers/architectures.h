// Presets at other sizes.
#pragma once

#include <gtest/gtest.h>

#include "arch/lower.h"
#include "helpers/files.h"

namespace headway::testing {

inline Architecture sized(const std::string& preset, const std::vector<std::string>& settings) {
  return with_settings(load_architecture(preset), settings);
}

inline int64_t parameter_count(const Architecture& architecture, const Sizes& sizes) {
  return count_elements(parameters_of(lower(architecture, sizes, Mode::training)));
}

// That is a language model.
inline auto every_preset() {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> found;
    for (const Preset& preset : list_presets()) {
      if (load_architecture(preset.name).find("encoder") == nullptr && preset.name != "bag")
        found.push_back(preset.name);
    }
    return found;
  }();
  return ::testing::ValuesIn(names);
}

inline std::string test_name(const ::testing::TestParamInfo<std::string>& named) {
  return replace_all(replace_all(named.param, "-", "_"), "+", "p");
}

}  // namespace headway::testing
