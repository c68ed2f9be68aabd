// What a run learns from and is examined on: plain text, or pairs. The loop is the same for both.
#pragma once

#include <memory>

#include "train/averaging.h"
#include "train/setup.h"
#include "train/step.h"

namespace headway {

// Known once the model is compiled.
struct Syllabus {
  std::vector<Input> parameters;
  std::vector<Input> state;  // what a checkpoint has to hold beside them
  int64_t bytes = 0;         // of memory
  double step_tokens = 0;    // on average
  double epoch_steps = 0;
  int64_t valid_tokens = 0;
  double validation_gap = 0;  // the fewest steps between validations, lest they cost too much
};

class Course {
 public:
  virtual ~Course() = default;

  [[nodiscard]] const Syllabus& syllabus() const { return syllabus_; }
  // Allocates what the others need.
  virtual void load() = 0;
  // Comes before each step. True if there was something to compile.
  virtual bool prepare(int64_t /*step*/) { return false; }
  virtual StepResult step(int64_t step, double rate) = 0;
  [[nodiscard]] virtual Gauges gauges() const = 0;
  // On the validation data. Nothing if `keep_going` stopped it.
  virtual std::optional<Score> score(const ScoreOptions& options) = 0;
  // Whether a final score would say no more than this one.
  [[nodiscard]] virtual bool is_whole(const Score& score) const = 0;

 protected:
  // Adds the memory that averaging takes.
  void settle(Syllabus syllabus, const Recipe& recipe, const Backend& backend) {
    syllabus_ = std::move(syllabus);
    syllabus_.bytes +=
        averaging_bytes(syllabus_.parameters, recipe.average, syllabus_.bytes, backend);
  }

 private:
  Syllabus syllabus_;
};

// Of this rank's part in a step whose whole batch has these sizes.
inline StepSettings step_settings(const Recipe& recipe, const Sizes& sizes, const Cluster& ranks) {
  return {sizes,        recipe.micro_batches, recipe.optimizer, recipe.seed, recipe.precision,
          ranks.size(), ranks.rank()};
}

// Each refuses a model that will not fit, allocates nothing, and keeps references.
std::unique_ptr<Course> make_text_course(const RunSetup& setup, Workspace& workspace,
                                         const Cluster& ranks);
std::unique_ptr<Course> make_pair_course(const RunSetup& setup, Workspace& workspace,
                                         const Cluster& ranks);

inline std::unique_ptr<Course> make_course(const RunSetup& setup, Workspace& workspace,
                                           const Cluster& ranks) {
  return setup.pairs ? make_pair_course(setup, workspace, ranks)
                     : make_text_course(setup, workspace, ranks);
}

// Throws if evaluation uses a parameter that training lacks.
void check_all_trained(const std::vector<Input>& evaluated, const std::vector<Input>& trained);

}  // namespace headway
