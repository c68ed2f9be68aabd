#include "metrics/files.h"

#include <algorithm>

#include "base/fail.h"

namespace headway::metrics {
namespace {

bool is_blank_tree(const Tree& tree) { return tree.leaves.empty() && tree.phrases.empty(); }

}  // namespace

Tally tally_sentences(const Lines& output, const std::vector<Lines>& references,
                      const std::function<Counts(std::string_view, const References&)>& count) {
  for (const Lines& reference : references) {
    if (reference.lines.size() != output.lines.size()) {
      refuse("{} has {} lines and {} has {}; each line must have its reference", output.file,
             output.lines.size(), reference.file, reference.lines.size());
    }
  }
  Tally tally;
  References own(references.size());
  for (size_t i = 0; i < output.lines.size(); ++i) {
    for (size_t which = 0; which < own.size(); ++which) own[which] = references[which].lines[i];
    tally.push_back(count(output.lines[i], own));
  }
  return tally;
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

int64_t count_tokenised_lines(const Lines& text) {
  return std::ranges::count_if(text.lines,
                               [](const std::string& line) { return line.ends_with(" ."); });
}

}  // namespace headway::metrics
