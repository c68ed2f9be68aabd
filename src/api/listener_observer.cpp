#include "listener_observer.h"

#include "base/fail.h"
#include "base/unicode.h"
#include "experiment/report/report.h"
#include "experiment/report/search_report.h"

namespace headway {

bool ListenerObserver::is_due() {
  if (since_progress_.seconds() < 0.1) return false;
  since_progress_.lap();
  return true;
}

void ListenerObserver::tell(const Event& event) {
  if (!listener_ || stopped_by_) return;
  try {
    listener_(event);
  } catch (...) {
    if (!started_) throw;
    stopped_by_ = std::current_exception();
  }
}

void ListenerObserver::note(std::string_view topic, const std::string& text) {
  if (topic == "warning") return tell({"warning", replace_invalid_utf8(text)});
  tell({"note", replace_invalid_utf8(fmt::format("{}: {}", topic, text))});
}

void ListenerObserver::stepped(const Progress& progress) {
  if (is_due())
    tell({"progress", describe_progress(progress), progress.done, progress.step, progress.loss});
}

void ListenerObserver::validated(const Task& task, int64_t step, const Score& score, bool is_best) {
  tell({"validation", describe_validation(score, task, is_best), {}, step, score.loss()});
}

void ListenerObserver::advanced(const search::Search& search) {
  if (is_due()) tell({"progress", search_headline(search), app::share_done(search)});
}

void ListenerObserver::progressed(const char* activity, std::optional<double> done) {
  if (is_due()) tell({"progress", activity, done});
}

void ListenerObserver::rethrow() const {
  if (stopped_by_) std::rethrow_exception(stopped_by_);
}

}  // namespace headway
