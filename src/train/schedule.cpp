#include "train/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace headway {

constexpr double kTrapezoidDecayShare = 0.5;

double learning_rate_at(const Recipe& recipe, int64_t step, double start, double end) {
  if (recipe.schedule == "primer") {
    const int64_t flat = std::max<int64_t>(flat_steps(recipe), 1);
    return recipe.lr *
           std::sqrt(static_cast<double>(flat) / static_cast<double>(std::max(step + 1, flat)));
  }
  // A warm-up in steps becomes a share of the budget at the pace so far.
  const double pace = end / static_cast<double>(step + 1);
  const double warm =
      recipe.warmup >= 0 ? static_cast<double>(recipe.warmup) * pace : recipe.warmup_share;
  if (end < warm) return recipe.lr * end / warm;
  if (recipe.schedule == "inverse-root") return recipe.lr * std::sqrt(std::max(warm, pace) / end);

  const double done = warm < 1 ? std::clamp((start - warm) / (1 - warm), 0.0, 1.0) : 0;
  const double left = recipe.schedule == "cosine" ? (1 + std::cos(std::numbers::pi * done)) / 2
                      : recipe.schedule == "trapezoid"
                          ? std::min((1 - done) / kTrapezoidDecayShare, 1.0)
                          : 1 - done;
  return recipe.lr * (recipe.final_lr_share + (1 - recipe.final_lr_share) * left);
}

}  // namespace headway
