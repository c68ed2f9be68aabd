#include "cli/observer.h"

#include "support/fail.h"
#include "support/words.h"
#include "tasks/pair_evaluation.h"

namespace headway::cli {

void ConsoleObserver::stepped(const Progress& progress) {
  if (!bar_.due()) return;
  bar_.show(progress.done, fmt::format("step {}  loss {:.3f}  {} tokens/s  {} left", progress.step,
                                       progress.loss, format_count(progress.tokens_per_second),
                                       format_duration(progress.seconds_left)));
}

void ConsoleObserver::validated(int64_t step, const Score& score, bool is_best) {
  print_note(fmt::format("step {}", step),
             fmt::format("validation loss {:.4f}, {}{}", score.loss(),
                         describe_quality(score, kind_), is_best ? " (best)" : ""));
}

std::string describe_quality(const Score& score, ModelKind kind) {
  if (!learns_from_pairs(kind) && !does_task(kind))
    return fmt::format("{:.4f} bits per byte", score.bits_per_byte());
  return fmt::format("{} {:.2f}", quality_name(kind), score.quality);
}

}  // namespace headway::cli
