// The choice of a back end.
#pragma once

#include <memory>
#include <string>

#include "backend/backend.h"
#include "base/files.h"
#include "base/logger.h"
#include "cluster/cluster.h"

namespace headway::app {

struct DeviceOptions {
  std::string name = "auto";
  int threads = 0;          // 0: all that the process may use
  fs::path cache_folder{};  // of token ids and kernels
  bool inline_composites = false;
  // The processes that share the work, if there are several. Plans can exchange tensors with them.
  std::shared_ptr<const Cluster> cluster{};
  std::string weights{};  // the type to hold a loaded model's matrices in; empty for its file's
  bool pins = false;      // the threads to cores, for a process that has nothing else to do

  [[nodiscard]] const Cluster& ranks() const { return cluster ? *cluster : Cluster::alone(); }
};

std::shared_ptr<Backend> make_backend(const DeviceOptions& device, Logger& logger);

// By the value of --weights. Nothing if that is empty.
std::optional<Storage> storage_named(const std::string& name);

// The version, and the back ends that are built in.
std::string describe_build();

}  // namespace headway::app
