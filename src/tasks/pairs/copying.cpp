#include "tasks/pairs/copying.h"

#include <algorithm>
#include <numeric>

#include "base/fail.h"
#include "base/numbers.h"
#include "base/unicode.h"
#include "base/words.h"
#include "tasks/pairs/kept_spans.h"

namespace headway {
namespace {

constexpr size_t kMostLexiconPairs = 10'000;
constexpr size_t kMostPairsForAWord = 100;
constexpr size_t kFewestPairsForAWord = 4;
constexpr size_t kMostWordsInAPair = 100;
constexpr double kLeastDice = 0.25;

std::string copy_symbol(size_t number) { return fmt::format("<copy{}>", number); }

size_t bare_length(std::string_view word) { return word.find_last_not_of(".,;:!?") + 1; }

std::vector<std::string> bare_words(std::vector<std::string> words) {
  for (std::string& word : words)
    word = lower_case(std::string_view(word).substr(0, bare_length(word)));
  return words;
}

// The distinct words of one side of some pairs, by number.
struct WordIndex {
  std::unordered_map<std::string, size_t> numbers{};
  std::vector<std::string> words{};
  std::vector<std::vector<size_t>> pairs_of_word{};
  std::vector<std::vector<size_t>> words_of_pair{};

  void add(std::string_view text) {
    std::vector<size_t>& own = words_of_pair.emplace_back();
    for (const std::string& word : bare_words(words_of(text))) {
      const auto [known, is_new] = numbers.try_emplace(word, words.size());
      if (is_new) {
        words.push_back(word);
        pairs_of_word.emplace_back();
      }
      if (own.size() == kMostWordsInAPair || std::ranges::count(own, known->second) > 0) continue;
      own.push_back(known->second);
      pairs_of_word[known->second].push_back(words_of_pair.size() - 1);
    }
  }
};

// Gives random numbers in turn, and each mark once.
class Draws {
 public:
  explicit Draws(uint64_t key) : key_(key) {
    // A sentence's first spans get the first marks, so those are needed most.
    std::iota(marks_.begin(), marks_.end(), 0);
    const size_t shuffled = below(2) == 0 ? 2 : marks_.size();
    for (size_t i = 1; i < shuffled; ++i) std::swap(marks_.at(i), marks_.at(below(i + 1)));
  }

  size_t below(size_t limit) { return fold_in(key_, count_++) % limit; }
  std::string mark() { return mark_of(marks_.at(used_++)); }

 private:
  uint64_t key_;
  uint64_t count_ = 0;
  std::array<size_t, kMostKeptSpans> marks_{};
  size_t used_ = 0;
};

// As a name or a term would stand, or a number, or a pair of tags.
void add_marks_at(std::string& source_word, std::string& target_word, Draws& draws) {
  const size_t way = draws.below(10);
  const std::string first = draws.mark();
  const std::string second = way == 9 ? draws.mark() : "";
  for (std::string* const word : {&source_word, &target_word}) {
    const size_t length = bare_length(*word);
    if (way < 4) word->replace(0, length, first);
    if (way >= 7) word->insert(length, " " + (way == 9 ? second : first));
    if ((way >= 4 && way < 7) || way == 9) word->insert(0, first + " ");
  }
}

}  // namespace

void add_copy_symbols(Model& model) {
  for (size_t number = 0; number < kMostKeptSpans; ++number)
    model.symbols.push_back(copy_symbol(number));
}

bool has_copy_symbols(const Model& model) {
  return model.symbols.size() == kMostKeptSpans && model.symbols[0] == copy_symbol(0);
}

TextPair with_shared_marks(const TextPair& pair) {
  const std::vector<KeptSpan> sources = merge_spans(pair.source, find_kept_spans(pair.source));
  if (sources.empty()) return pair;
  const std::vector<KeptSpan> targets = merge_spans(pair.target, find_kept_spans(pair.target));
  StandIns of_source(sources.size());
  StandIns of_target(targets.size());
  for (size_t i = 0; i < std::min(sources.size(), kMostKeptSpans); ++i) {
    for (size_t j = 0; j < targets.size() && !of_source[i]; ++j) {
      if (!of_target[j] && targets[j].text == sources[i].text)
        of_source[i] = of_target[j] = mark_of(i);
    }
  }
  return {with_stand_ins(pair.source, sources, of_source),
          with_stand_ins(pair.target, targets, of_target), pair.line};
}

Lexicon::Lexicon(std::span<const TextPair> pairs) {
  WordIndex source;
  WordIndex target;
  for (size_t i = 0; i < pairs.size(); i += pairs.size() / kMostLexiconPairs + 1) {
    source.add(pairs[i].source);
    target.add(pairs[i].target);
  }
  for (size_t word = 0; word < source.words.size(); ++word) {
    const std::vector<size_t>& all = source.pairs_of_word[word];
    if (all.size() < kFewestPairsForAWord) continue;
    const std::span seen = std::span(all).first(std::min(all.size(), kMostPairsForAWord));
    std::unordered_map<size_t, double> together;
    for (const size_t pair : seen) {
      for (const size_t other : target.words_of_pair[pair])
        together[other] += static_cast<double>(all.size()) / static_cast<double>(seen.size());
    }
    std::vector<std::pair<double, size_t>> ranked;  // by minus the coefficient
    for (const auto& [other, count] : together) {
      const double dice =
          2 * count / static_cast<double>(all.size() + target.pairs_of_word[other].size());
      if (dice >= kLeastDice) ranked.emplace_back(-dice, other);
    }
    std::ranges::sort(ranked);
    // A word that is far behind the best is more likely its neighbour than another of its forms.
    for (const auto& [rank, other] : ranked) {
      if (rank < 0.7 * ranked[0].first)
        translations_[source.words[word]].push_back(target.words[other]);
    }
  }
}

TextPair Lexicon::with_made_up_marks(const TextPair& pair, uint64_t key) const {
  Draws draws(key);
  std::vector<std::string> source = words_of(pair.source);
  std::vector<std::string> target = words_of(pair.target);
  if (source.empty() || target.empty() ||
      std::max(source.size(), target.size()) > kMostWordsInAPair)
    return pair;
  const std::vector<std::string> bare_source = bare_words(source);
  std::vector<std::string> bare_target = bare_words(target);
  std::vector<std::pair<size_t, size_t>> links;
  for (size_t i = 0; i < source.size(); ++i) {
    const auto known = translations_.find(bare_source[i]);
    if (known == translations_.end() || bare_source[i].empty() ||
        std::ranges::count(bare_source, bare_source[i]) > 1)
      continue;
    const auto word = std::ranges::find_if(known->second, [&](const std::string& one) {
      return !one.empty() && std::ranges::count(bare_target, one) == 1;
    });
    if (word == known->second.end()) continue;
    links.emplace_back(i, std::ranges::find(bare_target, *word) - bare_target.begin());
    bare_target[links.back().second].clear();
  }
  const size_t end = draws.below(links.empty() ? 3 : 12);
  for (size_t left = 1 + draws.below(3); left > 0 && !links.empty(); --left) {
    std::swap(links[draws.below(links.size())], links.back());
    add_marks_at(source[links.back().first], target[links.back().second], draws);
    links.pop_back();
  }
  const std::string mark = draws.mark();
  for (std::vector<std::string>* const words : {&source, &target}) {
    if (end == 0) words->insert(words->begin(), mark);
    if (end == 1) words->push_back(mark);
    if (end == 2) words->back().insert(bare_length(words->back()), " " + mark);
  }
  return {join(source, " "), join(target, " "), pair.line};
}

}  // namespace headway
