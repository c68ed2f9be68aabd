// Labelled bracket precision and recall, by the rules of Sekine and Collins's EVALB.
#pragma once

#include <set>
#include <string>

#include "metrics/tally.h"
#include "metrics/trees.h"

namespace headway::metrics {

struct BracketRules {
  using Pairs = std::set<std::pair<std::string, std::string>>;  // each in both orders

  bool labelled = true;
  bool takes_tags = false;    // the output gets the reference's, so that both lose the same words
  int64_t short_length = 40;  // the sentences up to it are also reported apart
  std::set<std::string> deleted{};    // such a tag takes its word with it
  std::set<std::string> uncounted{};  // tags that add nothing to a sentence's length
  Pairs equal_labels{};
  Pairs equal_words{};
};

// Collins's, with ROOT and an unlabelled root ignored as TOP is.
BracketRules usual_bracket_rules();
// From one of EVALB's parameter files.
BracketRules parse_bracket_rules(const Lines& text);

int64_t sentence_length(const Tree& tree, const BracketRules& rules);
Counts bracket_counts(const Tree& output, const Tree& reference, const BracketRules& rules);

// Only the valid sentences are in the figures, which are out of 100 but for `crossing`.
struct Brackets {
  int64_t valid = 0;
  int64_t errors = 0;   // whose words are not the reference's
  int64_t skipped = 0;  // that are empty
  double f1 = 0;
  double precision = 0;
  double recall = 0;
  double complete_match = 0;
  double crossing = 0;  // brackets in a sentence that cross one of the reference's
  double tagging_accuracy = 0;
};

Brackets brackets_of(const Counts& counts);

struct TreeTally {
  Tally all;
  Counts short_total;               // of the sentences up to the rules' `short_length`
  std::vector<int64_t> mistaken{};  // the output's lines whose words are not the reference's
};

TreeTally tally_trees(const Lines& output, const Lines& reference, const BracketRules& rules);

}  // namespace headway::metrics
