// The processes that make a search's trials, on this machine or on several.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "backend/backend.h"
#include "base/files.h"
#include "cluster/cluster.h"
#include "experiment/search/workers/trial.h"

namespace headway::search {

// For so many threads.
using BackendMaker = std::function<std::shared_ptr<Backend>(int)>;

struct Reply {
  int worker = 0;
  Outcome outcome;
};

class Workers {
 public:
  virtual ~Workers() = default;

  [[nodiscard]] virtual int size() const = 0;
  // How many threads one of them can use while the others are idle.
  [[nodiscard]] virtual int threads() const { return 1; }
  // The worker must be idle. It will reply with an outcome that has `ended`, even if it hangs or
  // dies: then it is replaced, and the outcome says so.
  virtual void start(int worker, const Trial& trial) = 0;
  // Nothing, if no reply comes within that time.
  virtual std::optional<Reply> wait(double seconds) = 0;
};

// Each runs `command`, which must call `serve_trials`. They start when they are first needed.
std::unique_ptr<Workers> make_local_workers(std::vector<std::string> command, int count);

// For rank 0: its `own` worker, and that of each other rank. When this is destroyed, they return
// from `lend_worker`. Both keep a reference to the cluster.
std::unique_ptr<Workers> make_cluster_workers(Cluster& cluster, std::unique_ptr<Workers> own);
void lend_worker(Cluster& cluster, Workers& own);

// Makes each trial that arrives on standard input, which is a socket, and answers there, until that
// closes. It limits the whole process to about `most_bytes`, and ends it if its parent dies.
void serve_trials(const fs::path& folder, int64_t most_bytes, const BackendMaker& make_backend);

}  // namespace headway::search
