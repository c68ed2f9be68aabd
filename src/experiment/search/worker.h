// The inside of a worker process.
#pragma once

#include <functional>
#include <memory>

#include "backend/backend.h"
#include "base/files.h"

namespace headway::search {

// Makes each trial that arrives on standard input, which is a socket, and answers there, until that
// closes. It limits the whole process to about `most_bytes`, and ends it if its parent dies.
void serve_trials(const fs::path& folder, int64_t most_bytes,
                  const std::function<std::shared_ptr<Backend>()>& make_backend);

}  // namespace headway::search
