// Setting text aside for validation. The choice depends on the text alone, never on a seed, so that
// runs with different seeds are scored on the same passages.
#pragma once

#include <functional>
#include <string>

#include "data/reader.h"

namespace headway {

// A sample of a text's records or lines that has all the copies of each: those with the lowest
// hashes of their contents.
struct ContentSample {
  struct Entry {
    int64_t bytes = 0;  // of all its copies
    int64_t copies = 0;
    int64_t first = 0;  // the number of the first
  };

  void add(uint64_t hash, int64_t bytes);

  std::map<uint64_t, Entry> entries{};
  std::set<int64_t> repeated{};  // the numbers of the first few thousand that have a copy
  int64_t count = 0;
};

// What one pass over a text finds.
struct ScannedText {
  Text text;
  std::string fingerprint{};  // of the cleaned text, so the same for every encoding of it
  int64_t bytes = 0;
  ContentSample records{};
  ContentSample lines{};  // a long line counts as its pieces
  std::string example{};  // the first piece that is not blank, to show how the text was understood
};

// Reads the text through, and so reports any fault in it.
ScannedText scan_text(Text text);

struct Holdout {
  double share = 0;  // of the bytes; 0 holds out nothing
  int64_t passage_bytes = 0;
  bool whole_records = false;
  bool whole_lines = false;
  // Whether equal records stay on one side. Only a stored run may be split by position alone.
  bool by_content = false;

  bool operator==(const Holdout&) const = default;
};

// Whole records if there are enough, or else lines if most have copies, or else passages.
Holdout plan_holdout(const ScannedText& text);

using TakeSplit = std::function<void(const Piece&, bool is_held)>;

// Throws if the text is no longer what was scanned.
void read_split(const ScannedText& text, const Holdout& holdout, const TakeSplit& take);

}  // namespace headway
