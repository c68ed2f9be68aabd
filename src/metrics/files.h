// A system's whole output against whole references, which must line up.
#pragma once

#include "metrics/brackets.h"
#include "metrics/translation.h"

namespace headway::metrics {

Tally tally_sentences(const Lines& output, const std::vector<Lines>& references,
                      const std::function<Counts(std::string_view, const References&)>& count);

struct TreeTally {
  Tally all;
  Counts short_total;               // of the sentences up to the rules' `short_length`
  std::vector<int64_t> mistaken{};  // the output's lines whose words are not the reference's
};

TreeTally tally_trees(const Lines& output, const Lines& reference, const BracketRules& rules);

// How many lines end as tokenised text does, in a space and a full stop.
int64_t count_tokenised_lines(const Lines& text);

}  // namespace headway::metrics
