#include "data/counts/document_cache.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace headway {

void DocumentCache::clear() {
  text_.clear();
  earlier_.clear();
  latest_.clear();
}

void DocumentCache::add(TokenId token) {
  text_.push_back(token);
  if (std::ssize(text_) > 2 * reach_ + kLengths.back()) {
    text_.erase(text_.begin(), text_.end() - reach_ - kLengths.back());
    return index_again();
  }
  text_.size() > latest_.size() / 2 ? index_again() : link(text_.size());
}

void DocumentCache::index_again() {
  earlier_.clear();
  latest_.assign(std::bit_ceil(std::max<size_t>(3 * text_.size(), 256)), {});
  for (size_t end = 1; end <= text_.size(); ++end) link(end);
}

void DocumentCache::link(size_t end) {
  Links& links = earlier_.emplace_back();
  uint64_t hash = 0;
  size_t length = 0;
  for (size_t i = 0; i < kLengths.size() && std::cmp_less_equal(kLengths[i], end); ++i) {
    while (std::cmp_less(length, kLengths[i]))
      hash = (hash + text_[end - ++length] + 1) * 0x9E3779B97F4A7C15ULL;
    links[i] =
        std::exchange(latest_[(hash >> 36U) & (latest_.size() - 1)][i], static_cast<int32_t>(end));
  }
}

void DocumentCache::find(size_t which, size_t most, std::vector<Occurrence>& found,
                         int64_t ignored) const {
  found.clear();
  const auto size = static_cast<int32_t>(text_.size());
  size_t tries = 2 * most;  // a rare context may share its hash with a common one
  for (int32_t end = size > 0 ? earlier_.back()[which] : 0;
       end > 0 && size - end <= reach_ && found.size() < most && tries > 0;
       end = earlier_[end - 1][which]) {
    const Occurrence one{text_[end], size - end};
    if (one.distance <= ignored) continue;
    --tries;
    if (match_length(one, kLengths[which]) == kLengths[which]) found.push_back(one);
  }
}

int DocumentCache::match_length(const Occurrence& occurrence, int most) const {
  const auto before = text_.rbegin() + occurrence.distance;
  const auto end = before + std::min<ptrdiff_t>(most, text_.rend() - before);
  return static_cast<int>(std::mismatch(before, end, text_.rbegin()).first - before);
}

}  // namespace headway
