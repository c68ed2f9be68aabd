// Training batches. The order is a function of the seed and of a sequence's number alone, so a
// resumed run needs nothing but that number.
#pragma once

#include <algorithm>
#include <vector>

#include "data/token_file.h"

namespace headway {

// A count of tokens already read, capped where float32 is still exact.
inline int32_t past_input(int64_t tokens) {
  return static_cast<int32_t>(std::min<int64_t>(tokens, 1 << 24));
}

// Tokens and targets are [rows, context]. A target of -1 is not scored.
struct Batch {
  Batch(int64_t rows, int64_t context, int64_t source_steps = 0)
      : tokens(rows * context),
        targets(rows * context),
        past(rows),
        source(rows * source_steps),
        source_lengths(rows) {}

  std::vector<TokenId> tokens;
  std::vector<TokenId> targets;
  std::vector<int32_t> past;    // for each row, how many tokens just before it that row has read
  std::vector<TokenId> source;  // [rows, source_steps], for an encoder
  std::vector<int32_t> source_lengths;
  std::vector<float> truths;  // [rows, any], for a task whose loss reads them
  // [rows, context], if the rows are packed (data/packed_rows.h).
  std::vector<float> positions;
  std::vector<float> roots;
  std::vector<float> last_descendants;
};

// Where sequence number `sequence` starts in a text of `tokens`, which is read as a ring. Each
// epoch cuts the ring into windows at a new offset, and visits them all in a new order.
int64_t sequence_start(int64_t tokens, int64_t context, uint64_t seed, int64_t sequence);

// Each row of the batch is a lane. It reads a passage, a window in each step, then jumps to
// another.
struct DataOrder {
  int64_t context = 0;
  int64_t lanes = 0;
  int64_t passage = 1;  // in windows; 0 gives each lane its whole share of the text
  uint64_t seed = 0;
};

// Fills `batch` with the sequences from number `first` on.
void fill_batch(const TokenFile& text, const DataOrder& order, int64_t first, Batch& batch);

}  // namespace headway
