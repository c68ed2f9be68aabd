#include "base/fail.h"
#include "base/words.h"
#include "experiment/report/report.h"

namespace headway {

std::string describe_progress(const Progress& progress) {
  return fmt::format("step {}  loss {:.3f}  {} tokens/s  {} left", progress.step, progress.loss,
                     format_count(progress.tokens_per_second),
                     format_duration(progress.seconds_left));
}

std::string describe_validation(const Score& score, const Task& task, bool is_best) {
  return fmt::format("validation loss {:.4f}, {}{}", score.loss(), describe_quality(score, task),
                     is_best ? " (best)" : "");
}

std::string describe_quality(const Score& score, const Task& task) {
  const std::string sample =
      score.share < 1 ? fmt::format(" on a sample of {:.2g}%", std::min(100 * score.share, 99.0))
                      : "";
  if (task.quality.empty())
    return fmt::format("{:.4f} bits per byte{}", score.bits_per_byte(), sample);
  return fmt::format(
      "{} {:.2f}{}",
      score.metric.empty() ? std::string(task.quality) : replace_all(score.metric, "_", " "),
      score.quality, sample);
}

}  // namespace headway
