#include "metrics/translation.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_map>

#include "base/fail.h"

namespace headway::metrics {
namespace {

// Each order has three counts: the output's n-grams, those that match, and the reference's.
constexpr size_t kOutput = 0;
constexpr size_t kMatched = 1;
constexpr size_t kReference = 2;
constexpr size_t kCountsInAnOrder = 3;

// One code for each word or character, so that an n-gram is a substring.
using Units = std::u32string;
using Ngrams = std::unordered_map<std::u32string_view, int64_t>;

int64_t places_for(const Units& units, size_t order) {
  return std::max<int64_t>(std::ssize(units) - static_cast<int64_t>(order) + 1, 0);
}

Ngrams ngrams_of(const Units& units, size_t order) {
  Ngrams ngrams;
  for (int64_t i = 0; i < places_for(units, order); ++i)
    ++ngrams[std::u32string_view(units).substr(i, order)];
  return ngrams;
}

int64_t count_matches(const Ngrams& output, const Ngrams& allowed) {
  int64_t matches = 0;
  for (const auto& [ngram, count] : output) {
    if (const auto found = allowed.find(ngram); found != allowed.end())
      matches += std::min(count, found->second);
  }
  return matches;
}

double count_at(const Counts& counts, size_t order, size_t which) {
  return static_cast<double>(counts[(order - 1) * kCountsInAnOrder + which]);
}

}  // namespace

Counts bleu_counts(std::string_view output, const References& references, Segmentation segmentation,
                   bool lower) {
  std::map<std::u32string, char32_t> codes;
  const auto units_of = [&](std::string_view sentence) {
    Units units;
    for (const std::u32string& word : segment(sentence, segmentation, lower))
      units += codes.emplace(word, static_cast<char32_t>(codes.size())).first->second;
    return units;
  };
  const Units own = units_of(output);
  std::vector<Units> others(references.size());
  std::ranges::transform(references, others.begin(), units_of);
  const Units& closest = *std::ranges::min_element(others, {}, [&](const Units& other) {
    return std::pair(std::abs(std::ssize(other) - std::ssize(own)), other.size());
  });

  Counts counts;
  for (size_t order = 1; order <= kBleuOrders; ++order) {
    Ngrams allowed;
    for (const Units& other : others) {
      for (const auto& [ngram, count] : ngrams_of(other, order))
        allowed[ngram] = std::max(allowed[ngram], count);
    }
    counts.insert(counts.end(),
                  {places_for(own, order), count_matches(ngrams_of(own, order), allowed),
                   places_for(closest, order)});
  }
  return counts;
}

Bleu bleu_of(const Counts& counts) {
  Bleu bleu{.output_length = counts[kOutput], .reference_length = counts[kReference]};
  if (bleu.output_length < bleu.reference_length) {
    bleu.brevity_penalty =
        bleu.output_length == 0
            ? 0
            : std::exp(1 - count_at(counts, 1, kReference) / count_at(counts, 1, kOutput));
  }
  if (counts[kMatched] == 0) return bleu;
  double smoothed = 1;  // the matches granted to an order with none, halved for each
  double log_sum = 0;
  for (size_t order = 1; order <= kBleuOrders; ++order) {
    if (count_at(counts, order, kOutput) == 0) return bleu;
    double matched = count_at(counts, order, kMatched);
    if (matched == 0) matched = smoothed /= 2;
    bleu.precisions.at(order - 1) = 100 * matched / count_at(counts, order, kOutput);
    log_sum += std::log(matched / count_at(counts, order, kOutput));
  }
  bleu.score = 100 * bleu.brevity_penalty * std::exp(log_sum / kBleuOrders);
  return bleu;
}

Counts chrf_counts(std::string_view output, const References& references, bool lower) {
  const auto units_of = [&](std::string_view sentence) {
    Units units;
    for (const std::u32string& word : segment(sentence, Segmentation::spaces, lower)) units += word;
    return units;
  };
  const Units own = units_of(output);
  Counts best;
  for (const std::string_view reference : references) {
    const Units other = units_of(reference);
    Counts counts;
    for (size_t order = 1; order <= kChrfOrders; ++order) {
      const int64_t wanted = places_for(other, order);
      counts.insert(counts.end(),
                    {wanted == 0 ? 0 : places_for(own, order),
                     count_matches(ngrams_of(own, order), ngrams_of(other, order)), wanted});
    }
    if (best.empty() || chrf_of(counts) > chrf_of(best)) best = std::move(counts);
  }
  return best;
}

double chrf_of(const Counts& counts) {
  double precision = 0;
  double recall = 0;
  int orders = 0;
  for (size_t order = 1; order <= kChrfOrders; ++order) {
    if (count_at(counts, order, kOutput) == 0 || count_at(counts, order, kReference) == 0) continue;
    precision += count_at(counts, order, kMatched) / count_at(counts, order, kOutput);
    recall += count_at(counts, order, kMatched) / count_at(counts, order, kReference);
    ++orders;
  }
  if (precision + recall == 0) return 0;
  precision /= orders;
  recall /= orders;
  // Recall counts twice as much as precision.
  return 100 * (5 * precision * recall / (4 * precision + recall));
}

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

int64_t count_tokenised_lines(const Lines& text) {
  return std::ranges::count_if(text.lines,
                               [](const std::string& line) { return line.ends_with(" ."); });
}

}  // namespace headway::metrics
