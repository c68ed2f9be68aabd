// The learning rate over a run.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace headway {

struct Schedule {
  double peak = 0;
  std::string decay = "linear";           // or "trapezoid", "cosine", "inverse-root" or "primer"
  double final_share = 0;                 // of the peak, where the first three end
  std::optional<int64_t> warmup_steps{};  // absent: the first `warmup_share` of the budget
  double warmup_share = 0.05;

  bool operator==(const Schedule&) const = default;
};

// Primer's schedule has no ramp: the rate is flat for this long, then falls as the inverse root.
constexpr int64_t kPrimerFlatSteps = 10'000;

// The rate for step number `step`, which runs from `start` to `end` as shares of the budget. The
// budget may be steps or time.
double rate_at(const Schedule& schedule, int64_t step, double start, double end);

}  // namespace headway
