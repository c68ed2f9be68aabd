#include "app/selftest.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/json.h"
#include "selftest/selftest.h"

namespace headway::app {
namespace {

using selftest::Finding;

const char* precision_of(const selftest::Check& check) {
  return check.precision == Precision::float32 ? "float32" : "bfloat16";
}

struct FamilyRow {
  std::string family;
  int checks = 0;
  int failed = 0;
  std::array<std::optional<double>, 2> worst{};  // in each precision
};

// For a bug report.
std::string findings_table(const std::vector<Finding>& findings) {
  std::vector<FamilyRow> rows;
  std::string failures;
  for (const auto& [check, error, failure] : findings) {
    if (rows.empty() || rows.back().family != check.family) rows.push_back({check.family});
    ++rows.back().checks;
    std::optional<double>& worst = rows.back().worst[static_cast<size_t>(check.precision)];
    worst = std::max(worst.value_or(0), error);
    if (failure.empty()) continue;
    ++rows.back().failed;
    failures +=
        fmt::format("{}, {}, {}: {}\n", check.family, check.name, precision_of(check), failure);
  }
  const auto cell = [](std::optional<double> error) {
    return error ? fmt::format("{:.1e}", *error) : "-";
  };
  constexpr const char* kLine = "| {:<20} | {:>6} | {:>8} | {:>8} | {:<9} |\n";
  std::string table =
      fmt::format(kLine, "kernels or preset", "checks", "float32", "bfloat16", "result") +
      fmt::format("|{0:-<22}|{0:-<8}|{0:-<10}|{0:-<10}|{0:-<11}|\n", "");
  for (const FamilyRow& row : rows) {
    table += fmt::format(kLine, row.family, row.checks, cell(row.worst[0]), cell(row.worst[1]),
                         row.failed == 0 ? "ok" : fmt::format("{} FAILED", row.failed));
  }
  return table + "\n" + failures;
}

}  // namespace

DeviceChecked check_device(bool brief, const DeviceOptions& device, Observer& observer) {
  if (device.name == "reference")
    refuse("the reference is what the other devices are checked against");
  const std::shared_ptr<Backend> backend = make_backend(device, observer);
  const std::vector<Finding> findings =
      selftest::run_checks(backend, brief, observer.progress_of("checking"));
  const int64_t passed = std::ranges::count(findings, "", &Finding::failure);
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
  const bool ok = passed == std::ssize(findings);
  const std::string text = fmt::format(
      "{}\n{}{}\n\n{}{} of {} checks passed. Each figure is the largest relative error.\n",
      describe_build(), backend->description(), versions.empty() ? "" : ", " + versions,
      findings_table(findings), passed, findings.size());
  return {ok, text,
          json_line({{"build", describe_build()},
                     {"device", backend->description()},
                     {"versions", versions},
                     {"ok", ok},
                     {"checks", checks}})};
}

}  // namespace headway::app
