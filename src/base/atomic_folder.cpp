#include "base/atomic_folder.h"

#include "base/fail.h"

namespace headway {

AtomicFolder::AtomicFolder(const fs::path& path)
    : target_(fs::weakly_canonical(fs::absolute(path))) {
  if (!target_.has_filename()) target_ = target_.parent_path();
  staging_ =
      target_.parent_path() / fmt::format(".{}.headway-partial", target_.filename().string());
  create_folder(staging_);
  lock_ = File::append(staging_ / "lock");
  if (!try_lock(*lock_) || !is_still_named(*lock_))
    refuse("another process is writing {}", path.string());
  for (const char* name : {"new", "old"}) fs::remove_all(staging_ / name);
  create_folder(this->path());
}

AtomicFolder::~AtomicFolder() {
  std::error_code ignored;
  fs::remove_all(staging_, ignored);
}

void AtomicFolder::commit() {
  std::error_code error;
  if (fs::exists(target_)) fs::rename(target_, staging_ / "old", error);
  if (!error) fs::rename(path(), target_, error);
  if (error) {
    std::error_code absent;
    fs::rename(staging_ / "old", target_, absent);
    fail("cannot write {}: {}", target_.string(), error.message());
  }
  sync_folder(target_.parent_path());
}

}  // namespace headway
