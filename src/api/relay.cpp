#include "relay.h"

#include "base/fail.h"
#include "base/unicode.h"
#include "experiment/report/report.h"
#include "experiment/report/search_report.h"

namespace headway {

bool Relay::is_due() {
  if (since_progress_.seconds() < 0.1) return false;
  since_progress_.lap();
  return true;
}

void Relay::tell(const Event& event) {
  if (!listener_ || stopped_by_) return;
  try {
    listener_(event);
  } catch (...) {
    if (!started_) throw;
    stopped_by_ = std::current_exception();
  }
}

void Relay::note(std::string_view topic, const std::string& text) {
  if (topic == "warning") return tell({"warning", replace_invalid_utf8(text)});
  tell({"note", replace_invalid_utf8(fmt::format("{}: {}", topic, text))});
}

void Relay::started(ModelKind kind) { started_ = kind; }

void Relay::stepped(const Progress& progress) {
  if (is_due())
    tell({"progress", describe_progress(progress), progress.done, progress.step, progress.loss});
}

void Relay::validated(int64_t step, const Score& score, bool is_best) {
  const ModelKind kind = started_.value_or(ModelKind::language);
  tell({"validation", describe_validation(score, kind, is_best), {}, step, score.loss()});
}

void Relay::advanced(const search::Search& search) {
  if (is_due())
    tell({"progress", search_headline(search),
          std::min(search.seconds / search.terms.seconds, 1.0)});
}

void Relay::progressed(const char* activity, std::optional<double> done) {
  if (is_due()) tell({"progress", activity, done});
}

void Relay::finish() const {
  if (stopped_by_) std::rethrow_exception(stopped_by_);
}

}  // namespace headway
