// The subwords of the words met lately. Looking one up touches one line of the processor's cache.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace headway {

class WordMemory {
 public:
  // Appends the ids of `word`. If they are not known, encode() has to append them.
  template <typename Encode>
  void append(std::string_view word, std::vector<int32_t>& ids, const Encode& encode) {
    if (word.size() > Entry().text.size()) return encode();
    if (entries_.empty()) entries_.resize(kEntries);
    Entry& entry = entries_[std::hash<std::string_view>()(word) % kEntries];
    if (word == std::string_view(entry.text.data(), entry.length)) {
      for (uint8_t i = 0; i < entry.count; ++i) ids.push_back(entry.ids[i]);
      entry.useful = true;
      return;
    }
    const size_t first = ids.size();
    encode();
    const std::span found = std::span(ids).subspan(first);
    // A word that has been of use since the last rival came gets to stay.
    if (found.size() > entry.ids.size() || std::exchange(entry.useful, false)) return;
    std::ranges::copy(word, entry.text.begin());
    std::ranges::copy(found, entry.ids.begin());
    entry.length = static_cast<uint8_t>(word.size());
    entry.count = static_cast<uint8_t>(found.size());
  }

 private:
  static constexpr size_t kEntries = 1U << 18U;

  struct alignas(64) Entry {
    std::array<int32_t, 8> ids{};
    std::array<char, 29> text{};
    uint8_t length = 0;
    uint8_t count = 0;
    bool useful = false;
  };

  std::vector<Entry> entries_;
};

}  // namespace headway
