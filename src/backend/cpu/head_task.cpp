// The output head with its loss and gradients, a chunk of rows at a time: the logits of a whole
// batch never exist, and each chunk's are computed once.
#include "backend/cpu/tasks.h"

namespace headway::cpu {
namespace {

class HeadTask {
 public:
  HeadTask(const Instruction& instruction, const Team& team)
      : team_(team),
        attributes_(instruction.attributes),
        backward_(instruction.op == Op::head_gradient),
        rows_(instruction.inputs[0].shape.rows()),
        width_(instruction.inputs[0].shape.width()),
        classes_(instruction.inputs[1].shape.size() / width_),
        stride_(round_up(classes_, 2 * kColumnUnit) + kColumnUnit) {
    // Enough rows to pay for packing the weights again, and few enough to stay in the last cache.
    const int64_t most = std::clamp<int64_t>((int64_t{4} << 20) / classes_, 96, 512);
    chunk_ = ceil_div(rows_, ceil_div(rows_, most));
  }

  [[nodiscard]] int64_t shared_scratch() const { return chunk_ * stride_; }

  void operator()(const Frame& frame) const {
    const Matrix weights = attributes_.transposed ? Matrix{frame.inputs[1], 1, width_}
                                                  : Matrix{frame.inputs[1], classes_, 1};
    for (int64_t first = 0; first < rows_; first += chunk_) {
      const int64_t rows = std::min(chunk_, rows_ - first);
      const Matrix x{frame.inputs[0] + first * width_, width_};
      multiply_in_parallel(team_, {x, weights, frame.shared, stride_, rows, classes_, width_},
                           frame);
      find_losses(frame, first, rows);
      if (!backward_) continue;

      const Matrix d_logits{frame.shared, stride_};
      if (float* const d_x = frame.output(1)) {
        multiply_in_parallel(
            team_,
            {d_logits, weights.transposed(), d_x + first * width_, width_, rows, width_, classes_},
            frame);
      }
      if (float* const d_weights = frame.output(2)) {
        multiply_in_parallel(team_,
                             attributes_.transposed
                                 ? Product{d_logits.transposed(), x, d_weights, width_, classes_,
                                           width_, rows, first > 0}
                                 : Product{x.transposed(), d_logits, d_weights, classes_, width_,
                                           classes_, rows, first > 0},
                             frame);
      }
      if (float* const d_bias = frame.output(3)) {
        const float one = 1;
        multiply_in_parallel(
            team_, {{&one, 1, 0}, d_logits, d_bias, classes_, 1, classes_, rows, first > 0}, frame);
      }
    }
  }

 private:
  void find_losses(const Frame& frame, int64_t first, int64_t rows) const {
    const int parts = useful_threads(team_.threads, rows, static_cast<double>(rows * classes_));
    in_parallel(team_.threads, parts, [&](int part) {
      const Range own = share_of(rows, part, parts);
      const int64_t row = first + own.begin;
      float* const losses = frame.output(0);
      team_.kernels.cross_entropy({.logits = frame.shared + own.begin * stride_,
                                   .stride = stride_,
                                   .rows = own.size(),
                                   .classes = classes_,
                                   .targets = as_integers(frame.inputs[2]) + row,
                                   .bias = attributes_.biased ? frame.inputs[3] : nullptr,
                                   .z_loss = static_cast<float>(attributes_.number),
                                   .loss = losses == nullptr ? nullptr : losses + row,
                                   .d_loss = backward_ ? frame.inputs.back() + row : nullptr});
    });
  }

  Team team_;
  Attributes attributes_;
  bool backward_;
  int64_t rows_;
  int64_t width_;
  int64_t classes_;
  int64_t stride_;
  int64_t chunk_ = 0;
};

}  // namespace

Task prepare_head(const Instruction& instruction, const Team& team) {
  const HeadTask task(instruction, team);
  return {task, kProductScratch, task.shared_scratch()};
}

}  // namespace headway::cpu
