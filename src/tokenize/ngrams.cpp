#include "tokenize/ngrams.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "tokenize/imported/characters.h"

namespace headway {
namespace {

// Stored models hold these hashes, so neither they nor the n-grams may change within a version.
constexpr size_t kLongestRun = 5;
constexpr uint64_t kRunSeed = 0x243F6A8885A308D3U;
constexpr uint64_t kWordSeed = 0x13198A2E03707344U;

uint64_t hash_on(uint64_t hash, uint64_t next) {
  hash = (hash ^ next) * 0x9E3779B97F4A7C15U;
  return hash ^ (hash >> 29U);
}

// In lower case, with one space at each end and between words.
std::u32string plain_letters(std::string_view text) {
  std::u32string letters = U" ";
  letters.reserve(text.size() + 2);
  const auto add = [&](char32_t code, bool is_space) {
    if (!is_space || letters.back() != ' ') letters += is_space ? U' ' : code;
  };
  if (std::ranges::all_of(text, [](char byte) { return static_cast<uint8_t>(byte) < 0x80U; })) {
    for (const char byte : text)
      add(byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte, byte <= ' ');
  } else {
    for (const char32_t code : lower_case(code_points(compose(text))))
      add(code == U'\u2019' ? U'\'' : code, code < ' ' || is_white_space(code));
  }
  add(' ', true);
  return letters;
}

// An ideograph is a word of its own.
bool joins_word(char32_t code) {
  if (code < 0x80) return (code >= 'a' && code <= 'z') || (code >= '0' && code <= '9');
  const char category = major_category(code);
  return (category == 'L' || category == 'M' || category == 'N') &&
         utf8proc_charwidth(static_cast<utf8proc_int32_t>(code)) < 2;
}

}  // namespace

HashIndex::HashIndex(size_t expected) : entries_(std::bit_ceil(2 * expected + 2)) {}

int32_t& HashIndex::operator[](uint32_t hash) {
  if (2 * count_ >= entries_.size()) {
    for (const Entry& old : std::exchange(entries_, std::vector<Entry>(2 * entries_.size()))) {
      if (old.hash != 0) entries_[place_of(old.hash)] = old;
    }
  }
  Entry& entry = entries_[place_of(hash)];
  count_ += entry.hash == 0 ? 1 : 0;
  entry.hash = hash;
  return entry.value;
}

std::vector<uint32_t> ngrams_of(std::string_view text) {
  constexpr size_t kMostExpected = 1U << 16U;
  const std::u32string letters = plain_letters(text);
  const size_t expected = std::min(kLongestRun * letters.size(), kMostExpected);
  HashIndex met(expected);
  std::vector<uint32_t> found;
  found.reserve(expected);
  const auto add = [&](NgramKind kind, uint64_t whole) {
    const uint32_t hash =
        static_cast<uint32_t>(kind) << 30U | std::max(static_cast<uint32_t>(whole >> 34U), 1U);
    if (met[hash]++ == 0) found.push_back(hash);
  };
  uint64_t word = kWordSeed;
  uint64_t previous = 0;
  for (size_t at = 0; at + 1 < letters.size(); ++at) {
    uint64_t run = hash_on(kRunSeed, letters[at]);
    for (size_t last = at + 1; last < at + kLongestRun; ++last) {
      run = hash_on(run, letters[last]);
      add(NgramKind::characters, run);
      if (letters[last] == ' ') break;
    }
    if (letters[at] == ' ') continue;
    word = hash_on(word, letters[at]);
    if (joins_word(letters[at]) && joins_word(letters[at + 1])) continue;
    add(NgramKind::word, word);
    if (previous != 0) add(NgramKind::pair, hash_on(hash_on(previous, 1), word));
    previous = std::exchange(word, kWordSeed);
  }
  return found;
}

std::vector<uint32_t> common_ngrams(std::span<const std::string> texts, int64_t most) {
  HashIndex counts(texts.size());
  for (const std::string& text : texts) {
    for (const uint32_t hash : ngrams_of(text)) ++counts[hash];
  }
  std::vector<std::pair<int32_t, uint32_t>> ranked;  // by minus the count, and then by kind
  for (const auto& [hash, count] : counts.entries()) {
    if (hash != 0) ranked.emplace_back(-count, hash);
  }
  std::ranges::sort(ranked);
  std::vector<uint32_t> hashes(std::min(most, std::ssize(ranked)));
  for (size_t i = 0; i < hashes.size(); ++i) hashes[i] = ranked[i].second;
  return hashes;
}

}  // namespace headway
