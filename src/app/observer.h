// How a use case talks to the front that called it.
#pragma once

#include "experiment/search/search.h"

namespace headway::app {

// This one ignores everything.
class Observer : public search::SearchObserver {
 public:
  // Called often during work that has nothing to save, which it may end by throwing. `done` is the
  // share of the work, if that is known.
  virtual void progressed(const char* /*activity*/, std::optional<double> /*done*/) {}

  // For work that reports its share done, and asks whether to go on.
  std::function<bool(double)> progress_of(const char* activity) {
    return [this, activity](double done) {
      progressed(activity, done);
      return true;
    };
  }
};

inline double share_done(const search::Search& search) {
  return std::min(search.seconds / search.settings.seconds, 1.0);
}

}  // namespace headway::app
