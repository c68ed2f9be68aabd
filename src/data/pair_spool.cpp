#include "data/pair_spool.h"

#include <array>
#include <cstring>
#include <utility>

namespace headway {
namespace {

constexpr size_t kMostPendingBytes = 16U << 20U;
constexpr size_t kSpoolBlockBytes = 1U << 20U;

using SpoolHeader = std::array<int64_t, 3>;  // the line, and the lengths of the two texts

}  // namespace

void PairSpool::add(const TextPair& pair) {
  const SpoolHeader header = {pair.line, std::ssize(pair.source), std::ssize(pair.target)};
  pending_.append(bytes_of(header)).append(pair.source).append(pair.target);
  ++size_;
  if (pending_.size() < kMostPendingBytes) return;
  if (!file_) file_ = File::unnamed(folder_);
  file_->write(pending_);
  written_ += pending_.size();
  pending_.clear();
}

void PairSpool::for_each(const TakePair& take) const {
  TextPair pair;
  for (Cursor cursor(*this); cursor.next(pair);) take(pair);
}

// No pair is partly written and partly pending.
std::string_view PairSpool::Cursor::take(size_t count) {
  if (used_ == buffer_.size() && offset_ >= spool_.written_) {
    offset_ += count;
    return std::string_view(spool_.pending_).substr(offset_ - count - spool_.written_, count);
  }
  if (used_ + count > buffer_.size() && spool_.file_) {
    buffer_.erase(0, std::exchange(used_, 0));
    const size_t kept = buffer_.size();
    buffer_.resize(kept + std::max(count, kSpoolBlockBytes));
    buffer_.resize(kept + spool_.file_->read_at(offset_, &buffer_[kept], buffer_.size() - kept));
    offset_ += buffer_.size() - kept;
  }
  used_ += count;
  return std::string_view(buffer_).substr(used_ - count, count);
}

bool PairSpool::Cursor::next(TextPair& pair) {
  if (pairs_ == spool_.size_) return false;
  ++pairs_;
  SpoolHeader header{};
  std::memcpy(header.data(), take(sizeof header).data(), sizeof header);
  pair.line = header[0];
  pair.source = take(header[1]);
  pair.target = take(header[2]);
  return true;
}

}  // namespace headway
