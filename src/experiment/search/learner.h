// What a worker holds, and the two kinds of run that it makes.
#pragma once

#include <functional>

#include "experiment/search/steady_clock.h"
#include "experiment/search/trial.h"
#include "train/setup.h"

namespace headway::search {

// The seed's model, recipe and text, in the folder of a search.
void save_seed(const fs::path& folder, const RunSetup& setup);
RunSetup open_seed(const fs::path& folder);

// One architecture, trained by the steady clock. Its members throw Diverged or InputError.
class Learner {
 public:
  // Keeps references.
  Learner(const RunSetup& seed, const Trial& trial, std::shared_ptr<Backend> backend,
          int64_t most_bytes, SteadyClock& clock);

  // Stops at the first hurdle whose bar it misses.
  void train();
  // PAR's search. `news` is told of each snapshot.
  void train_supernet(const std::function<void(const Outcome&)>& news);

  [[nodiscard]] const Outcome& outcome() const { return outcome_; }

 private:
  [[nodiscard]] StepPlans plan(const std::vector<std::string>& groups) const;
  void check_memory(const std::vector<const Plan*>& plans) const;
  // The share of the budget that is used after so many more steps.
  [[nodiscard]] double done(double more_steps) const;
  [[nodiscard]] double scheduled_rate() const;
  // `own_step` counts this stepper's steps; the text follows those of all.
  void take_step(Stepper& stepper, int64_t own_step, double rate);
  double score(Scorer& scorer, int64_t most_tokens);

  const RunSetup& seed_;
  const Trial& trial_;
  Model model_;
  Workspace workspace_;
  int64_t most_bytes_;
  SteadyClock& clock_;
  Outcome outcome_;
};

}  // namespace headway::search
