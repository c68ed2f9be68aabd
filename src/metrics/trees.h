// Phrase-structure trees in the Penn Treebank's brackets: (S (NP (NNS dogs)) (VP (VBP bark))).
#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/lines.h"

namespace headway {

struct Leaf {
  std::string tag;
  std::string word;
};

struct Phrase {
  std::string label;
  size_t begin = 0;  // its leaves
  size_t end = 0;
};

struct Tree {
  int64_t line = 0;  // where it starts
  std::vector<Leaf> leaves{};
  std::vector<Phrase> phrases{};  // each before those within it
};

// Trees may share a line, and one may go on over indented lines. A blank line between trees gives
// a tree without leaves.
std::vector<Tree> parse_trees(const Lines& text);

// Without the words and phrases that have those tags and labels, the phrases that this leaves
// empty, and functions such as -SBJ.
Tree without_labels(const Tree& tree, const std::set<std::string>& deleted);

// On one line.
std::string to_string(const Tree& tree);

}  // namespace headway
