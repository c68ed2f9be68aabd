// Checking a device's kernels against the reference.
#pragma once

#include "app/device.h"
#include "app/observer.h"

namespace headway::app {

struct DeviceChecked {
  bool ok = false;
  std::string text;
  std::string json;
};

DeviceChecked check_device(bool brief, const DeviceOptions& device, Observer& observer);

}  // namespace headway::app
