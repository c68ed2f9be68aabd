// Encodes a few sources at a time, and gives each to whichever rows of a decoder are to work on it.
#pragma once

#include "arch/lower.h"
#include "backend/workspace.h"
#include "tokenize/tokenizer.h"

namespace headway {

class SourceEncoder {
 public:
  // `wide` is Engine::hoisted for `sizes`: its states are those to fill.
  SourceEncoder(const Architecture& architecture, const Sizes& sizes, const Graph& wide,
                Workspace& weights);

  // Gives source `number` to `copies` rows of `step` from `row` on. The sources are taken in order.
  void give(std::span<const std::vector<TokenId>> sources, int64_t number, int64_t row,
            int64_t copies, Program& step);

 private:
  struct State {
    std::string name;       // in `program_`
    std::string wide_name;  // in the decoder's step
    int64_t row_size = 0;
    bool by_row = false;  // or else it is the same for every source
  };

  void encode(std::span<const std::vector<TokenId>> sources);

  int64_t steps_;
  int64_t at_once_;
  Program program_;
  std::vector<State> states_;
  std::vector<TokenId> tokens_;   // [rows, steps], as the decoder has them
  std::vector<int32_t> lengths_;  // [rows]
};

}  // namespace headway
