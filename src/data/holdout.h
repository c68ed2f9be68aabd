// Setting text aside for validation. The choice depends on the text alone, never on a seed, so that
// runs with different seeds are scored on the same passages.
#pragma once

#include <functional>
#include <string>

#include "data/reader.h"

namespace headway {

// What one pass over a text finds.
struct ScannedText {
  Text text;
  std::string fingerprint{};  // of the cleaned text, so the same for every encoding of it
  int64_t bytes = 0;
  int64_t records = 0;
  int64_t longest_record = 0;
  std::string example{};  // the first piece that is not blank, to show how the text was understood
};

// Reads the text through, and so reports any fault in it.
ScannedText scan_text(Text text);

struct Holdout {
  double share = 0;  // of the bytes; 0 holds out nothing
  int64_t passage_bytes = 0;
  bool whole_records = false;

  bool operator==(const Holdout&) const = default;
};

Holdout plan_holdout(const ScannedText& text);

// Calls take(piece, whether it is held out). The held passages are spread evenly over the text.
// Throws if the text is no longer what was scanned.
void read_split(const ScannedText& text, const Holdout& holdout,
                const std::function<void(const Piece&, bool)>& take);

}  // namespace headway
