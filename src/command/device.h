// The choice of a back end, and of the processes that work for a search.
#pragma once

#include <memory>
#include <string>

#include "experiment/search/workers.h"
#include "train/train.h"

namespace headway {

struct DeviceOptions {
  std::string name = "auto";
  int threads = 0;
  bool inline_composites = false;
  fs::path cache_folder{};
};

// With a `cluster`, its plans can exchange tensors with the other ranks. `observer` gets only
// notes.
std::shared_ptr<Backend> make_backend(const DeviceOptions& device, TrainObserver& observer,
                                      const std::shared_ptr<const Cluster>& cluster = {});

// What each worker of a search uses.
DeviceOptions worker_device(DeviceOptions device);
// For the search in `folder`. `program` is the path of `headway`.
std::unique_ptr<search::Workers> make_workers(const fs::path& program, const fs::path& folder,
                                              const DeviceOptions& device, TrainObserver& observer,
                                              const Cluster& cluster = Cluster::alone());

// The version, and the back ends that are built in.
std::string describe_build();

}  // namespace headway
