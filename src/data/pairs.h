// Parallel text: two files line by line, or one of tab-separated columns or JSON Lines.
#pragma once

#include <string>
#include <vector>

namespace headway {

struct TextPair {
  std::string source;  // neither has white space at its ends
  std::string target;
  int64_t line = 0;
};

// How many lines were left out for one reason.
struct Dropped {
  int64_t count = 0;
  int64_t first_line = 0;

  void add(int64_t line) {
    if (count++ == 0) first_line = line;
  }
};

struct ParallelText {
  std::string name;
  std::vector<TextPair> pairs{};
  Dropped empty{};      // on either side
  Dropped misshapen{};  // with another number of tabs than most lines
  size_t columns = 2;   // of which the first two are read
};

// `files` is the source's and the target's, or one that holds both. `fields` names the two sides in
// JSON Lines, at the top of a record or within its "translation"; none means "source" and "target".
ParallelText read_pairs(const std::vector<std::string>& files,
                        const std::vector<std::string>& fields);

}  // namespace headway
