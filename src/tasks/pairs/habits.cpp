#include "tasks/pairs/habits.h"

#include <algorithm>
#include <map>

#include "base/words.h"
#include "tasks/pairs/kept_spans.h"
#include "tokenize/imported/characters.h"
#include "tokenize/sentences.h"

namespace headway {
namespace {

using WordList = std::vector<std::string>;
using WordCounts = std::map<std::string, int64_t, std::less<>>;

// In config.json.
constexpr const char* kHabitsField = "habits";
constexpr const char* kAbbreviationsField = "abbreviations";
constexpr const char* kCapitalisedField = "capitalised";
constexpr std::array<std::pair<const char*, bool Habits::*>, 3> kHabitNames = {
    {{"sentences", &Habits::splits_sentences},
     {"spans", &Habits::keeps_spans},
     {"case", &Habits::restores_case}}};

constexpr size_t kMostHabitPairs = 10'000;
constexpr int64_t kLeastListedCount = 5;  // so that the lists reveal no rare word

// English ones that seldom end a sentence. ICU has a list, but finds its entries within words too.
constexpr auto kUsualAbbreviations = std::to_array<std::string_view>(
    {"mr",   "mrs", "ms",  "messrs", "dr",   "prof",   "rev",  "capt", "lt", "sgt",
     "gov",  "st",  "mt",  "vs",     "cf",   "approx", "dept", "vol",  "pp", "eq",
     "figs", "jan", "feb", "aug",    "sept", "oct",    "nov",  "dec"});

// The short word whose full stop ends `text`, as `abbreviations` would have it, or an empty text.
std::string word_before_stop(std::string_view text) {
  constexpr size_t kLongestAbbreviation = 8;
  text = trim(text);
  if (!text.ends_with('.')) return "";
  text.remove_suffix(1);
  text.remove_prefix(text.find_last_of(" (\"") + 1);
  if (text.empty() || text.size() > kLongestAbbreviation) return "";
  return text.size() <= 2 && text.find_first_not_of("0123456789") == std::string_view::npos
             ? "0"
             : lower_case(text);
}

std::string capitalise(std::string_view word) {
  const size_t first = first_character(word).length;
  return upper_case(word.substr(0, first)).append(word.substr(first));
}

size_t tokens_in_word(const Tokenizer& tokenizer, const std::string& word) {
  return tokenizer.encode(" " + word).size();
}

// Calls take(word, is_first) for those with letters, and gives the text with what that returns.
template <typename Take>
std::string map_words(std::string_view text, const Take& take) {
  std::string made;
  bool is_first = true;
  for (size_t length = 0; !text.empty(); text.remove_prefix(length)) {
    length = text[0] == ' ' ? 1 : word_length(text);
    const std::string_view word = text.substr(0, length);
    const bool is_word = has_letter(word);
    made += is_word ? take(word, is_first) : std::string(word);
    is_first =
        is_first && !is_word && !mark_at(word) && character_kind(word) != CharacterKind::digit;
  }
  return made;
}

// Those that the tokenizer alone would leave in lower case.
std::set<std::string, std::less<>> capitalised_words(std::span<const TextPair> pairs,
                                                     const Tokenizer& tokenizer) {
  WordCounts lead;  // of the capitalised form over the small one
  for (const TextPair& pair : pairs) {
    map_words(pair.source, [&](std::string_view word, bool is_first) {
      const std::string lower = lower_case(word);
      if (!is_first) lead[lower] += word == lower ? -1 : word == capitalise(lower) ? 1 : 0;
      return std::string();
    });
  }
  std::set<std::string, std::less<>> words;
  for (const auto& [word, count] : lead) {
    if (count >= kLeastListedCount &&
        tokens_in_word(tokenizer, capitalise(word)) >= tokens_in_word(tokenizer, word))
      words.insert(word);
  }
  return words;
}

bool keeps_spans(std::span<const TextPair> pairs) {
  size_t with_spans = 0;
  size_t carried = 0;
  size_t changed_without_words = 0;
  for (const auto& [source, target, line] : pairs) {
    const std::vector<KeptSpan> spans = find_kept_spans(source);
    const auto is_carried = [&, &own = target](const KeptSpan& span) {
      return own.find(span.text) != std::string::npos;
    };
    with_spans += spans.empty() ? 0 : 1;
    carried += !spans.empty() && std::ranges::all_of(spans, is_carried) ? 1 : 0;
    changed_without_words +=
        source != target && !has_letter(with_stand_ins(source, spans, StandIns(spans.size(), "")))
            ? 1
            : 0;
  }
  // Where numbers are rare, translators often spell them out, and a few pairs prove nothing.
  return 20 * changed_without_words < pairs.size() &&
         (5 * with_spans < pairs.size() || 2 * carried > with_spans);
}

}  // namespace

Habits learn_habits(std::span<const TextPair> all, const Tokenizer& tokenizer) {
  std::vector<TextPair> pairs;
  for (size_t i = 0; i < all.size(); i += all.size() / kMostHabitPairs + 1) pairs.push_back(all[i]);
  size_t longer = 0;
  size_t in_capitals = 0;
  WordCounts within;  // less several times those at the end
  for (const TextPair& pair : pairs) {
    const std::vector<size_t> starts = sentence_starts(pair.source, {});
    longer += starts.empty() ? 0 : 1;
    in_capitals += is_in_capitals(pair.source) ? 1 : 0;
    for (const size_t start : starts)
      ++within[word_before_stop(std::string_view(pair.source).substr(0, start))];
    within[word_before_stop(pair.source)] -= 2;
  }
  Habits habits{4 * longer < pairs.size(), keeps_spans(pairs), 5 * in_capitals < pairs.size()};
  for (const auto& [word, count] : within) {
    if (habits.splits_sentences && !word.empty() && count >= kLeastListedCount)
      habits.abbreviations.insert(word);
  }
  if (habits.restores_case) habits.capitalised = capitalised_words(pairs, tokenizer);
  return habits;
}

void store_habits(const Habits& habits, Model& model) {
  WordList names;
  for (const auto& [name, member] : kHabitNames) {
    if (habits.*member) names.emplace_back(name);
  }
  model.fields[kHabitsField] = names;
  // Those of a parent still hold.
  for (auto [field, words] : {std::pair{kAbbreviationsField, habits.abbreviations},
                              {kCapitalisedField, habits.capitalised}}) {
    words.insert(model.field<WordList>(field).begin(), model.field<WordList>(field).end());
    model.fields[field] = WordList(words.begin(), words.end());
  }
}

Habits habits_of(const Model& model, std::string_view instruction) {
  const Tokenizer& tokenizer = model.tokenizer;
  if (!model.fields.contains(kHabitsField)) {
    if (tokenizer.imported() != nullptr && !lower_case(trim(instruction)).starts_with("translate"))
      return {};
    bool has_words = false;
    for (TokenId id = 0; id < tokenizer.size() && !has_words; ++id)
      has_words =
          tokenizer.piece(id).size() > 3 && has_letter(replace_invalid_utf8(tokenizer.piece(id)));
    return {true, has_words, has_words};
  }
  const auto words_in = [&](const char* field) {
    return std::set<std::string, std::less<>>(model.field<WordList>(field).begin(),
                                              model.field<WordList>(field).end());
  };
  Habits habits{.abbreviations = words_in(kAbbreviationsField),
                .capitalised = words_in(kCapitalisedField)};
  for (const auto& [name, member] : kHabitNames)
    habits.*member = std::ranges::count(model.field<WordList>(kHabitsField), name) > 0;
  return habits;
}

std::vector<size_t> sentence_starts(std::string_view text, const Habits& habits) {
  // Unicode's rules end no sentence before a small letter.
  std::string raised(text);
  const bool has_capitals = lower_case(text) != text;
  for (size_t at = 2; at < raised.size(); ++at) {
    const bool may_start =
        text.substr(at - 2).starts_with(". ") && (!has_capitals || (at > 2 && text[at - 3] == ' '));
    if (may_start && text[at] >= 'a' && text[at] <= 'z') raised[at] = 'X';
  }
  std::vector<size_t> starts = sentence_starts(raised);
  std::erase_if(starts, [&](size_t start) {
    constexpr size_t kLookedBack = 64;
    const size_t from = character_boundary(text, start - std::min(start, kLookedBack));
    const std::string word = word_before_stop(text.substr(from, start - from));
    const std::string_view last = std::string_view(word).substr(word.rfind('.') + 1);
    const bool is_initial =
        has_letter(last) && first_character(last).length == last.size() && upper_case(last) != last;
    return (is_initial && word != "a.m" && word != "p.m") || habits.abbreviations.contains(word) ||
           std::ranges::count(kUsualAbbreviations, word) > 0;
  });
  return starts;
}

bool is_in_capitals(std::string_view text) {
  int64_t capitals = 0;
  int64_t others = 0;
  for (const char32_t code : code_points(text)) {
    const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
    if (category == UTF8PROC_CATEGORY_LL && code != U'\u00DF') return false;
    capitals += category == UTF8PROC_CATEGORY_LU ? 1 : 0;
    others += category == UTF8PROC_CATEGORY_LO ? 1 : 0;
  }
  return capitals > std::max<int64_t>(others, 1);
}

// In a sentence that has small letters, a word in capitals is as a rule an acronym.
std::string in_usual_case(std::string_view sentence, const Habits& habits,
                          const Tokenizer& tokenizer) {
  constexpr size_t kLongestAcronym = 3;
  const bool is_all = is_in_capitals(sentence);
  return map_words(sentence, [&](std::string_view word, bool is_first) {
    if (!is_all && (word.size() <= kLongestAcronym || !is_in_capitals(word)))
      return std::string(word);
    const std::string lower = lower_case(word);
    const std::string title = capitalise(lower);
    const size_t as_small = tokens_in_word(tokenizer, lower);
    const size_t as_title = tokens_in_word(tokenizer, title);
    const size_t as_it_is = tokens_in_word(tokenizer, std::string(word));
    const size_t fewest = std::min(as_small, as_title);
    if (is_all ? as_it_is < fewest : as_it_is == 1 || fewest > 1) return std::string(word);
    return (is_first ? as_title <= as_small : as_title < as_small) ||
                   habits.capitalised.contains(lower)
               ? title
               : lower;
  });
}

}  // namespace headway
