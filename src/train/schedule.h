// The learning rate over a run.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace headway {

struct Schedule {
  double peak = 0;
  std::string decay = "linear";           // or "cosine", or "inverse-root"
  double final_share = 0;                 // of the peak, where cosine and linear decay end
  std::optional<int64_t> warmup_steps{};  // absent: the first kWarmupShare of the budget

  bool operator==(const Schedule&) const = default;
};

constexpr double kWarmupShare = 0.05;

// The rate for step number `step`, which runs from `start` to `end` as shares of the budget. The
// budget may be steps or time.
double rate_at(const Schedule& schedule, int64_t step, double start, double end);

}  // namespace headway
