// Token ids on disk, memory-mapped so that a corpus may exceed memory. A file holds the ids, of two
// or four bytes each, and then their checksum.
#pragma once

#include <cstring>
#include <memory>
#include <optional>

#include "base/files.h"
#include "base/hash.h"
#include "tokenize/tokenizer.h"

namespace headway {

// A part of every cache key. Raise it when the same text would give another tokenizer or file.
constexpr int kTokenFileVersion = 2;

class TokenFile {
 public:
  // Nothing if the file is absent or damaged.
  static std::optional<TokenFile> open(const fs::path& path, int64_t vocab);

  [[nodiscard]] int64_t size() const { return size_; }

  // The `count` tokens from number `first` on.
  [[nodiscard]] TokenFile part(int64_t first, int64_t count) const {
    TokenFile cut = *this;
    cut.first_ += first;
    cut.size_ = count;
    return cut;
  }
  [[nodiscard]] std::string_view stored() const { return file_->bytes(); }  // the whole file

  TokenId operator[](int64_t i) const {
    TokenId id = 0;  // the checksum follows the last, so there is always this much to read
    std::memcpy(&id, file_->bytes().data() + (first_ + i) * width_, sizeof id);
    return width_ == 2 ? id & 0xFFFF : id;
  }

  // Lets go of what has been read of a large file. Scattered reads would soon map all of it, and it
  // would count as this process's memory.
  void release() const;

 private:
  std::shared_ptr<MappedFile> file_;
  int64_t width_ = 0;
  int64_t first_ = 0;
  int64_t size_ = 0;
};

class TokenFileWriter {
 public:
  TokenFileWriter(const fs::path& path, int64_t vocab);

  void add(std::span<const TokenId> ids);
  TokenFile finish();

 private:
  void flush();

  fs::path path_;
  int64_t vocab_;
  AtomicFile file_;
  Hasher checksum_;
  std::string pending_;
};

}  // namespace headway
