// A line as the sentences that a translator is given, and what stands between them unchanged.
#pragma once

#include "tasks/pairs/glossary.h"
#include "tasks/pairs/habits.h"

namespace headway {

struct Sentence {
  std::string before;  // indentation, a bullet, tags, or whatever has no words
  std::string text{};
  std::vector<KeptSpan> spans{};  // of that; no more than kMostKeptSpans
};

struct LineParts {
  std::vector<Sentence> sentences{};
  std::string after{};
};

// `glossary` may be null.
LineParts split_line(std::string_view line, const Habits& habits, const Glossary* glossary);

}  // namespace headway
