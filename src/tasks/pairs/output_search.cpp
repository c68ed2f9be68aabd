#include "tasks/pairs/output_search.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <map>

#include "arch/names.h"
#include "base/fail.h"
#include "base/unicode.h"
#include "tasks/pairs/pair_task.h"
#include "tasks/pairs/sentence_tokens.h"

namespace headway {
namespace {

constexpr int64_t kExtraTokens = 50;  // that an output may have beyond its source's; the paper's
constexpr int64_t kUsualLength = 32;
// Rows stand idle while the last lines finish, so each row should have several lines in turn.
constexpr int64_t kTurns = 4;
constexpr int64_t kFewestLines = 6;

constexpr float kNever = -std::numeric_limits<float>::infinity();
// In nats. The model places a symbol better than whatever puts it in afterwards.
constexpr float kCostOfALostSymbol = 6;

int64_t power_of_two_from(int64_t least) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(least)));
}

// Of `tokens`, at most `most`: up to the end of a sentence, or else of a word, or of a character.
size_t first_part_length(const Tokenizer& tokenizer, std::span<const TokenId> tokens, size_t most) {
  if (tokens.size() <= most) return tokens.size();
  const auto merit = [&](size_t length) {
    if (std::max(tokens[length - 1], tokens[length]) >= tokenizer.size()) return 1;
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

}  // namespace

OutputSearch::OutputSearch(const Model& model, const Workspace& weights, const BeamOptions& beam,
                           int64_t batch)
    : model_(model),
      weights_(weights),
      beam_(beam),
      batch_(batch),
      shortness_cost_(number_of(model.architecture, kShortnessCost, model.sizes(1)).value_or(0)) {
  if (beam.best > beam.width)
    refuse("a beam of {} cannot give {} results; raise --beam", beam.width, beam.best);
  if (!(beam.alpha >= 0 && beam.alpha <= 10))
    refuse("--length-penalty must be from 0 to 10, not {}", beam.alpha);
  for (TokenId token = 0; token < model.tokenizer.size(); ++token) {
    const std::string& piece = model.tokenizer.piece(token);
    if (trim(replace_invalid_utf8(piece)).empty()) blank_.push_back(token);
    if (piece.find_first_of("0123456789") != std::string::npos) with_digits_.push_back(token);
    if (piece.empty() ? token != model.tokenizer.end_of_document()
                      : piece.find_first_of(std::string_view("\n\r\0", 3)) != std::string::npos)
      banned_.push_back(token);
  }
}

size_t OutputSearch::longest_part() const {
  return std::max(model_.field<int64_t>(kLongestSource) - 1, kUsualLength);
}

// Of all the model's symbols, an output has only those of its source, and each once.
void OutputSearch::restrict(std::span<const TokenId> symbols, std::span<const TokenId> tokens,
                            std::span<float> log_probabilities) const {
  const TokenId end = model_.tokenizer.end_of_document();
  for (const TokenId token : banned_) log_probabilities[token] = kNever;
  for (auto symbol = static_cast<TokenId>(model_.tokenizer.size()); symbol < model_.vocab();
       ++symbol) {
    if (std::ranges::count(symbols, symbol) > std::ranges::count(tokens, symbol)) {
      log_probabilities[end] -= kCostOfALostSymbol;
    } else {
      log_probabilities[symbol] = kNever;
    }
  }
  // The source's numbers are among its symbols, so any other would be made up.
  for (size_t i = 0; !symbols.empty() && i < with_digits_.size(); ++i)
    log_probabilities[with_digits_[i]] = kNever;
  // An output may start with one blank token, but must then say something.
  if (!spell_sentence(model_, tokens).empty()) return;
  log_probabilities[end] = kNever;
  if (tokens.empty()) return;
  for (const TokenId token : blank_) log_probabilities[token] = kNever;
}

std::vector<SearchJob> OutputSearch::jobs_for(std::string_view sentence, std::string_view prefix,
                                              std::string_view instruction) const {
  const TokenId end = model_.tokenizer.end_of_document();
  const auto without_end = [&](std::string_view text, Side side) {
    std::vector<TokenId> tokens = encode_sentence(model_, text, side);
    tokens.resize(trim(text).empty() ? 0 : tokens.size() - 1);
    return tokens;
  };
  const std::vector<TokenId> all = without_end(sentence, Side::source);
  std::vector<TokenId> forced = without_end(prefix, Side::target);
  std::vector<SearchJob> jobs;
  for (std::span<const TokenId> rest = all; !rest.empty(); forced.clear()) {
    const std::span part = rest.first(first_part_length(model_.tokenizer, rest, longest_part()));
    rest = rest.subspan(part.size());
    std::vector<TokenId> source = without_end(instruction, Side::source);
    source.insert(source.end(), part.begin(), part.end());
    source.push_back(end);
    std::vector<TokenId> symbols;
    std::ranges::copy_if(part, std::back_inserter(symbols),
                         [&](TokenId token) { return token >= model_.tokenizer.size(); });

    const auto own = [this, forced, symbols](std::span<const TokenId> tokens,
                                             std::span<float> log_probabilities) {
      if (tokens.size() >= forced.size()) return restrict(symbols, tokens, log_probabilities);
      const float kept = log_probabilities[forced[tokens.size()]];
      std::ranges::fill(log_probabilities, kNever);
      log_probabilities[forced[tokens.size()]] = kept;
    };
    const int64_t limit =
        std::ssize(forced) + std::ssize(source) + std::max(kExtraTokens, std::ssize(source));
    const double usual =
        static_cast<double>(model_.field<int64_t>(kTargetPercent) * std::ssize(source)) / 100;
    jobs.push_back({std::move(source), {end, limit, own, usual, shortness_cost_}});
  }
  return jobs;
}

// A job's padding follows from its own lengths, so that its sums are the same in any company.
std::vector<std::vector<Hypothesis>> OutputSearch::run(const std::vector<SearchJob>& jobs,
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
  if (std::ranges::any_of(results, &std::vector<Hypothesis>::empty))
    fail("the model's output is not finite");
  return results;
}

}  // namespace headway
