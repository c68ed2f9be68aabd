// Files that survive a crash: atomic writes, memory maps and locks.
#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>
#include <string>
#include <string_view>

namespace headway {

namespace fs = std::filesystem;

template <typename Container>
std::string_view bytes_of(const Container& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(*values.data())};
}

// An open file. Errors name it.
class File {
 public:
  static File open(const fs::path& path);    // to read; a failure is the caller's mistake
  static File append(const fs::path& path);  // created if absent
  // A file in `folder` that has no name, and so vanishes with the process.
  static File unnamed(const fs::path& folder);
  static File standard_input();

  File(int descriptor, fs::path path) : descriptor_(descriptor), path_(std::move(path)) {}
  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  // Both return fewer bytes than asked only at the end of the file.
  size_t read(char* bytes, size_t count);
  size_t read_at(uint64_t offset, char* bytes, size_t count) const;
  void write(std::string_view bytes);
  void truncate(uint64_t size);
  void sync();
  [[nodiscard]] uint64_t size() const;
  [[nodiscard]] int descriptor() const { return descriptor_; }
  [[nodiscard]] const fs::path& path() const { return path_; }

 private:
  int descriptor_;
  fs::path path_;
};

// Written under a temporary name; `commit` syncs and renames it. Without that, `path` is untouched.
class AtomicFile {
 public:
  explicit AtomicFile(const fs::path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes) { file_.write(bytes); }
  void commit();

 private:
  fs::path temporary_;
  File file_;
};

// Deletes the temporary files that killed processes left in `folder`.
void remove_abandoned_files(const fs::path& folder);

std::string read_file(const fs::path& path, uint64_t limit = std::numeric_limits<uint64_t>::max());
void write_file(const fs::path& path, std::string_view bytes);
void create_folder(const fs::path& path);
// Makes the renames in it durable. Some file systems cannot, which is no failure.
void sync_folder(const fs::path& path);

class MappedFile {
 public:
  explicit MappedFile(const fs::path& path) : MappedFile(File::open(path)) {}
  explicit MappedFile(const File& file);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  [[nodiscard]] std::string_view bytes() const { return {static_cast<const char*>(data_), size_}; }

 private:
  void* data_ = nullptr;
  size_t size_ = 0;
};

// False if another process holds the lock. The lock ends with the file, or with the process.
bool try_lock(const File& file);

// False once the file has been deleted.
bool is_still_named(const File& file);

}  // namespace headway
