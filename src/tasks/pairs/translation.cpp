#include "tasks/pairs/translation.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <map>

#include "base/fail.h"
#include "base/unicode.h"
#include "tasks/pairs/pair_task.h"
#include "tasks/pairs/tree_sequences.h"

namespace headway {
namespace {

constexpr int64_t kExtraTokens = 50;  // that an output may have beyond its source's; the paper's
constexpr int64_t kUsualLength = 32;
// Rows stand idle while the last lines finish, so each row should have several lines in turn.
constexpr int64_t kTurns = 4;
constexpr int64_t kFewestLines = 6;

bool parses(const Model& model) { return task_of(model).can(Use::parse); }

int64_t power_of_two_from(int64_t least) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(least)));
}

// Without the end token. A line of usual length is never split.
size_t longest_part(const Model& model) {
  return std::max(model.field<int64_t>(kLongestSource) - 1, kUsualLength);
}

// Of `tokens`, at most `most`: up to the end of a sentence, or else of a word, or of a character.
size_t first_part_length(const Tokenizer& tokenizer, std::span<const TokenId> tokens, size_t most) {
  if (tokens.size() <= most) return tokens.size();
  const auto merit = [&](size_t length) {
    const std::string& before = tokenizer.piece(tokens[length - 1]);
    const std::string& after = tokenizer.piece(tokens[length]);
    if (before.ends_with("。")) return 3;
    if (!after.starts_with(' '))
      return starts_character(after) || character_length(after) > 0 ? 1 : 0;
    return before.ends_with('.') || before.ends_with('?') || before.ends_with('!') ? 3 : 2;
  };
  size_t best = most;
  for (size_t length = most; length > most / 4; --length)
    best = merit(length) > merit(best) ? length : best;
  return best;
}

// A parser's parts go under the first one's root.
void append_part(const Model& model, const ScoredText& part, ScoredText& whole) {
  std::string_view text = part.text;
  if (parses(model)) {
    whole.text.pop_back();
    text.remove_prefix(text.find(' ') + 1);
  }
  whole.text.append(" ").append(text);
  whole.score += part.score;
  whole.log_probability += part.log_probability;
}

}  // namespace

std::vector<TokenId> encode_sentence(const Model& model, std::string_view sentence) {
  const std::string text = std::string(" ").append(trim(sentence));
  std::vector<TokenId> tokens = model.tokenizer.encode(model.composes ? compose(text) : text);
  tokens.push_back(model.tokenizer.end_of_document());
  return tokens;
}

Translator::Translator(const Model& model, const Workspace& weights, const BeamOptions& beam,
                       int64_t batch)
    : model_(model), weights_(weights), beam_(beam), batch_(batch) {
  if (beam.best > beam.width)
    refuse("a beam of {} cannot give {} results; raise --beam", beam.width, beam.best);
  if (!(beam.alpha >= 0 && beam.alpha <= 10))
    refuse("--length-penalty must be from 0 to 10, not {}", beam.alpha);
  for (TokenId token = 0; token < model.tokenizer.size(); ++token) {
    const std::string& piece = model.tokenizer.piece(token);
    if (trim(replace_invalid_utf8(piece)).empty()) blank_.push_back(token);
    if (piece.empty() ? token != model.tokenizer.end_of_document()
                      : piece.find_first_of(std::string_view("\n\r\0", 3)) != std::string::npos)
      banned_.push_back(token);
  }
  // The sentinels of a denoiser that it was trained from.
  for (auto token = static_cast<TokenId>(model.tokenizer.size()); token < model.vocab(); ++token)
    banned_.push_back(token);
}

void Translator::add_translating(size_t line, std::string_view text, std::string_view prefix,
                                 std::string_view instruction, std::vector<Job>& jobs) const {
  const TokenId end = model_.tokenizer.end_of_document();
  const auto without_end = [&](std::string_view sentence) {
    std::vector<TokenId> tokens = encode_sentence(model_, sentence);
    tokens.resize(trim(sentence).empty() ? 0 : tokens.size() - 1);
    return tokens;
  };
  const auto spell = [this](std::span<const TokenId> tokens) {
    return std::string(trim(replace_invalid_utf8(model_.tokenizer.decode(tokens))));
  };
  const std::vector<TokenId> all = without_end(text);
  std::vector<TokenId> forced = without_end(prefix);
  for (std::span<const TokenId> rest = all; !rest.empty(); forced.clear()) {
    const size_t length = first_part_length(model_.tokenizer, rest, longest_part(model_));
    std::vector<TokenId> source = without_end(instruction);
    source.insert(source.end(), rest.begin(), rest.begin() + static_cast<ptrdiff_t>(length));
    source.push_back(end);
    rest = rest.subspan(length);

    const auto restrict = [this, forced, end, spell](std::span<const TokenId> tokens,
                                                     std::span<float> log_probabilities) {
      constexpr float kNever = -std::numeric_limits<float>::infinity();
      if (tokens.size() < forced.size()) {
        const float own = log_probabilities[forced[tokens.size()]];
        std::ranges::fill(log_probabilities, kNever);
        log_probabilities[forced[tokens.size()]] = own;
        return;
      }
      for (const TokenId token : banned_) log_probabilities[token] = kNever;
      // An output may start with one blank token, but must then say something.
      if (!spell(tokens).empty()) return;
      log_probabilities[end] = kNever;
      if (tokens.empty()) return;
      for (const TokenId token : blank_) log_probabilities[token] = kNever;
    };
    const int64_t limit =
        std::ssize(forced) + std::ssize(source) + std::max(kExtraTokens, std::ssize(source));
    jobs.push_back({line, std::move(source), {end, limit, restrict}, spell});
  }
}

void Translator::add_parsing(size_t line, std::string_view text, std::vector<Job>& jobs) const {
  const Words all = treebank_words(text);
  for (size_t next = 0; next < all.size();) {
    Words words;
    for (size_t tokens = 0; next < all.size(); words.push_back(all[next++])) {
      tokens += tokens_of_word(model_, all[next]).size();
      if (tokens > longest_part(model_) && !words.empty()) break;
    }
    auto [source, constraint] = parsing_task(model_, words);
    jobs.push_back({line, std::move(source), std::move(constraint),
                    [this, words](std::span<const TokenId> tokens) {
                      return to_string(decode_tree(model_, tokens, words));
                    }});
  }
}

// A job's padding follows from its own lengths, so that its sums are the same in any company.
std::vector<std::vector<Hypothesis>> Translator::run(const std::vector<Job>& jobs,
                                                     const std::function<void()>& between_steps) {
  std::map<PairShape, std::vector<size_t>> by_shape;
  for (size_t i = 0; i < jobs.size(); ++i) {
    by_shape[{0, power_of_two_from(std::max(std::ssize(jobs[i].source), kUsualLength / 2)),
              power_of_two_from(jobs[i].constraint.limit)}]
        .push_back(i);
  }
  std::vector<std::vector<Hypothesis>> results(jobs.size());
  for (auto& [lengths, alike] : by_shape) {
    std::ranges::stable_sort(alike, std::greater(),
                             [&](size_t i) { return jobs[i].source.size(); });
    const int64_t most =
        std::max<int64_t>(batch_ * kUsualLength / std::max(lengths.source, kUsualLength), 1);
    const int64_t count = std::ssize(alike);
    const int64_t lines = std::min({most, count, std::max(count / kTurns, kFewestLines)});
    const PairShape shape{lines * beam_.width, lengths.source, lengths.target};
    if (!rows_ || shape != shape_) {
      rows_.emplace(model_.architecture, model_.sizes(shape), weights_);
      shape_ = shape;
    }
    std::vector<std::vector<TokenId>> sources;
    std::vector<Constraint> constraints;
    for (const size_t i : alike) {
      sources.push_back(jobs[i].source);
      constraints.push_back(jobs[i].constraint);
    }
    std::vector<std::vector<Hypothesis>> found =
        rows_->search(sources, constraints, beam_, between_steps);
    for (size_t i = 0; i < alike.size(); ++i) results[alike[i]] = std::move(found[i]);
  }
  return results;
}

std::vector<Translation> Translator::translate(std::span<const std::string> lines,
                                               std::span<const std::string> prefixes,
                                               std::string_view instruction,
                                               const std::function<void()>& between_steps) {
  std::vector<Translation> translations(lines.size());
  std::vector<Job> jobs;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (trim(lines[i]).empty()) {
      translations[i].best = {{lines[i]}};
    } else if (parses(model_)) {
      add_parsing(i, lines[i], jobs);
    } else {
      add_translating(i, lines[i], i < prefixes.size() ? prefixes[i] : std::string_view(),
                      instruction, jobs);
    }
  }
  const std::vector<std::vector<Hypothesis>> results = run(jobs, between_steps);
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (results[i].empty() || (parses(model_) && !results[i][0].ended))
      fail("the model's output is not finite");
    std::vector<ScoredText> best;
    for (const Hypothesis& one : results[i])
      best.push_back({jobs[i].spell(one.tokens), one.score, one.log_probability});
    Translation& translation = translations[jobs[i].line];
    translation.cut = translation.cut || !results[i][0].ended;
    if (translation.best.empty()) {
      translation.best = std::move(best);
    } else {
      translation.best.resize(1);
      append_part(model_, best[0], translation.best[0]);
      ++translation.parts;
    }
  }
  return translations;
}

LinesOfTexts split_into_lines(std::span<const std::string> texts) {
  LinesOfTexts all;
  for (const std::string& text : texts) {
    for (size_t start = 0; start <= text.size(); start += all.lines.back().size() + 1) {
      all.lines.push_back(text.substr(start, text.find('\n', start) - start));
      all.owners.push_back(&text - texts.data());
    }
  }
  return all;
}

std::vector<Translation> join_lines(std::span<const Translation> by_line,
                                    std::span<const size_t> owners) {
  std::vector<Translation> by_text;
  for (size_t i = 0; i < by_line.size(); ++i) {
    if (owners[i] == by_text.size()) by_text.push_back({.best = {{}}, .parts = 0});
    Translation& whole = by_text.back();
    const ScoredText& line = by_line[i].best[0];
    whole.best[0].text += (whole.parts > 0 ? "\n" : "") + line.text;
    whole.best[0].score += line.score;
    whole.best[0].log_probability += line.log_probability;
    whole.parts += by_line[i].parts;
    whole.cut = whole.cut || by_line[i].cut;
  }
  return by_text;
}

}  // namespace headway
