// Runs the program as a user's shell would.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>

#include "base/files.h"

namespace headway::testing {

struct Outcome {
  int status = 0;  // or minus the signal that killed it
  std::string out;
  std::string err;
};

class Process {
 public:
  // `script` runs in `folder`, with the program on the path as `headway` and a cache of its own.
  // It sees no GPU.
  // Start it with `exec` to send the program itself a signal.
  Process(const std::string& script, const fs::path& folder);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  void signal(int number) const;
  Outcome wait();

 private:
  File out_;
  File err_;
  pid_t id_ = -1;
};

// Polls for up to a minute.
bool eventually(const std::function<bool()>& condition);

}  // namespace headway::testing
