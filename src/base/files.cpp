#include "base/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>

#include "base/fail.h"

namespace headway {
namespace {

constexpr std::string_view kTemporaryExtension = ".headway-partial";

std::string last_error() { return std::generic_category().message(errno); }

[[noreturn]] void fail_to_write(const fs::path& path) {
  fail("cannot write {}: {}", path.string(), last_error());
}

fs::path temporary_name(const fs::path& path) {
  return fmt::format("{}.{:08x}{}", path.string(), std::random_device()(), kTemporaryExtension);
}

// Opens `path`; errors name `shown`.
File open_to_write(const fs::path& path, int flags, const fs::path& shown) {
  const int descriptor = ::open(path.c_str(), flags | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor < 0) fail_to_write(shown);
  return {descriptor, shown};
}

template <typename Read>
size_t read_fully(const fs::path& path, size_t count, Read read_from) {
  size_t done = 0;
  while (done < count) {
    const ssize_t got = read_from(done);
    if (got == 0) break;
    if (got < 0 && errno != EINTR) refuse("cannot read {}: {}", path.string(), last_error());
    if (got > 0) done += got;
  }
  return done;
}

}  // namespace

File File::open(const fs::path& path) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) refuse("cannot read {}: {}", path.string(), last_error());
  return {descriptor, path};
}

File File::append(const fs::path& path) { return open_to_write(path, O_WRONLY | O_APPEND, path); }

File File::unnamed(const fs::path& folder) {
  const fs::path path = temporary_name(folder / "input");
  File file = open_to_write(path, O_RDWR | O_EXCL, path);
  ::unlink(path.c_str());
  return file;
}

File File::standard_input() { return {::dup(STDIN_FILENO), "standard input"}; }

File::File(File&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)), path_(std::move(other.path_)) {}

File& File::operator=(File&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(path_, other.path_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

size_t File::read(char* bytes, size_t count) {
  return read_fully(path_, count,
                    [&](size_t done) { return ::read(descriptor_, bytes + done, count - done); });
}

size_t File::read_at(uint64_t offset, char* bytes, size_t count) const {
  return read_fully(path_, count, [&](size_t done) {
    return ::pread(descriptor_, bytes + done, count - done, static_cast<off_t>(offset + done));
  });
}

void File::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_to_write(path_);
    if (written > 0) bytes.remove_prefix(written);
  }
}

void File::truncate(uint64_t size) {
  if (::ftruncate(descriptor_, static_cast<off_t>(size)) != 0) fail_to_write(path_);
}

void File::sync() {
  if (::fsync(descriptor_) != 0) fail_to_write(path_);
}

uint64_t File::size() const {
  struct stat status {};
  if (::fstat(descriptor_, &status) != 0) fail("cannot read {}: {}", path_.string(), last_error());
  return status.st_size;
}

AtomicFile::AtomicFile(const fs::path& path)
    : temporary_(temporary_name(path)), file_(open_to_write(temporary_, O_WRONLY | O_EXCL, path)) {
  try_lock(file_);  // tells remove_abandoned_files that its writer is alive
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void AtomicFile::commit() {
  file_.sync();
  if (::rename(temporary_.c_str(), file_.path().c_str()) != 0) fail_to_write(file_.path());
  temporary_.clear();
  sync_folder(fs::absolute(file_.path()).parent_path());
}

void remove_abandoned_files(const fs::path& folder) {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.path().extension() != kTemporaryExtension) continue;
    const File file(::open(entry.path().c_str(), O_WRONLY | O_CLOEXEC), entry.path());
    if (file.descriptor() < 0) continue;
    // Where the file system has no locks, only its age shows that nobody is writing it.
    const bool is_free = ::flock(file.descriptor(), LOCK_EX | LOCK_NB) == 0;
    if (is_free ||
        (errno != EWOULDBLOCK &&
         fs::file_time_type::clock::now() - entry.last_write_time(ignored) > std::chrono::days(1)))
      fs::remove(entry.path(), ignored);
  }
}

std::string read_file(const fs::path& path, uint64_t limit) {
  constexpr size_t kBlock = 1U << 16U;
  File file = File::open(path);
  std::string bytes;
  for (size_t got = kBlock; got == kBlock;) {
    const size_t size = bytes.size();
    bytes.resize(size + kBlock);
    got = file.read(bytes.data() + size, kBlock);
    bytes.resize(size + got);
    if (bytes.size() > limit)
      refuse("{} is larger than the limit of {} bytes", path.string(), limit);
  }
  return bytes;
}

void write_file(const fs::path& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

void create_folder(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) refuse("cannot create the folder {}: {}", path.string(), error.message());
}

void sync_folder(const fs::path& path) { ::fsync(File::open(path).descriptor()); }

MappedFile::MappedFile(const File& file) : size_(file.size()) {
  if (size_ == 0) return;
  data_ = ::mmap(nullptr, size_, PROT_READ, MAP_SHARED, file.descriptor(), 0);
  if (data_ == MAP_FAILED) fail("cannot map {}: {}", file.path().string(), last_error());
}

MappedFile::~MappedFile() {
  if (data_ != nullptr) ::munmap(data_, size_);
}

bool is_still_named(const File& file) {
  struct stat status {};
  return ::fstat(file.descriptor(), &status) != 0 || status.st_nlink > 0;
}

bool try_lock(const File& file) {
  // A file system without locks reports another error, and must stay usable.
  return ::flock(file.descriptor(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

}  // namespace headway
