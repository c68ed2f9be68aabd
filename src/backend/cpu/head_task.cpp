// The output head with its loss and gradients, a chunk of rows at a time: the logits of a whole
// batch never exist, and each chunk's are computed once. A row without a target costs nothing.
#include "backend/cpu/tasks.h"

namespace headway::cpu {
namespace {

class HeadTask {
 public:
  HeadTask(const Instruction& instruction, const Team& team, const StoredPanels* stored)
      : stored_(stored),
        whole_team_(team),
        team_(team),
        attributes_(instruction.attributes),
        backward_(instruction.op == Op::head_gradient),
        rows_(instruction.inputs[0].shape.rows()),
        width_(instruction.inputs[0].shape.width()),
        classes_(instruction.inputs[1].shape.size() / width_),
        stride_(round_up(classes_, 2 * kColumnUnit) + kColumnUnit),
        parts_(classes_ * width_ > kMostPartialSums
                   ? 1
                   : useful_threads(team.threads, rows_ / kRowUnit,
                                    static_cast<double>(rows_ * classes_))),
        longest_chunk_(std::min(ceil_div(rows_, parts_), most_rows_in_chunk())) {
    if (parts_ == 1) return;
    team_.threads = 1;
    // Of the gradients of the weights and the bias.
    int64_t offset = parts_ * chunk_floats() + rows_;
    for (int i = 2; i < std::min<int>(4, std::ssize(instruction.outputs)); ++i) {
      if (instruction.outputs[i].buffer == kNoBuffer) continue;
      sums_.push_back({i, instruction.outputs[i].shape.size(), offset});
      offset += (parts_ - 1) * sums_.back().size;
    }
    summing_ = summing(team, sums_, parts_);
  }

  [[nodiscard]] int64_t shared_scratch() const {
    return sums_.empty() ? parts_ * chunk_floats() + rows_
                         : sums_.back().offset + (parts_ - 1) * sums_.back().size;
  }
  [[nodiscard]] int64_t thread_scratch() const {
    if (stored_ != nullptr)
      return std::max(stored_product_scratch(width_), backward_ ? kExpandingScratch : 0);
    return kProductScratch;
  }

  void operator()(const Frame& frame) const {
    int32_t* const scored = as_integers(frame.shared + parts_ * chunk_floats());
    int64_t count = 0;
    for (int32_t row = 0; row < rows_; ++row) {
      if (as_integers(frame.inputs[2])[row] >= 0) scored[count++] = row;
    }
    const std::array sizes = {rows_, rows_ * width_, classes_ * width_, classes_, rows_};
    for (size_t i = 0; i < sizes.size(); ++i) {
      const bool all_written = i < 2 || i == 4 ? count == rows_ : count > 0;
      if (!all_written && frame.output(i) != nullptr) std::fill_n(frame.output(i), sizes[i], 0.0F);
    }
    const Rows rows(scored, count);
    if (parts_ == 1) return run_rows(frame, rows);
    run_apart(frame, rows);
  }

 private:
  using Rows = std::span<const int32_t>;

  // Enough to pay for packing the weights again, and few enough to stay in a cache: the thread's
  // own, or else the last.
  [[nodiscard]] int64_t most_rows_in_chunk() const {
    constexpr int64_t kLeast = 96;
    return classes_ * width_ > kMostPartialSums
               ? std::clamp<int64_t>((1 << 23) / classes_, kLeast, 1024)
               : std::clamp<int64_t>((1 << 17) / classes_, kLeast, 512);
  }

  [[nodiscard]] int64_t chunk_floats() const { return longest_chunk_ * (stride_ + 2 * width_); }

  // With small weights, each thread takes its rows all the way and keeps its own sums, so that no
  // logit crosses between caches.
  void run_apart(const Frame& frame, Rows rows) const {
    in_parallel(whole_team_.threads, parts_, [&](int part) {
      const Range own = share_of(std::ssize(rows), part, parts_);
      std::array<float*, 5> outputs{};
      std::ranges::copy(frame.outputs, outputs.begin());
      for (const SharedSum& sum : sums_) {
        outputs[sum.output] = sum.of_part(frame, part);
        if (own.size() == 0) std::fill_n(outputs[sum.output], sum.size, 0.0F);
      }
      run_rows({frame.inputs, outputs, frame.shared + part * chunk_floats(), frame.scratch(part)},
               rows.subspan(own.begin, own.size()));
    });
    run_pass(whole_team_, summing_, frame);
  }

  void run_rows(const Frame& frame, Rows rows) const {
    const int64_t chunks = ceil_div(std::ssize(rows), longest_chunk_);
    for (int64_t chunk = 0; chunk < chunks; ++chunk) {
      const Range own = share_of(std::ssize(rows), chunk, chunks);
      run_chunk(frame, rows.subspan(own.begin, own.size()), chunk > 0);
    }
  }

  void run_chunk(const Frame& frame, Rows chosen, bool accumulate) const {
    const int64_t rows = std::ssize(chosen);
    const Matrix weights = attributes_.transposed ? Matrix{frame.inputs[1], 1, width_}
                                                  : Matrix{frame.inputs[1], classes_, 1};
    float* const gathered = frame.shared + longest_chunk_ * stride_;
    const bool adjacent = chosen.back() - chosen.front() == rows - 1;
    if (!adjacent) gather_rows(team_, {frame.inputs[0], rows_, width_}, chosen, gathered);
    const Matrix x{adjacent ? frame.inputs[0] + chosen[0] * width_ : gathered, width_};
    const Product logits{x, weights, frame.shared, stride_, rows, classes_, width_};
    if (stored_ != nullptr) {
      multiply_in_parallel(team_, logits, *stored_, frame);
    } else {
      multiply_in_parallel(team_, logits, frame);
    }
    find_losses(frame, chosen);
    if (!backward_) return;

    const Matrix d_logits{frame.shared, stride_};
    if (float* const d_x = frame.output(1)) {
      float* const found = adjacent ? d_x + chosen[0] * width_ : gathered + longest_chunk_ * width_;
      const Product back{d_logits, weights.transposed(), found, width_, rows, width_, classes_};
      if (stored_ != nullptr) {
        multiply_expanding(team_, back, *stored_, true, frame);
      } else {
        multiply_in_parallel(team_, back, frame);
      }
      split_copying(team_, adjacent ? 0 : rows, rows * width_, [&](Range own) {
        for (int64_t r = own.begin; r < own.end; ++r)
          std::copy_n(found + r * width_, width_, d_x + chosen[r] * width_);
      });
    }
    if (float* const d_weights = frame.output(2)) {
      multiply_in_parallel(team_,
                           attributes_.transposed
                               ? Product{d_logits.transposed(), x, d_weights, width_, classes_,
                                         width_, rows, accumulate}
                               : Product{x.transposed(), d_logits, d_weights, classes_, width_,
                                         classes_, rows, accumulate},
                           frame);
    }
    if (float* const d_bias = frame.output(3)) {
      const float one = 1;
      multiply_in_parallel(
          team_, {{&one, 1, 0}, d_logits, d_bias, classes_, 1, classes_, rows, accumulate}, frame);
    }
  }

  void find_losses(const Frame& frame, Rows chosen) const {
    const int64_t rows = std::ssize(chosen);
    const int parts = useful_threads(team_.threads, rows, static_cast<double>(rows * classes_));
    in_parallel(team_.threads, parts, [&](int part) {
      const Range own = share_of(rows, part, parts);
      team_.kernels.cross_entropy(
          {.logits = frame.shared + own.begin * stride_,
           .stride = stride_,
           .rows = chosen.subspan(own.begin, own.size()),
           .classes = classes_,
           .targets = as_integers(frame.inputs[2]),
           .bias = attributes_.biased ? frame.inputs[3] : nullptr,
           .z_loss = static_cast<float>(attributes_.number),
           .loss = frame.output(0),
           .d_loss = backward_ ? frame.inputs.back() : nullptr,
           .own = attributes_.replaced ? frame.inputs[attributes_.biased ? 4 : 3] : nullptr,
           .d_own = frame.output(4)});
    });
  }

  const StoredPanels* stored_;  // then they have no gradient
  Team whole_team_;
  Team team_;  // that works on one chunk
  Attributes attributes_;
  bool backward_;
  int64_t rows_;
  int64_t width_;
  int64_t classes_;
  int64_t stride_;
  int parts_;
  int64_t longest_chunk_;
  std::vector<SharedSum> sums_;
  Pass summing_;
};

}  // namespace

Task prepare_head(const Instruction& instruction, const Team& team, const StoredPanels* stored) {
  const HeadTask task(instruction, team, stored);
  return {.thread_scratch = task.thread_scratch(),
          .shared_scratch = task.shared_scratch(),
          .lead = task};
}

}  // namespace headway::cpu
