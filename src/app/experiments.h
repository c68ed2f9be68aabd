// Races and searches, and the reports of those and of training runs.
#pragma once

#include "app/device.h"
#include "app/observer.h"
#include "experiment/compare/analysis.h"
#include "experiment/compare/compare.h"
#include "headway/headway.h"

namespace headway::app {

struct Compared {
  Race race;            // not `finished` after an interrupt
  Analysis analysis{};  // these two are on rank 0 alone
  ReportSummary report{};
};

// Leaves `check_baselines` to the caller, who may first show the results.
Compared compare(CompareOptions options, const DeviceOptions& device, Observer& observer);

struct Searched {
  search::Search search;  // not `finished` after an interrupt
  ReportSummary report;
};

// Its workers are processes of `program`, which is `headway`. With a `cluster`, every rank but the
// first only lends a worker, and gets nothing.
std::optional<Searched> search_architecture(search::SearchOptions options,
                                            const DeviceOptions& device, const fs::path& program,
                                            Observer& observer, Cluster* cluster = nullptr);
// What each of those processes does.
void work_for_search(const fs::path& folder, int64_t most_bytes, const DeviceOptions& device,
                     Logger& logger);

// Without a `page`, all the folder's own files are drawn again.
ReportSummary report(const fs::path& folder, const fs::path& page = {});

}  // namespace headway::app
