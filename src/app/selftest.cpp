#include "app/selftest.h"

#include <algorithm>

#include "base/fail.h"
#include "base/json.h"

namespace headway::app {

DeviceChecked check_device(bool brief, const DeviceOptions& device, Observer& observer) {
  if (device.name == "reference")
    refuse("the reference is what the other devices are checked against");
  const std::shared_ptr<Backend> backend = make_backend(device, observer);
  const std::vector<selftest::Finding> findings =
      selftest::run_checks(backend, brief, observer.progress_of("checking"));
  const int64_t passed = std::ranges::count(findings, "", &selftest::Finding::failure);
  Json checks = Json::array();
  for (const auto& [check, error, failure] : findings) {
    checks.push_back({{"family", check.family},
                      {"name", check.name},
                      {"precision", precision_of(check)},
                      {"error", error},
                      {"tolerance", check.tolerance()},
                      {"failure", failure}});
  }
  const std::string versions = backend->versions();
  return {findings, passed, backend->description() + (versions.empty() ? "" : ", " + versions),
          json_line({{"build", describe_build()},
                     {"device", backend->description()},
                     {"versions", versions},
                     {"ok", passed == std::ssize(findings)},
                     {"checks", checks}})};
}

}  // namespace headway::app
