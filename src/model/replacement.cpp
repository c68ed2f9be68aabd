#include "model/replacement.h"

#include "base/fail.h"

namespace headway {
namespace {

constexpr const char* kFinishedMark = "finished";

bool config_mentions(const fs::path& folder, std::string_view word) {
  return fs::is_regular_file(folder / kConfigFile) &&
         read_file(folder / kConfigFile).find(fmt::format("\"{}\"", word)) != std::string::npos;
}

// Leaves `from` as it is. A link needs no room on the disk.
void install(const fs::path& from, const fs::path& to) {
  create_folder(to.parent_path());
  const fs::path link = from.string() + ".link";
  std::error_code error;
  fs::remove(link, error);
  fs::create_hard_link(from, link, error);
  if (error) return write_file(to, MappedFile(from).bytes());
  fs::rename(link, to, error);
  if (error) fail("cannot write {}: {}", to.string(), error.message());
}

}  // namespace

fs::path folder_in_use(const fs::path& folder) {
  const fs::path next = replacement_in(folder);
  std::error_code absent;
  return fs::exists(next / kFinishedMark, absent) && fs::exists(next / kConfigFile, absent)
             ? next
             : folder;
}

bool holds_own_model(const fs::path& folder) {
  return config_mentions(folder, "headway-model") ||
         (fs::exists(folder / kCheckpointFile) && fs::exists(folder / kArchitectureFile));
}

bool is_foreign_file(const fs::path& folder, const std::string& name) {
  if (!fs::exists(folder / name)) return false;
  if (!holds_own_model(folder)) return true;
  if (name.ends_with(".ngrams") || name == kAdapterFile) return !config_mentions(folder, name);
  // A model has one of the two.
  return (name == "tokenizer.json" && config_mentions(folder, "tokenizer.model")) ||
         (name == "tokenizer.model" && config_mentions(folder, "tokenizer.json"));
}

void mark_replacement_finished(const fs::path& folder) {
  write_file(replacement_in(folder) / kFinishedMark, "");
}

void install_finished_replacement(const fs::path& folder) {
  const fs::path next = replacement_in(folder);
  if (!fs::exists(next / kFinishedMark)) return;
  if (folder_in_use(folder) == next) {
    for (const char* name : kModelFiles) {
      if (fs::exists(next / name)) {
        install(next / name, folder / name);
      } else if (!is_foreign_file(folder, name)) {
        fs::remove(folder / name);
      }
    }
    sync_folder((folder / kCheckpointFile).parent_path());
    sync_folder(folder);
    fs::remove(next / kConfigFile);
  }
  fs::remove_all(next);
}

}  // namespace headway
