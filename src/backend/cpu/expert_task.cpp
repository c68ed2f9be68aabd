// Products in which each row uses the matrix of its own expert. The rows are sorted by expert, so
// the work follows their number and not the number of experts.
#include <numeric>

#include "backend/cpu/tasks.h"

namespace headway::cpu {
namespace {

class ExpertTask {
 public:
  ExpertTask(const Instruction& instruction, const Team& team)
      : team_(team),
        outer_(instruction.op == Op::expert_outer),
        transposed_(instruction.attributes.transposed),
        rows_(instruction.inputs[0].shape.rows()),
        inputs_(instruction.inputs[0].shape.width()),
        outputs_(instruction.outputs[0].shape.width()),
        experts_((outer_ ? instruction.outputs[0] : instruction.inputs[1]).shape[1]) {}

  [[nodiscard]] int64_t shared_scratch() const {
    return rows_ * (inputs_ + outputs_ + 1) + experts_ + 1;
  }

  void operator()(const Frame& frame) const {
    float* const x = frame.shared;
    float* const y = x + rows_ * inputs_;
    int32_t* const places = as_integers(y + rows_ * outputs_);
    int32_t* const ends = places + rows_;
    sort_rows(as_integers(frame.inputs[2]), places, ends);
    move_rows(frame.inputs[0], places, inputs_, x);
    if (outer_) move_rows(frame.inputs[1], places, outputs_, y);

    for (int64_t expert = 0, first = 0; expert < experts_; first = ends[expert++]) {
      const int64_t count = ends[expert] - first;
      const int64_t matrix = expert * inputs_ * outputs_;
      const Matrix own{x + first * inputs_, inputs_};
      if (count == 0) {
        if (outer_) std::fill_n(frame.outputs[0] + matrix, inputs_ * outputs_, 0.0F);
      } else if (outer_) {
        multiply_in_parallel(team_,
                             {own.transposed(),
                              {y + first * outputs_, outputs_},
                              frame.outputs[0] + matrix,
                              outputs_,
                              inputs_,
                              outputs_,
                              count},
                             frame);
      } else {
        const Matrix weights = transposed_ ? Matrix{frame.inputs[1] + matrix, 1, inputs_}
                                           : Matrix{frame.inputs[1] + matrix, outputs_, 1};
        multiply_in_parallel(
            team_, {own, weights, y + first * outputs_, outputs_, count, outputs_, inputs_}, frame);
      }
    }
    if (!outer_)
      gather_rows(team_, {y, rows_, outputs_}, {places, static_cast<size_t>(rows_)},
                  frame.outputs[0]);
  }

 private:
  // A counting sort. It gives each row its place, or -1, and each expert the end of its rows.
  void sort_rows(const int32_t* choices, int32_t* places, int32_t* ends) const {
    std::fill_n(ends, experts_ + 1, 0);
    for (int64_t row = 0; row < rows_; ++row) {
      if (within(choices[row], experts_)) ++ends[choices[row] + 1];
    }
    std::partial_sum(ends, ends + experts_, ends);
    for (int64_t row = 0; row < rows_; ++row) {
      places[row] = within(choices[row], experts_) ? ends[choices[row]]++ : -1;
    }
  }

  void move_rows(const float* from, const int32_t* places, int64_t width, float* to) const {
    split_copying(team_, rows_, rows_ * width, [&](Range own) {
      for (int64_t row = own.begin; row < own.end; ++row) {
        if (places[row] >= 0) std::copy_n(from + row * width, width, to + places[row] * width);
      }
    });
  }

  Team team_;
  bool outer_;
  bool transposed_;
  int64_t rows_;
  int64_t inputs_;
  int64_t outputs_;
  int64_t experts_;
};

}  // namespace

Task prepare_experts(const Instruction& instruction, const Team& team) {
  const ExpertTask task(instruction, team);
  return {.thread_scratch = kProductScratch, .shared_scratch = task.shared_scratch(), .lead = task};
}

}  // namespace headway::cpu
