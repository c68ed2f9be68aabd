#include "data/holdout.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/hash.h"
#include "base/unicode.h"

namespace headway {
namespace {

constexpr size_t kSampleEntries = 1U << 16U;
constexpr size_t kFewestDifferentLines = 100;
// Of a text's bytes. Source code has up to about half in lines that recur, and is no list.
constexpr double kRepeatedShareOfAList = 0.6;

using TakePiece = std::function<void(const Piece&)>;

// Gives the text's fingerprint.
std::string read_and_hash(const Text& text, const TakePiece& take) {
  Hasher fingerprint;
  read_text(text, [&](const Piece& piece) {
    fingerprint.add(piece.text);
    if (piece.ends_record) fingerprint.add("\xFF");  // which no valid text holds
    take(piece);
  });
  return fingerprint.hex();
}

// The hash of a record, from that of its pieces so far and that of the next.
uint64_t chained(uint64_t so_far, uint64_t next) { return so_far * 0x9E3779B97F4A7C15ULL + next; }

// An estimate of the bytes, in the whole text, of the entries that suit.
template <typename Suits>
double bytes_where(const ContentSample& sample, const Suits& suits) {
  double bytes = 0;
  double copies = 0;
  for (const auto& [hash, entry] : sample.entries) {
    bytes += suits(entry) ? static_cast<double>(entry.bytes) : 0;
    copies += static_cast<double>(entry.copies);
  }
  return bytes * static_cast<double>(sample.count) / std::max(copies, 1.0);
}

double repeated_bytes(const ContentSample& sample) {
  return bytes_where(sample, [](const ContentSample::Entry& entry) { return entry.copies > 1; });
}

struct Chosen {
  std::set<uint64_t> hashes{};
  size_t longest = 0;
};

// About `share` of the text. Nothing if most of it is in records that would overshoot that by far.
Chosen choose_whole(const ContentSample& sample, double text_bytes, double share) {
  const double wanted = share * text_bytes;
  const double most =
      std::max(std::min(text_bytes / 4, std::max(wanted, 65536.0)), std::min(text_bytes / 20, 2e6));
  // Several short ones are a fairer sample than one long one.
  double limit = wanted / 4;
  const auto fits = [&](const ContentSample::Entry& entry) {
    return static_cast<double>(entry.bytes) <= limit;
  };
  for (; bytes_where(sample, fits) < text_bytes / 2; limit = std::min(2 * limit, most)) {
    if (limit >= most) return {};
  }
  Chosen chosen;
  double held = 0;
  for (const auto& [hash, entry] : sample.entries) {
    if (held >= wanted) break;
    if (!fits(entry)) continue;
    chosen.hashes.insert(hash);
    chosen.longest = std::max<size_t>(chosen.longest, entry.bytes / entry.copies);
    held += static_cast<double>(entry.bytes);
  }
  return chosen;
}

// A record waits until it has ended, or is longer than any that is held out.
std::string split_by_content(const ScannedText& text, const Holdout& holdout,
                             const TakeSplit& take) {
  const Chosen chosen = choose_whole(holdout.whole_lines ? text.lines : text.records,
                                     static_cast<double>(text.bytes), holdout.share);
  std::string waiting;
  std::vector<size_t> lengths;
  size_t bytes = 0;
  uint64_t hash = 0;
  const auto pass_on = [&](bool ends_record, bool is_held) {
    std::string_view rest = waiting;
    for (const size_t& length : lengths) {
      take({rest.substr(0, length), ends_record && &length == &lengths.back()}, is_held);
      rest.remove_prefix(length);
    }
    waiting.clear();
    lengths.clear();
  };
  std::string fingerprint = read_and_hash(text.text, [&](const Piece& piece) {
    const uint64_t own = hash64(piece.text);
    if (holdout.whole_lines) return take(piece, !piece.text.empty() && chosen.hashes.contains(own));
    hash = chained(hash, own);
    bytes += piece.text.size();
    waiting += piece.text;
    lengths.push_back(piece.text.size());
    if (piece.ends_record) {
      pass_on(true, chosen.hashes.contains(hash));
      hash = bytes = 0;
    } else if (bytes > chosen.longest) {
      pass_on(false, false);
    }
  });
  pass_on(false, false);
  return fingerprint;
}

// The held passages are spread evenly over the text, but for the records that have a copy.
std::string split_by_position(const ScannedText& text, const Holdout& holdout,
                              const TakeSplit& take) {
  const size_t longest =
      holdout.share == 0 || holdout.whole_records ? kLongestPiece : 2 * holdout.passage_bytes;
  const bool spares_copies =
      holdout.by_content && repeated_bytes(text.records) < 0.75 * static_cast<double>(text.bytes);
  int64_t record = 0;
  int64_t seen = 0;
  int64_t held = 0;
  int64_t passage = 0;
  bool holding = false;
  return read_and_hash(text.text, [&](const Piece& whole) {
    const bool is_spared = spares_copies && text.records.repeated.contains(record);
    record += whole.ends_record ? 1 : 0;
    if (is_spared || whole.text.empty()) return take(whole, holding && !is_spared);
    for (std::string_view rest = whole.text; !rest.empty();) {
      const auto length = static_cast<int64_t>(first_piece_length(rest, longest));
      const Piece piece{rest.substr(0, length), whole.ends_record && length == std::ssize(rest)};
      rest.remove_prefix(length);
      take(piece, holding);
      seen += length;
      passage += length;
      held += holding ? length : 0;
      if (piece.ends_record || (!holdout.whole_records && passage >= holdout.passage_bytes)) {
        holding = static_cast<double>(held) < holdout.share * static_cast<double>(seen);
        passage = 0;
      }
    }
  });
}

}  // namespace

void ContentSample::add(uint64_t hash, int64_t bytes) {
  const int64_t number = count++;
  if (entries.size() == kSampleEntries && hash > entries.rbegin()->first) return;
  Entry& entry = entries.try_emplace(hash, Entry{.first = number}).first->second;
  entry.bytes += bytes;
  if (++entry.copies > 1 && repeated.size() < kSampleEntries / 16)
    repeated.insert({entry.first, number});
  if (entries.size() > kSampleEntries) entries.erase(std::prev(entries.end()));
}

ScannedText scan_text(Text text) {
  ScannedText scanned{std::move(text)};
  int64_t record_start = 0;
  uint64_t record_hash = 0;
  scanned.fingerprint = read_and_hash(scanned.text, [&](const Piece& piece) {
    if (scanned.example.empty()) scanned.example = trim(piece.text);
    scanned.bytes += std::ssize(piece.text);
    const uint64_t hash = hash64(piece.text);
    if (!piece.text.empty()) scanned.lines.add(hash, std::ssize(piece.text));
    record_hash = chained(record_hash, hash);
    if (!piece.ends_record) return;
    scanned.records.add(std::exchange(record_hash, 0), scanned.bytes - record_start);
    record_start = scanned.bytes;
  });
  return scanned;
}

Holdout plan_holdout(const ScannedText& text) {
  // A tenth of a small text, then a fiftieth, and never more than a megabyte.
  const auto bytes = static_cast<double>(text.bytes);
  Holdout holdout{.share = std::min({bytes / 10, std::max(bytes / 50, 5e4), 1e6}) / bytes,
                  .passage_bytes = std::clamp<int64_t>(text.bytes / 100, 8, 4096),
                  .by_content = true};
  holdout.whole_records = !choose_whole(text.records, bytes, holdout.share).hashes.empty();
  holdout.whole_lines = !holdout.whole_records &&
                        text.lines.entries.size() >= kFewestDifferentLines &&
                        repeated_bytes(text.lines) > kRepeatedShareOfAList * bytes &&
                        !choose_whole(text.lines, bytes, holdout.share).hashes.empty();
  return holdout;
}

void read_split(const ScannedText& text, const Holdout& holdout, const TakeSplit& take) {
  const bool is_whole = holdout.by_content && (holdout.whole_records || holdout.whole_lines);
  if ((is_whole ? split_by_content : split_by_position)(text, holdout, take) != text.fingerprint)
    refuse("the text changed while it was being read; run the command again");
}

}  // namespace headway
