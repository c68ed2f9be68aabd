// Parallel text: two files line by line, or two fields of the records of one.
#pragma once

#include <string>
#include <vector>

#include "data/reader.h"

namespace headway {

struct TextPair {
  std::string source;  // neither has white space at its ends
  std::string target;
  int64_t line = 0;
};

using TakePair = std::function<void(const TextPair&)>;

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
  Dropped empty{};                    // on either side
  Dropped misshapen{};                // with another number of tabs than most lines
  size_t columns = 2;                 // of which the first two are read
  std::vector<std::string> fields{};  // of one file: the two that were read
};

// `files` is the source's and the target's, or one that holds both. The format's fields are the two
// sides; a name may be within a record's "translation". None means "source" and "target", or else
// a table's first two columns of text. In TMX, they are languages.
ParallelText read_pairs(const std::vector<std::string>& files, const TextFormat& format);
// The same with little memory: the result has only the first pair.
ParallelText read_pairs(const std::vector<std::string>& files, TextFormat format,
                        const fs::path& scratch_folder, const TakePair& take);

}  // namespace headway
