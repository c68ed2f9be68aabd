#include "metrics/brackets.h"

#include <algorithm>
#include <charconv>
#include <iterator>
#include <sstream>

#include "base/fail.h"

namespace headway::metrics {
namespace {

enum BracketCount : uint8_t {
  kValid,
  kErrors,
  kSkipped,
  kComplete,
  kFound,
  kWanted,
  kRight,
  kCrossing,
  kWords,
  kRightTags,
  kBracketCounts
};

bool are_equal(const std::string& a, const std::string& b, const BracketRules::Pairs& pairs) {
  return a == b || pairs.contains({a, b});
}

bool cross(const Phrase& a, const Phrase& b) {
  return a.begin < b.begin ? b.begin < a.end && a.end < b.end
                           : b.begin < a.begin && a.begin < b.end && b.end < a.end;
}

int64_t count_right(std::vector<Phrase> found, const std::vector<Phrase>& wanted,
                    const BracketRules& rules) {
  int64_t right = 0;
  for (const Phrase& phrase : wanted) {
    const auto match = std::ranges::find_if(found, [&](const Phrase& other) {
      return other.begin == phrase.begin && other.end == phrase.end &&
             (!rules.labelled || are_equal(other.label, phrase.label, rules.equal_labels));
    });
    if (match == found.end()) continue;
    found.erase(match);
    ++right;
  }
  return right;
}

// False if `words` are no rule.
bool add_rule(const std::vector<std::string>& words, BracketRules& rules) {
  const std::string& name = words[0];
  if (words.size() == 3 && (name == "EQ_LABEL" || name == "EQ_WORD")) {
    (name == "EQ_LABEL" ? rules.equal_labels : rules.equal_words)
        .insert({{words[1], words[2]}, {words[2], words[1]}});
    return true;
  }
  if (words.size() != 2) return false;
  const std::string& value = words[1];
  if (name == "DELETE_LABEL" || name == "DELETE_LABEL_FOR_LENGTH") {
    (name == "DELETE_LABEL" ? rules.deleted : rules.uncounted).insert(value);
    return true;
  }
  int64_t number = 0;
  const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), number);
  if (error != std::errc() || end != value.data() + value.size() || number < 0) return false;
  if (name == "LABELED") rules.labelled = number != 0;
  if (name == "CUTOFF_LEN") rules.short_length = number;
  return name == "LABELED" || name == "CUTOFF_LEN" || name == "DEBUG" || name == "MAX_ERROR";
}

bool is_blank_tree(const Tree& tree) { return tree.leaves.empty() && tree.phrases.empty(); }

}  // namespace

BracketRules usual_bracket_rules() {
  return {.deleted = {"TOP", "ROOT", "", "-NONE-", ",", ":", "``", "''", "."},
          .uncounted = {"-NONE-"},
          .equal_labels = {{"ADVP", "PRT"}, {"PRT", "ADVP"}}};
}

BracketRules parse_bracket_rules(const Lines& text) {
  BracketRules rules;
  for (size_t i = 0; i < text.lines.size(); ++i) {
    std::istringstream line(text.lines[i]);
    const std::vector<std::string> words(std::istream_iterator<std::string>{line}, {});
    if (words.empty() || words[0].starts_with('#') || add_rule(words, rules)) continue;
    refuse(
        "{}:{}: this is not a rule; they are LABELED N, CUTOFF_LEN N, DELETE_LABEL A, "
        "DELETE_LABEL_FOR_LENGTH A, EQ_LABEL A B and EQ_WORD A B",
        text.file, i + 1);
  }
  return rules;
}

int64_t sentence_length(const Tree& tree, const BracketRules& rules) {
  return std::ranges::count_if(
      tree.leaves, [&](const Leaf& leaf) { return !rules.uncounted.contains(leaf.tag); });
}

Counts bracket_counts(const Tree& output, const Tree& reference, const BracketRules& rules) {
  const std::vector<Leaf> words = without_labels(reference, rules.uncounted).leaves;
  Tree tagged = output;
  for (size_t i = 0; rules.takes_tags && output.leaves.size() == words.size() && i < words.size();
       ++i)
    tagged.leaves[i].tag = words[i].tag;
  const Tree found = without_labels(tagged, rules.deleted);
  const Tree wanted = without_labels(reference, rules.deleted);
  const bool same_words = std::ranges::equal(
      found.leaves, wanted.leaves,
      [&](const Leaf& a, const Leaf& b) { return are_equal(a.word, b.word, rules.equal_words); });
  Counts counts(kBracketCounts);
  counts[found.leaves.empty() ? kSkipped : same_words ? kValid : kErrors] = 1;
  if (counts[kValid] == 0) return counts;

  counts[kFound] = std::ssize(found.phrases);
  counts[kWanted] = std::ssize(wanted.phrases);
  counts[kRight] = count_right(found.phrases, wanted.phrases, rules);
  counts[kComplete] = counts[kRight] == std::max(counts[kFound], counts[kWanted]) ? 1 : 0;
  counts[kCrossing] = std::ranges::count_if(found.phrases, [&](const Phrase& phrase) {
    return std::ranges::any_of(wanted.phrases,
                               [&](const Phrase& other) { return cross(phrase, other); });
  });
  counts[kWords] = std::ssize(wanted.leaves);
  for (size_t i = 0; i < wanted.leaves.size(); ++i) {
    if (are_equal(found.leaves[i].tag, wanted.leaves[i].tag, rules.equal_labels))
      ++counts[kRightTags];
  }
  return counts;
}

Brackets brackets_of(const Counts& counts) {
  const auto ratio = [](int64_t part, int64_t whole) {
    return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
  };
  return {.valid = counts[kValid],
          .errors = counts[kErrors],
          .skipped = counts[kSkipped],
          .f1 = 100 * ratio(2 * counts[kRight], counts[kFound] + counts[kWanted]),
          .precision = 100 * ratio(counts[kRight], counts[kFound]),
          .recall = 100 * ratio(counts[kRight], counts[kWanted]),
          .complete_match = 100 * ratio(counts[kComplete], counts[kValid]),
          .crossing = ratio(counts[kCrossing], counts[kValid]),
          .tagging_accuracy = 100 * ratio(counts[kRightTags], counts[kWords])};
}

TreeTally tally_trees(const Lines& output, const Lines& reference, const BracketRules& rules) {
  std::vector<Tree> wanted = parse_trees(reference);
  std::erase_if(wanted, is_blank_tree);
  if (wanted.empty()) refuse("{} holds no trees", reference.file);
  // A blank line stands for a sentence that was not parsed, if it takes that for the files to
  // agree.
  std::vector<Tree> found = parse_trees(output);
  while (found.size() > wanted.size() && is_blank_tree(found.back())) found.pop_back();
  if (found.size() != wanted.size()) std::erase_if(found, is_blank_tree);
  if (found.size() != wanted.size()) {
    refuse("{} has {} trees and {} has {}; each tree must have its reference", output.file,
           found.size(), reference.file, wanted.size());
  }

  TreeTally tally;
  for (size_t i = 0; i < found.size(); ++i) {
    const Counts& counts = tally.all.emplace_back(bracket_counts(found[i], wanted[i], rules));
    if (brackets_of(counts).errors > 0) tally.mistaken.push_back(found[i].line);
    tally.short_total.resize(counts.size());
    if (sentence_length(wanted[i], rules) <= rules.short_length)
      tally.short_total = total_of({tally.short_total, counts});
  }
  return tally;
}

}  // namespace headway::metrics
