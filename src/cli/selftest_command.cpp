// The self-test, as a table for a bug report.
#include <array>

#include "app/selftest.h"
#include "base/fail.h"
#include "cli/commands.h"
#include "cli/observer.h"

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
    failures += fmt::format("{}, {}, {}: {}\n", check.family, check.name, app::precision_of(check),
                            failure);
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

int run_selftest(bool brief, const GeneralFlags& general) {
  ConsoleObserver observer;
  const auto [findings, passed, device, json] = app::check_device(brief, general.device, observer);
  print_result(
      general.json
          ? json
          : fmt::format(
                "{}\n{}\n\n{}{} of {} checks passed. Each figure is the largest relative error.\n",
                app::describe_build(), device, findings_table(findings), passed, findings.size()));
  return passed == std::ssize(findings) ? 0 : kExitFailure;
}

}  // namespace headway::cli
