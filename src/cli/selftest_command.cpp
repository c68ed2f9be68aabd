// The self-test, as a table for a bug report.
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "selftest/selftest.h"

namespace headway::cli {
namespace {

using selftest::Finding;

struct FamilyRow {
  std::string family;
  int checks = 0;
  int failed = 0;
  std::array<std::optional<double>, 2> worst{};  // in each precision
};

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
    failures += fmt::format("{}, {}, {}: {}\n", check.family, check.name,
                            to_string(check.precision), failure);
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

int run_selftest(bool brief, const Common& common) {
  if (common.device.name == "reference")
    refuse("the reference is what the other devices are checked against");
  const std::shared_ptr<Backend> backend = open_device(common);
  std::vector<Finding> findings;
  {
    ProgressBar bar;
    findings = selftest::run_checks(backend, brief, [&](double done) {
      if (bar.due()) bar.show(done, "checking");
    });
  }
  const auto passed = std::ranges::count(findings, "", &Finding::failure);
  const std::string versions = backend->versions();
  if (common.json) {
    auto checks = nlohmann::ordered_json::array();
    for (const auto& [check, error, failure] : findings) {
      checks.push_back({{"family", check.family},
                        {"name", check.name},
                        {"precision", to_string(check.precision)},
                        {"error", error},
                        {"tolerance", check.tolerance()},
                        {"failure", failure}});
    }
    print_json({{"build", describe_build()},
                {"device", backend->description()},
                {"versions", versions},
                {"ok", passed == std::ssize(findings)},
                {"checks", checks}});
  } else {
    print_result(fmt::format(
        "{}\n{}{}\n\n{}{} of {} checks passed. Each figure is the largest relative error.\n",
        describe_build(), backend->description(), versions.empty() ? "" : ", " + versions,
        findings_table(findings), passed, findings.size()));
  }
  return passed == std::ssize(findings) ? 0 : kExitFailure;
}

}  // namespace headway::cli
