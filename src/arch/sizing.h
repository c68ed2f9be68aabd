// The definitions with which an architecture sizes itself for a run (presets/sizing.arch).
#pragma once

#include "arch/lower.h"

namespace headway {

constexpr const char* kSizingRungs = "sizing.rungs";
constexpr const char* kSizingFits = "sizing.fits";
constexpr const char* kSizingTokens = "sizing.tokens";
constexpr const char* kSizingWork = "sizing.work";
constexpr std::string_view kGivenPrefix = "given.";

bool is_sizing_name(std::string_view name);
// Whether it is one of those, or mentions one.
bool is_sized(const Definition& definition);
// Whether it is part of the rule, or a training setting that the rule chooses.
bool sizes_a_run(const Definition& definition);
inline bool sizes_itself(const Architecture& architecture) {
  return architecture.find(kSizingFits) != nullptr;
}

// Does nothing if the architecture does not define `name`.
void set_number(Architecture& architecture, std::string_view name, double value);

// `architecture` with a plain number for each definition that is sized, as `told` has it, and
// without the rule. Sized training settings belong to one run, so they are left out too.
Architecture fix_sizes(Architecture architecture, const Architecture& told, const Sizes& sizes);

}  // namespace headway
