// Checking a device's kernels against the reference.
#pragma once

#include "app/device.h"
#include "app/observer.h"
#include "selftest/selftest.h"

namespace headway::app {

struct DeviceChecked {
  std::vector<selftest::Finding> findings;
  int64_t passed = 0;
  std::string device;  // with the versions of its libraries
  std::string json;
};

DeviceChecked check_device(bool brief, const DeviceOptions& device, Observer& observer);

inline const char* precision_of(const selftest::Check& check) {
  return check.precision == Precision::float32 ? "float32" : "bfloat16";
}

}  // namespace headway::app
