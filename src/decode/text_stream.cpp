#include "decode/text_stream.h"

#include <algorithm>
#include <utility>

#include "base/unicode.h"

namespace headway {

std::string TextStream::add(std::string_view bytes) {
  if (stopped_) return {};
  unfinished_ += bytes;
  const std::string_view all = unfinished_;
  size_t whole = all.size() - std::min<size_t>(all.size(), 3);
  while (whole < all.size() && !starts_character(all.substr(whole))) ++whole;
  held_ += replace_invalid_utf8(all.substr(0, whole));
  unfinished_.erase(0, whole);

  size_t stop_at = std::string::npos;
  for (const std::string& stop : stops_) stop_at = std::min(stop_at, held_.find(stop));
  if (stop_at != std::string::npos) {
    stopped_ = true;
    return std::exchange(held_, {}).substr(0, stop_at);
  }
  size_t free = 0;
  const auto may_begin = [&](const std::string& stop) {
    return stop.starts_with(std::string_view(held_).substr(free));
  };
  while (free < held_.size() && std::ranges::none_of(stops_, may_begin)) ++free;
  std::string shown = held_.substr(0, free);
  held_.erase(0, free);
  return shown;
}

std::string TextStream::finish() { return std::exchange(held_, {}); }

}  // namespace headway
