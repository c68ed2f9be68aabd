#include "experiment/compare/own_files.h"

#include <fnmatch.h>

#include "base/fail.h"
#include "experiment/compare/race.h"
#include "model/replacement.h"

namespace headway {

void check_own_page(const fs::path& file) {
  if (!fs::exists(file)) return;
  std::string start(kPageStart.size(), '\0');
  File::open(file).read(start.data(), start.size());
  if (start != kPageStart)
    refuse("{} is a page that Headway did not write; choose another --out", file.string());
}

void remove_own_files(const fs::path& folder) {
  std::error_code ignored;  // a folder may be absent, or not empty
  if (fs::is_symlink(folder, ignored)) return;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    if (name == kRunsFolder || ::fnmatch("[0-9]*-seed[0-9]*", name.c_str(), 0) == 0 ||
        (folder.filename() == "seed" && ::fnmatch("vocab-[0-9]*", name.c_str(), 0) == 0))
      remove_own_files(entry.path());
  }
  remove_abandoned_files(folder);
  remove_abandoned_files((folder / kCheckpointFile).parent_path());
  for (const char* name : kModelFiles) fs::remove(folder / name, ignored);
  for (const char* name :
       {kRaceFile, kReportFile, kResultsFile, kResultsTable, kRunsTable, "train.tokens",
        "valid.tokens", "choosing.tokens", "fitting.tokens", "confirming.tokens", "checkpoint", ""})
    fs::remove(folder / name, ignored);
}

}  // namespace headway
