#include "data/holdout.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/hash.h"
#include "base/unicode.h"

namespace headway {
namespace {

void add_to_fingerprint(Hasher& fingerprint, const Piece& piece) {
  fingerprint.add(piece.text);
  if (piece.ends_record) fingerprint.add("\xFF");  // which no valid text holds
}

}  // namespace

ScannedText scan_text(Text text) {
  ScannedText scanned{std::move(text)};
  Hasher fingerprint;
  int64_t record_start = 0;
  read_text(scanned.text, [&](const Piece& piece) {
    add_to_fingerprint(fingerprint, piece);
    if (scanned.example.empty()) scanned.example = trim(piece.text);
    scanned.bytes += std::ssize(piece.text);
    if (piece.ends_record) {
      ++scanned.records;
      scanned.longest_record = std::max(scanned.longest_record, scanned.bytes - record_start);
      record_start = scanned.bytes;
    }
  });
  // Plain text among the records counts as one long record.
  scanned.longest_record = std::max(scanned.longest_record, scanned.bytes - record_start);
  scanned.fingerprint = fingerprint.hex();
  return scanned;
}

Holdout plan_holdout(const ScannedText& text) {
  // A tenth of a small text, then a fiftieth, and never more than a megabyte.
  const auto bytes = static_cast<double>(text.bytes);
  const double held = std::min({bytes / 10, std::max(bytes / 50, 5e4), 1e6});
  // A record is held whole only if that cannot overshoot by much.
  const int64_t longest = std::min(text.bytes / 4, std::max<int64_t>(std::llround(held), 65'536));
  return {.share = held / bytes,
          .passage_bytes = std::clamp<int64_t>(text.bytes / 100, 8, 4096),
          .whole_records = text.longest_record <= longest};
}

void read_split(const ScannedText& text, const Holdout& holdout,
                const std::function<void(const Piece&, bool)>& take) {
  const size_t longest =
      holdout.share == 0 || holdout.whole_records ? kLongestPiece : 2 * holdout.passage_bytes;
  Hasher fingerprint;
  int64_t seen = 0;
  int64_t held = 0;
  int64_t passage = 0;
  bool holding = false;
  read_text(text.text, [&](const Piece& whole) {
    add_to_fingerprint(fingerprint, whole);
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
  if (fingerprint.hex() != text.fingerprint)
    refuse("the text changed while it was being read; run the command again");
}

}  // namespace headway
