// A model behind HTTP (docs/serving.md).
#pragma once

#include <functional>
#include <memory>

#include "backend/backend.h"
#include "serve/options.h"

namespace headway::serve {

class ServerObserver {
 public:
  virtual ~ServerObserver() = default;
  // The model is loaded, and clients may connect.
  virtual void listening(const std::string& url, int port) = 0;
  // These two are called from other threads, and `answered` from several at once.
  virtual void answered(const std::string& summary) = 0;
  virtual bool should_stop() = 0;
};

// Runs the model on this thread. Once told to stop, it takes no new connection, finishes the
// requests that it has, and returns.
void run_server(const Options& options, const std::shared_ptr<Backend>& backend,
                ServerObserver& observer);

}  // namespace headway::serve
