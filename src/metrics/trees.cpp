#include "metrics/trees.h"

#include "base/fail.h"
#include "base/unicode.h"

namespace headway {
namespace {

constexpr std::string_view kTreeSpaces = " \t\r\f\v";
constexpr std::string_view kAtomEnds = "() \t\r\f\v";

class TreeParser {
 public:
  explicit TreeParser(const std::string& file) : file_(file) {}

  void add_line(std::string_view text) {
    ++line_;
    if (text.starts_with('(')) check_closed();
    if (open_.empty()) trees_.push_back({line_});
    for (size_t at = text.find_first_not_of(kTreeSpaces); at != std::string_view::npos;) {
      const std::string_view token =
          text.substr(at, std::max(text.find_first_of(kAtomEnds, at), at + 1) - at);
      if (token == "(") {
        open();
      } else if (token == ")") {
        close();
      } else {
        add_atom(token);
      }
      at = text.find_first_not_of(kTreeSpaces, at + token.size());
    }
  }

  std::vector<Tree> finish() {
    check_closed();
    return std::move(trees_);
  }

 private:
  // What the innermost bracket has held so far.
  enum class Seen : uint8_t { nothing, label, word, bracket };

  void check_closed() const {
    if (!open_.empty()) {
      refuse("{}:{}: this tree lacks {} ')'; if it goes on over further lines, indent them", file_,
             trees_.back().line, open_.size());
    }
  }

  void open() {
    const Tree& last = trees_.back();
    // A line that starts with bare tagged words is one sentence without a root, as in EVALB.
    if (open_.empty() && !last.phrases.empty() && last.phrases[0].begin == 0)
      trees_.push_back({line_});
    Tree& tree = trees_.back();
    if (seen_ == Seen::word) refuse_untagged(tree.leaves.back().word);
    // Matching two trees takes the square of this.
    constexpr size_t kMostPhrases = 20'000;
    if (tree.phrases.size() > kMostPhrases)
      refuse("{}:{}: this tree has more than {} phrases", file_, tree.line, kMostPhrases);
    open_.push_back(tree.phrases.size());
    tree.phrases.push_back({"", tree.leaves.size()});
    seen_ = Seen::nothing;
  }

  void close() {
    Tree& tree = trees_.back();
    if (open_.empty()) refuse("{}:{}: a ')' here closes nothing", file_, line_);
    tree.phrases[open_.back()].end = tree.leaves.size();
    if (seen_ == Seen::word) tree.phrases.pop_back();
    open_.pop_back();
    seen_ = Seen::bracket;
  }

  void add_atom(std::string_view atom) {
    Tree& tree = trees_.back();
    if (seen_ == Seen::nothing) {
      tree.phrases.back().label = atom;
      seen_ = Seen::label;
    } else if (seen_ == Seen::label) {
      tree.leaves.push_back({tree.phrases.back().label, std::string(atom)});
      seen_ = Seen::word;
    } else {
      refuse_untagged(atom);
    }
  }

  [[noreturn]] void refuse_untagged(std::string_view word) const {
    refuse(
        "{}:{}: '{}' has no tag of its own; a tree looks like (S (NP (NNS dogs)) (VP (VBP bark)))",
        file_, line_, word.substr(0, character_boundary(word, 40)));
  }

  const std::string& file_;
  int64_t line_ = 0;
  std::vector<Tree> trees_;
  std::vector<size_t> open_;  // among the last tree's phrases
  Seen seen_ = Seen::bracket;
};

}  // namespace

std::vector<Tree> parse_trees(const Lines& text) {
  TreeParser parser(text.file);
  for (const std::string& line : text.lines) parser.add_line(line);
  return parser.finish();
}

std::string to_string(const Tree& tree) {
  std::string text;
  std::vector<size_t> ends;
  auto phrase = tree.phrases.begin();
  for (size_t i = 0; i < tree.leaves.size(); ++i) {
    for (; phrase != tree.phrases.end() && phrase->begin == i; ++phrase) {
      if (phrase->end == i) continue;
      text += fmt::format(" ({}", phrase->label);
      ends.push_back(phrase->end);
    }
    text += fmt::format(" ({} {})", tree.leaves[i].tag, tree.leaves[i].word);
    for (; !ends.empty() && ends.back() == i + 1; ends.pop_back()) text += ')';
  }
  return text.empty() ? text : text.substr(1);
}

Tree without_labels(const Tree& tree, const std::set<std::string>& deleted) {
  Tree kept{tree.line};
  std::vector<size_t> kept_before = {0};
  for (const Leaf& leaf : tree.leaves) {
    if (!deleted.contains(leaf.tag)) kept.leaves.push_back(leaf);
    kept_before.push_back(kept.leaves.size());
  }
  for (const auto& [label, begin, end] : tree.phrases) {
    Phrase phrase{label.substr(0, label.find_first_of("-=", 1)), kept_before[begin],
                  kept_before[end]};
    if (phrase.begin < phrase.end && !deleted.contains(phrase.label))
      kept.phrases.push_back(std::move(phrase));
  }
  return kept;
}

}  // namespace headway
