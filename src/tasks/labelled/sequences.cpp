#include "tasks/labelled/sequences.h"

#include <algorithm>
#include <map>

#include "base/fail.h"
#include "base/unicode.h"
#include "base/words.h"

namespace headway::labelled {
namespace {

using Tokens = std::vector<TokenId>;

// As BERT's authors set them for SQuAD.
constexpr int64_t kLongestWindow = 384;
constexpr int64_t kWindowOverlap = 128;
constexpr int64_t kLongestQuestion = 64;

constexpr std::string_view kPlaceholder = "@placeholder";

class TaskEncoder {
 public:
  TaskEncoder(const Model& model, const LabelledData& data)
      : model_(model),
        data_(data),
        start_(model.start_token()),
        separator_(model.bidirectional || model.tokenizer.imported() != nullptr
                       ? model.tokenizer.end_of_document()
                       : start_),
        // An imported decoder's own head has read nothing but the text.
        bare_(!model.bidirectional && model.tokenizer.imported() != nullptr),
        pools_(pools_text(model)),
        extra_separators_(model.bidirectional && model.tokenizer.imported() != nullptr &&
                                  model.tokenizer.imported()->doubles_separator()
                              ? 1
                              : 0) {
    const size_t texts = data.columns.texts.size();
    if (model.context < (2 + extra_separators_) * static_cast<int64_t>(texts) + 4)
      refuse("the model's context of {} tokens is too short for this task", model.context);
    if (pools_ && data.columns.output == Output::span)
      refuse(
          "{} reads a text as a whole, so it cannot point to an answer; name an encoder to start "
          "from",
          model.architecture.name);
    const std::vector<int32_t> numbers =
        match_labels(data, names_in(model, kLabels), "that the model learned");
    for (size_t i = 0; i < numbers.size(); ++i) numbers_[data.labels[i]] = numbers[i];
  }

  Sequences encode(size_t first, size_t count) {
    for (size_t i = first; i < data_.items.size() && i - first < count; ++i) {
      const Item& item = data_.items[i];
      bool cut = false;
      if (data_.columns.output == Output::span) {
        cut = add_windows(i);
      } else if (data_.columns.output == Output::label) {
        cut = add_texts(i, item.texts, item.truths.empty() ? -1 : numbers_.at(item.truths[0]));
      } else if (data_.columns.output != Output::choice) {
        cut = add_texts(i, item.texts, data_.has_truths ? 0 : -1);
      }
      for (const std::string& choice : item.choices) {
        std::vector<std::string> texts = item.texts;
        if (texts.size() == 1 && texts[0].find(kPlaceholder) == std::string::npos)
          texts.emplace_back();
        texts.back() = with_choice(texts.back(), choice);
        cut |= add_texts(i, texts,
                         item.truths.empty()                           ? -1
                         : std::ranges::count(item.truths, choice) > 0 ? 1
                                                                       : 0);
      }
      if (cut) made_.cut.add(data_.sheet.rows[i]);
    }
    return std::move(made_);
  }

 private:
  // Our own tokenizers know a word by the space before it.
  [[nodiscard]] std::string spaced(std::string_view text) const {
    return (model_.tokenizer.imported() != nullptr ? "" : " ") + std::string(text);
  }

  void add(Tokens tokens, Reading reading, TokenId target, TokenId end_target) {
    Tokens targets(pools_ ? 1 : tokens.size(), -1);
    targets[reading.end_at] = end_target;
    targets[reading.at] = target;
    made_.pairs.push_back({std::move(tokens), std::move(targets)});
    made_.readings.push_back(std::move(reading));
  }

  // The longest texts lose their ends until all fit. True if any did.
  bool add_texts(size_t item, const std::vector<std::string>& texts, TokenId target) {
    std::vector<Tokens> parts;
    const bool starts =
        !model_.tokenizer.gives_ngrams() && (!bare_ || model_.tokenizer.start_of_text() >= 0);
    int64_t length =
        (starts ? 1 : 0) - (bare_ ? 1 : 0) + extra_separators_ * (std::ssize(texts) - 1);
    for (const std::string& text : texts)
      length += std::ssize(parts.emplace_back(model_.tokenizer.encode(spaced(trim(text))))) + 1;
    for (int64_t excess = length - model_.context; excess > 0; --excess)
      std::ranges::max_element(parts, {}, &Tokens::size)->pop_back();
    Tokens tokens(starts ? 1 : 0, start_);
    tokens.reserve(std::min(length, model_.context) + 1);
    for (const Tokens& part : parts) {
      if (&part != parts.data()) tokens.insert(tokens.end(), extra_separators_, separator_);
      tokens.insert(tokens.end(), part.begin(), part.end());
      tokens.push_back(separator_);
    }
    if (bare_ && tokens.size() > 1) tokens.pop_back();
    const size_t at = model_.bidirectional ? 0 : tokens.size() - 1;
    add(std::move(tokens), {item, at, at}, target, target);
    return length > model_.context;
  }

  // The tokens of the answer's first byte and of its last, or none if they are not all in
  // `extents`.
  static std::optional<std::pair<size_t, size_t>> answer_in(const Item& item,
                                                            const std::vector<Extent>& extents) {
    if (!item.answer_start || extents.empty()) return std::nullopt;
    const size_t begin = *item.answer_start;
    const size_t end = begin + item.truths[0].size();
    if (extents.front().begin > begin || extents.back().end < end) return std::nullopt;
    const size_t first =
        std::ranges::upper_bound(extents, begin, {}, &Extent::end) - extents.begin();
    return std::pair(
        first, std::max<size_t>(
                   std::ranges::lower_bound(extents, end, {}, &Extent::begin) - extents.begin(),
                   first + 1) -
                   1);
  }

  // A window without the answer learns to point at its first token. True if the question was cut.
  bool add_windows(size_t number) {
    const Item& item = data_.items[number];
    const int64_t window = std::min(model_.context, kLongestWindow);
    Tokens head = model_.tokenizer.encode(spaced(trim(item.texts[0])));
    const int64_t most = std::min(kLongestQuestion, (window - 4) / 2);
    const bool cut = std::ssize(head) > most;
    if (cut) head.resize(most);
    head.insert(head.begin(), start_);
    head.insert(head.end(), 1 + extra_separators_, separator_);

    std::vector<Extent> extents;
    const Tokens passage = model_.tokenizer.encode(spaced(item.texts[1]), extents);
    const size_t added = spaced("").size();
    for (Extent& extent : extents)
      extent = {std::max(extent.begin, added) - added, extent.end - added};
    // A decoder has seen it all only at the end, so it gets two tokens there to point from.
    const int64_t ends = model_.bidirectional ? 1 : 2;
    const int64_t room = window - std::ssize(head) - ends;
    if (std::ssize(passage) > room) made_.windowed.add(data_.sheet.rows[number]);
    for (int64_t first = 0;; first += room - std::min(kWindowOverlap, room / 2)) {
      const int64_t last = std::min(first + room, std::ssize(passage));
      Tokens tokens = head;
      tokens.insert(tokens.end(), passage.begin() + first, passage.begin() + last);
      const size_t from = model_.bidirectional ? 0 : tokens.size();
      tokens.insert(tokens.end(), ends, separator_);
      Reading reading{number,
                      from + from % 2,
                      from + 1 - from % 2,
                      head.size(),
                      {extents.begin() + first, extents.begin() + last}};
      const auto answer = answer_in(item, reading.extents);
      const TokenId absent = item.answer_start ? 0 : -1;
      add(std::move(tokens), std::move(reading),
          answer ? static_cast<TokenId>(head.size() + answer->first) : absent,
          answer ? static_cast<TokenId>(head.size() + answer->second) : absent);
      if (last == std::ssize(passage)) return cut;
    }
  }

  const Model& model_;
  const LabelledData& data_;
  TokenId start_;
  TokenId separator_;
  bool bare_;
  bool pools_;
  int64_t extra_separators_;                // between two texts
  std::map<std::string, int32_t> numbers_;  // the model's, for each of the data's labels
  Sequences made_;
};

}  // namespace

void Overflow::note(const LabelledData& data, std::string_view fate, Logger& logger) const {
  if (count == 0) return;
  logger.note(
      "note",
      fmt::format(
          "{} of the {} inputs in {} are too long for the model, and {}; the first is at {}", count,
          data.items.size(), data.sheet.file, fate, first));
}

Sequences encode_task(const Model& model, const LabelledData& data, size_t first_item,
                      size_t most_items) {
  return TaskEncoder(model, data).encode(first_item, most_items);
}

void note_overflow(const LabelledData& data, const Overflow& cut, const Overflow& windowed,
                   Logger& logger) {
  cut.note(data, "are cut", logger);
  windowed.note(data, "are read in windows", logger);
}

std::string with_choice(const std::string& text, const std::string& choice) {
  return text.find(kPlaceholder) == std::string::npos ? text + " " + choice
                                                      : replace_all(text, kPlaceholder, choice);
}

}  // namespace headway::labelled
