#include "train/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace headway {

constexpr double kTrapezoidDecayShare = 0.5;

double rate_at(const Schedule& schedule, int64_t step, double start, double end) {
  if (schedule.decay == "primer") {
    const int64_t flat = std::max<int64_t>(schedule.warmup_steps.value_or(kPrimerFlatSteps), 1);
    return schedule.peak *
           std::sqrt(static_cast<double>(flat) / static_cast<double>(std::max(step + 1, flat)));
  }
  // A warm-up in steps becomes a share of the budget at the pace so far.
  const double pace = end / static_cast<double>(step + 1);
  const double warm = schedule.warmup_steps ? static_cast<double>(*schedule.warmup_steps) * pace
                                            : schedule.warmup_share;
  if (end < warm) return schedule.peak * end / warm;
  if (schedule.decay == "inverse-root")
    return schedule.peak * std::sqrt(std::max(warm, pace) / end);

  const double done = warm < 1 ? std::clamp((start - warm) / (1 - warm), 0.0, 1.0) : 0;
  const double left = schedule.decay == "cosine" ? (1 + std::cos(std::numbers::pi * done)) / 2
                      : schedule.decay == "trapezoid"
                          ? std::min((1 - done) / kTrapezoidDecayShare, 1.0)
                          : 1 - done;
  return schedule.peak * (schedule.final_share + (1 - schedule.final_share) * left);
}

}  // namespace headway
