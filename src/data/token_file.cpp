#include "data/token_file.h"

#include <sys/mman.h>

#include <bit>

#include "base/fail.h"

namespace headway {
namespace {

static_assert(std::endian::native == std::endian::little, "stored numbers are little-endian");

constexpr size_t kTokenBlockBytes = 1U << 18U;
constexpr size_t kChecksumBytes = 32;

int64_t id_bytes(int64_t vocab) { return vocab <= 65536 ? 2 : 4; }

// Reads the file rather than its map, which would make all of it count as this process's memory.
bool is_whole(const File& file) {
  if (file.size() < kChecksumBytes) return false;
  const uint64_t end = file.size() - kChecksumBytes;
  std::string block(kTokenBlockBytes, '\0');
  Hasher checksum;
  for (uint64_t at = 0; at < end; at += kTokenBlockBytes) {
    checksum.add({block.data(),
                  file.read_at(at, block.data(), std::min<uint64_t>(kTokenBlockBytes, end - at))});
  }
  return checksum.hex() ==
         std::string_view(block.data(), file.read_at(end, block.data(), kChecksumBytes));
}

}  // namespace

std::optional<TokenFile> TokenFile::open(const fs::path& path, int64_t vocab) {
  if (!fs::exists(path) || !is_whole(File::open(path))) return std::nullopt;
  TokenFile tokens;
  tokens.file_ = std::make_shared<MappedFile>(path);
  tokens.width_ = id_bytes(vocab);
  tokens.size_ =
      static_cast<int64_t>(tokens.file_->bytes().size() - kChecksumBytes) / tokens.width_;
  return tokens;
}

void TokenFile::release() const {
  constexpr size_t kMostKeptBytes = 64U << 20U;
  const std::string_view bytes = file_->bytes();
  if (bytes.size() > kMostKeptBytes)
    ::madvise(const_cast<char*>(bytes.data()), bytes.size(), MADV_DONTNEED);
}

TokenFileWriter::TokenFileWriter(const fs::path& path, int64_t vocab)
    : path_(path), vocab_(vocab), file_(path) {}

void TokenFileWriter::add(std::span<const TokenId> ids) {
  // Each id is stored whole, and the next one overwrites what is spare.
  const auto width = static_cast<size_t>(id_bytes(vocab_));
  const size_t start = pending_.size();
  pending_.resize(start + ids.size() * width + sizeof(TokenId));
  for (size_t i = 0; i < ids.size(); ++i)
    std::memcpy(&pending_[start + i * width], &ids[i], sizeof(TokenId));
  pending_.resize(start + ids.size() * width);
  if (pending_.size() >= kTokenBlockBytes) flush();
}

void TokenFileWriter::flush() {
  checksum_.add(pending_);
  file_.write(pending_);
  pending_.clear();
}

TokenFile TokenFileWriter::finish() {
  flush();
  file_.write(checksum_.hex());
  file_.commit();
  std::optional<TokenFile> tokens = TokenFile::open(path_, vocab_);
  if (!tokens) fail("{} changed or vanished just after it was written", path_.string());
  return *tokens;
}

}  // namespace headway
