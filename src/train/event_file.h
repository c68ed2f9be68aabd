// A run's metrics, in the form that TensorBoard reads.
#pragma once

#include "base/files.h"

namespace headway {

class EventFile {
 public:
  // A new file in `folder`. It tells TensorBoard to drop what earlier ones hold from `first_step`
  // on.
  EventFile(const fs::path& folder, int64_t first_step);

  // Takes a line of metrics.jsonl.
  void add(const std::string& json_line);

 private:
  // `what` is the encoded field of an Event that says what happened.
  void write_event(int64_t step, const std::string& what);

  File file_;
};

}  // namespace headway
