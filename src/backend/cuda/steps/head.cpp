// The output head with its loss and gradients, a chunk of rows at a time. The classes are padded to
// a multiple of 8, which the tensor cores need.
#include <algorithm>
#include <bit>

#include "backend/cuda/steps/scheduler.h"
#include "base/fail.h"
#include "base/numbers.h"

namespace headway::cuda {
namespace {

// Each chunk reads and writes the weights' whole gradient, so they should be few.
constexpr int64_t kLogitsPerMultiprocessor = 1 << 21;

class HeadSteps {
 public:
  HeadSteps(Scheduler& s, const Instruction& instruction)
      : s_(s),
        attributes_(instruction.attributes),
        rows_(instruction.inputs[0].shape.rows()),
        width_(instruction.inputs[0].shape.width()),
        classes_(instruction.inputs[1].shape.size() / width_),
        padded_(round_up(classes_, 8)),
        x_(s.factor(0)),
        weights_(padded_weights()),
        targets_(s.exact_input(2)),
        bias_(attributes_.biased ? s.exact_input(3) : View{}),
        own_(attributes_.replaced ? s.exact_input(attributes_.biased ? 4 : 3) : View{}),
        d_loss_(instruction.op == Op::head_gradient ? s.exact_input(instruction.inputs.size() - 1)
                                                    : View{}),
        loss_(s.exact_output(0)),
        d_x_(s.product_output(1)),
        d_own_(s.exact_output(4)) {}

  void add_all() {
    const View d_weights = s_.exact_output(2);
    const View d_bias = s_.exact_output(3);
    const bool pads = padded_ > classes_;
    d_weights_ = d_weights && pads ? s_.scratch(padded_ * width_) : d_weights;
    d_bias_ = d_bias && pads ? s_.scratch(padded_) : d_bias;
    const int64_t most = kLogitsPerMultiprocessor * s_.device.gpu.multiprocessors;
    const int64_t chunks = ceil_div(rows_ * padded_, most);
    const int64_t longest = std::min(rows_, round_up(ceil_div(rows_, chunks), 128));
    logits_ = s_.scratch(longest * padded_, s_.factor_format());
    for (int64_t first = 0; first < rows_; first += longest)
      add_chunk(first, std::min(longest, rows_ - first));
    if (d_weights && pads) {
      const MatrixView cropped = weights_at(d_weights, classes_);
      copy_matrix(s_, cropped, cropped.columns, weights_at(d_weights_, padded_));
    }
    if (d_bias && pads) copy(s_, d_bias, d_bias_, classes_);
  }

 private:
  [[nodiscard]] MatrixView weights_at(View view, int64_t classes) const {
    return attributes_.transposed ? MatrixView{view, classes, width_}
                                  : MatrixView{view, width_, classes};
  }

  View padded_weights() {
    if (padded_ == classes_) return s_.factor(1);
    const MatrixView padded = weights_at(s_.scratch(padded_ * width_, s_.factor_format()), padded_);
    copy_matrix(s_, padded, padded.columns, weights_at(s_.input_as_it_is(1), classes_));
    return padded.view;
  }

  void add_chunk(int64_t first, int64_t rows) {
    const bool tied = attributes_.transposed;
    const MatrixStrides wide{width_, 1};
    const MatrixStrides long_rows{padded_, 1};
    const MatrixStrides wide_turned{1, width_};
    const MatrixStrides long_turned{1, padded_};
    const View x = x_.at(first * width_);
    multiply(s_, {1, 1, rows, padded_, width_, wide, tied ? wide_turned : long_rows, long_rows}, x,
             weights_, logits_);
    const auto lanes = std::clamp<int64_t>(
        static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(padded_ / 32))), 32, 1024);
    s_.launch(written_kernel("cross_entropy", "cross_entropy",
                             fmt::format("using Logit = {};\nconstexpr int kLanes = {};",
                                         type_name(logits_.format), lanes)),
              rows, lanes,
              {logits_, padded_, classes_, targets_.at(first), bias_, own_.at(first),
               static_cast<float>(attributes_.number), loss_.at(first), d_loss_.at(first),
               d_own_.at(first)});
    if (d_x_) {
      multiply(s_, {1, 1, rows, width_, padded_, long_rows, tied ? wide : long_turned, wide},
               logits_, weights_, d_x_.at(first * width_));
    }
    if (d_weights_ && tied) {
      multiply(s_, {1, 1, padded_, width_, rows, long_turned, wide, wide}, logits_, x, d_weights_,
               first > 0);
    } else if (d_weights_) {
      multiply(s_, {1, 1, width_, padded_, rows, wide_turned, long_rows, long_rows}, x, logits_,
               d_weights_, first > 0);
    }
    if (d_bias_)
      sum_into(s_, d_bias_, {{1, 1, 1, padded_}}, logits_, {{1, 1, rows, padded_}}, first > 0);
  }

  Scheduler& s_;
  Attributes attributes_;
  int64_t rows_;
  int64_t width_;
  int64_t classes_;
  int64_t padded_;
  View x_;
  View weights_;
  View targets_;
  View bias_;
  View own_;
  View d_loss_;
  View loss_;
  View d_x_;
  View d_own_;
  View d_weights_;
  View d_bias_;
  View logits_;
};

}  // namespace

void schedule_head(Scheduler& s, const Instruction& instruction) {
  HeadSteps(s, instruction).add_all();
}

}  // namespace headway::cuda
