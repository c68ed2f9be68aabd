#include "train/validation_budget.h"

#include <algorithm>

namespace headway {
namespace {

constexpr double kShortestBudget = 30;   // a shorter one may spend what this one does
constexpr double kShareOfBudget = 0.17;  // under a fifth, as the costs are estimates
constexpr double kFewestChecks = 6;      // that the time should do for

}  // namespace

ValidationBudget::ValidationBudget(const Recipe& recipe, RunState& state, double whole_checks)
    : state_(state),
      whole_checks_(whole_checks),
      seconds_(recipe.steps > 0 || recipe.valid_every > 0 || recipe.validations > 0
                   ? HUGE_VAL
                   : kShareOfBudget * std::max(recipe.time, kShortestBudget)) {}

double ValidationBudget::share_for(double usual_seconds) const {
  return state_.validated_step >= 0 ? state_.check_share
                                    : std::min(seconds_ / kFewestChecks / usual_seconds, 1.0);
}

void ValidationBudget::size_checks(double usual_seconds) {
  state_.check_share = share_for(usual_seconds);
}

bool ValidationBudget::allows_check(double progress, double usual_seconds) const {
  if (std::isinf(seconds_)) return true;
  const double share = share_for(usual_seconds);
  const auto checks = static_cast<double>(state_.validations);
  const double scoring = checks > 0 ? state_.times.validate / checks : share * usual_seconds;
  // The first save, at step 0, had no optimiser's state and so was half as large.
  const double check = scoring + state_.times.save / (checks + 0.5);
  const double whole = std::min(scoring / share * whole_checks_, seconds_ / 2);
  return spent() + check <= progress * (seconds_ - check - whole);
}

double ValidationBudget::final_share() const {
  if (std::isinf(seconds_)) return 1;
  const double scoring =
      state_.times.validate / static_cast<double>(std::max<int64_t>(state_.validations, 1));
  const double left = seconds_ - spent();
  const double share = left / (scoring / state_.check_share * whole_checks_);
  return share >= 1 ? 1 : left > 2 * scoring ? share : 0;
}

}  // namespace headway
