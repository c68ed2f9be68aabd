// Keeps validation and saving to a fifth of a budget of time. It scores less, and less often.
#pragma once

#include "train/run_folder.h"

namespace headway {

class ValidationBudget {
 public:
  // Keeps a reference to `state`. `whole_checks` is Scorer::whole_checks.
  ValidationBudget(const Recipe& recipe, RunState& state, double whole_checks);

  // Before the first check: settles how much of the usual one all the checks of the run score.
  void size_checks(double usual_seconds);
  // Whether there is time for a check, with enough left for the last one and the final score.
  [[nodiscard]] bool allows_check(double progress, double usual_seconds) const;
  // The share of the validation data that the final score has time for; 0 if that would say little
  // more than a check has.
  [[nodiscard]] double final_share() const;

 private:
  [[nodiscard]] double share_for(double usual_seconds) const;
  [[nodiscard]] double spent() const { return state_.times.validate + state_.times.save; }

  RunState& state_;
  double whole_checks_;
  double seconds_;  // that may be spent; infinite if the user has said when to validate
};

}  // namespace headway
