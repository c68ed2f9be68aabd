#include "tasks/pairs/tree_sequences.h"

#include <algorithm>
#include <limits>

#include "base/fail.h"
#include "base/unicode.h"
#include "base/words.h"
#include "data/reader.h"

namespace headway {
namespace {

constexpr char kOpens = '(';
constexpr char kCloses = ')';

// Empty for a token of the text.
std::string_view symbol_of(const Model& model, TokenId token) {
  if (token < model.tokenizer.size()) return {};
  return model.symbols[token - model.tokenizer.size()];
}

// Where the walk stands after some tokens.
struct Walk {
  std::vector<std::string_view> open{};
  size_t phrases = 0;
  size_t tagged = 0;
  size_t shown = 0;  // tokens of the next word
  bool just_opened = false;
};

Walk walk_along(const Model& model, std::span<const TokenId> tokens) {
  Walk walk;
  for (const TokenId token : tokens) {
    const std::string_view symbol = symbol_of(model, token);
    walk.just_opened = symbol.starts_with(kOpens);
    if (symbol.empty()) {
      ++walk.shown;
    } else if (walk.just_opened) {
      walk.open.push_back(symbol.substr(1));
      ++walk.phrases;
    } else if (symbol.starts_with(kCloses)) {
      walk.open.pop_back();
    } else {
      ++walk.tagged;
      walk.shown = 0;
    }
  }
  return walk;
}

size_t most_phrases(size_t words) { return 2 * words + 8; }

bool may_follow(const Walk& walk, std::string_view symbol, size_t words) {
  const bool more = walk.tagged < words;
  if (symbol.starts_with(kOpens)) return more && walk.phrases < most_phrases(words);
  if (!symbol.starts_with(kCloses)) return more && !walk.open.empty();
  return !walk.just_opened && walk.open.size() > (more ? 1 : 0) &&
         walk.open.back() == symbol.substr(1);
}

}  // namespace

std::vector<Tree> read_training_trees(const Lines& text) {
  std::vector<Tree> trees;
  for (const Tree& whole : parse_trees(text)) {
    Tree tree = without_labels(whole, {"-NONE-", ""});
    if (tree.leaves.empty()) continue;
    const bool unlabelled = !whole.phrases.empty() && whole.phrases[0].label.empty();
    if (unlabelled || tree.phrases.empty() ||
        tree.phrases[0].end - tree.phrases[0].begin < tree.leaves.size())
      tree.phrases.insert(tree.phrases.begin(), {"ROOT", 0, tree.leaves.size()});
    trees.push_back(std::move(tree));
  }
  if (trees.empty()) refuse("{} holds no trees", text.file);
  return trees;
}

void add_symbols(const std::vector<Tree>& trees, std::vector<std::string>& symbols) {
  std::set<std::string> found;
  for (const Tree& tree : trees) {
    for (const Leaf& leaf : tree.leaves) found.insert(leaf.tag);
    for (const Phrase& phrase : tree.phrases)
      found.insert({kOpens + phrase.label, kCloses + phrase.label});
  }
  for (const std::string& known : symbols) found.erase(known);
  symbols.insert(symbols.end(), found.begin(), found.end());
}

Words treebank_words(std::string_view sentence) {
  Words words;
  for (size_t at = 0, end = 0; at < sentence.size(); at = end + 1) {
    end = std::min(sentence.find_first_of(" \t\r\f\v", at), sentence.size());
    const std::string word(sentence.substr(at, end - at));
    if (!word.empty()) words.push_back(replace_all(replace_all(word, "(", "-LRB-"), ")", "-RRB-"));
  }
  return words;
}

std::string sentence_of(const Tree& tree) {
  Words words(tree.leaves.size());
  std::ranges::transform(tree.leaves, words.begin(), &Leaf::word);
  return join(words, " ");
}

std::vector<TokenId> tokens_of_word(const Model& model, const std::string& word) {
  constexpr size_t kMostTokensInAWord = 24;
  std::vector<TokenId> tokens =
      model.tokenizer.encode(std::string(" ").append(model.composes ? compose(word) : word));
  tokens.resize(std::min(tokens.size(), kMostTokensInAWord));
  return tokens;
}

TokenPair encode_tree(const Model& model, const Tree& tree) {
  TokenPair pair;
  const auto add_symbol = [&](const std::string& symbol) {
    const auto found = std::ranges::find(model.symbols, symbol);
    if (found == model.symbols.end())
      refuse("the tree at line {} has '{}', which the model lacks", tree.line, symbol);
    pair.target.push_back(
        static_cast<TokenId>(model.tokenizer.size() + (found - model.symbols.begin())));
  };
  std::vector<const Phrase*> open;
  auto next = tree.phrases.begin();
  for (size_t i = 0; i <= tree.leaves.size(); ++i) {
    if (i < tree.leaves.size()) {
      const std::vector<TokenId> word = tokens_of_word(model, tree.leaves[i].word);
      for (auto* side : {&pair.source, &pair.target})
        side->insert(side->end(), word.begin(), word.end());
    }
    for (; !open.empty() && open.back()->end == i; open.pop_back())
      add_symbol(kCloses + open.back()->label);
    for (; next != tree.phrases.end() && next->begin == i; ++next)
      add_symbol(kOpens + open.emplace_back(&*next)->label);
    if (i < tree.leaves.size()) add_symbol(tree.leaves[i].tag);
  }
  for (auto* side : {&pair.source, &pair.target})
    side->push_back(model.tokenizer.end_of_document());
  return pair;
}

ParsingTask parsing_task(const Model& model, const Words& words) {
  const TokenId end = model.tokenizer.end_of_document();
  std::vector<std::vector<TokenId>> spelt;
  std::vector<TokenId> source;
  for (const std::string& word : words) {
    spelt.push_back(tokens_of_word(model, word));
    source.insert(source.end(), spelt.back().begin(), spelt.back().end());
  }
  source.push_back(end);
  const auto restrict = [&model, spelt, end](std::span<const TokenId> tokens,
                                             std::span<float> log_probabilities) {
    constexpr float kNever = -std::numeric_limits<float>::infinity();
    const Walk walk = walk_along(model, tokens);
    const bool more = walk.tagged < spelt.size();
    if (more ? walk.shown < spelt[walk.tagged].size() : walk.open.empty()) {
      std::ranges::fill(log_probabilities, kNever);
      log_probabilities[more ? spelt[walk.tagged][walk.shown] : end] = 0;
      return;
    }
    std::ranges::fill(log_probabilities.first(model.tokenizer.size()), kNever);
    for (size_t i = 0; i < model.symbols.size(); ++i) {
      if (!may_follow(walk, model.symbols[i], spelt.size()))
        log_probabilities[model.tokenizer.size() + i] = kNever;
    }
  };
  const size_t limit = source.size() + words.size() + 2 * most_phrases(words.size());
  return {source, {end, static_cast<int64_t>(limit), restrict}};
}

Tree decode_tree(const Model& model, std::span<const TokenId> tokens, const Words& words) {
  Tree tree;
  std::vector<size_t> open;
  for (const TokenId token : tokens) {
    const std::string symbol(symbol_of(model, token));
    if (symbol.starts_with(kOpens)) {
      open.push_back(tree.phrases.size());
      tree.phrases.push_back({symbol.substr(1), tree.leaves.size()});
    } else if (symbol.starts_with(kCloses)) {
      tree.phrases[open.back()].end = tree.leaves.size();
      open.pop_back();
    } else if (!symbol.empty()) {
      tree.leaves.push_back({symbol, words.at(tree.leaves.size())});
    }
  }
  return tree;
}

}  // namespace headway
