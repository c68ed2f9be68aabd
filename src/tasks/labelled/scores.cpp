#include "tasks/labelled/scores.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "base/words.h"
#include "tokenize/imported/characters.h"

namespace headway::labelled {
namespace {

constexpr int kResamples = 2000;
constexpr double kWholeF1 = 1e9;  // a tally is of whole numbers

// The places in a tally's counts. Then, for each label: its hits, and its predictions plus its
// truths.
enum Count : uint8_t { kItems, kRight, kGroups, kRightGroups, kMatches, kOverlap, kByLabel };

std::vector<std::string> answer_words(std::string_view answer) {
  std::u32string text = lower_case(code_points(answer));
  std::erase_if(
      text, [](char32_t code) { return code < 128 && std::ispunct(static_cast<int>(code)) != 0; });
  const auto in_word = [](char32_t code) {
    return major_category(code) == 'L' || major_category(code) == 'N';
  };
  std::vector<std::string> words(1);
  for (auto at = text.begin(); at != text.end();) {
    const auto end = in_word(*at) ? std::find_if_not(at, text.end(), in_word) : at + 1;
    const std::u32string_view run(at, end);
    at = end;
    if (run == U"a" || run == U"an" || run == U"the" || is_white_space(run[0])) {
      words.emplace_back();
      continue;
    }
    for (const char32_t code : run) append_character(code, words.back());
  }
  std::erase(words, "");
  return words;
}

void count_item(const LabelledData& data, const Item& item, const std::string& predicted,
                metrics::Counts& counts) {
  const bool right = std::ranges::count(item.truths, predicted) > 0;
  counts[kItems] += 1;
  counts[kRight] += right ? 1 : 0;
  counts[kRightGroups] *= right ? 1 : 0;
  for (size_t label = 0; label < data.labels.size(); ++label) {
    const int mentions =
        (predicted == data.labels[label] ? 1 : 0) + (item.truths[0] == data.labels[label] ? 1 : 0);
    counts[kByLabel + 2 * label] += mentions / 2;
    counts[kByLabel + 2 * label + 1] += mentions;
  }
  if (data.columns.output == Output::label) return;
  double overlap = 0;
  for (const std::string& truth : item.truths)
    overlap = std::max(overlap, token_f1(predicted, truth));
  counts[kOverlap] += std::llround(overlap * kWholeF1);
  counts[kMatches] +=
      std::ranges::count(item.truths, normalise_answer(predicted), normalise_answer) > 0 ? 1 : 0;
}

// MultiRC's answers to one question make one entry.
metrics::Tally tally_of(const LabelledData& data, const std::vector<Prediction>& predictions) {
  const std::vector<Row>& rows = data.sheet.rows;
  const bool grouped = data.sheet.benchmark == "multirc";
  const size_t group = grouped ? data.sheet.require("group") : 0;
  metrics::Tally tally;
  for (size_t i = 0; i < data.items.size(); ++i) {
    if (!grouped || i == 0 || rows[i].cells[group] != rows[i - 1].cells[group]) {
      metrics::Counts& counts = tally.emplace_back(kByLabel + 2 * data.labels.size());
      counts[kGroups] = counts[kRightGroups] = 1;
    }
    count_item(data, data.items[i], predictions[i].text, tally.back());
  }
  return tally;
}

double percent(int64_t part, int64_t whole) {
  return whole == 0 ? 0 : 100 * static_cast<double>(part) / static_cast<double>(whole);
}

double metric_of(const std::string& name, const metrics::Counts& counts) {
  if (name == "accuracy") return percent(counts[kRight], counts[kItems]);
  if (name == "question_exact_match") return percent(counts[kRightGroups], counts[kGroups]);
  if (name == "exact_match") return percent(counts[kMatches], counts[kItems]);
  if (name == "token_f1") return percent(counts[kOverlap], counts[kItems]) / kWholeF1;
  // "f1" is that of the last label. A label that neither side has takes no part in the mean.
  double sum = 0;
  double labels = 0;
  for (size_t at = name == "f1" ? counts.size() - 2 : size_t{kByLabel}; at < counts.size();
       at += 2) {
    sum += percent(2 * counts[at], counts[at + 1]);
    labels += counts[at + 1] > 0 ? 1 : 0;
  }
  return sum / std::max(labels, 1.0);
}

std::vector<Prediction> majority_of(const LabelledData& data) {
  const bool by_place = data.columns.output == Output::choice;
  std::map<std::pair<size_t, std::string>, int64_t> counts;
  for (const Item& item : data.items) {
    for (const std::string& truth : std::set(item.truths.begin(), item.truths.end()))
      ++counts[{std::ranges::find(item.choices, truth) - item.choices.begin(),
                by_place ? "" : truth}];
  }
  const auto [place, text] =
      std::ranges::max_element(counts, {}, [](const auto& one) { return one.second; })->first;
  std::vector<Prediction> predictions;
  predictions.reserve(data.items.size());
  for (const Item& item : data.items)
    predictions.push_back(
        {by_place ? item.choices[std::min(place, item.choices.size() - 1)] : text});
  return predictions;
}

double deviation_of(const std::vector<double>& values) {
  const auto count = static_cast<double>(values.size());
  const double mean = std::reduce(values.begin(), values.end()) / count;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return std::sqrt(squares / (count - 1));
}

}  // namespace

std::string normalise_answer(std::string_view answer) { return join(answer_words(answer), " "); }

double token_f1(std::string_view answer, std::string_view truth) {
  std::vector<std::string> own = answer_words(answer);
  std::vector<std::string> wanted = answer_words(truth);
  std::ranges::sort(own);
  std::ranges::sort(wanted);
  std::vector<std::string> common;
  std::ranges::set_intersection(own, wanted, std::back_inserter(common));
  return percent(2 * std::ssize(common), std::ssize(own) + std::ssize(wanted)) / 100;
}

std::vector<std::string> metric_names(const LabelledData& data) {
  if (data.benchmark != nullptr) return data.benchmark->metrics;
  if (data.columns.output == Output::span) return {"token_f1", "exact_match"};
  if (data.columns.output == Output::choice) return {"accuracy"};
  return {"accuracy", "macro_f1"};
}

double score_of(const LabelledData& data, const std::vector<Prediction>& predictions,
                const std::string& metric) {
  return metric_of(metric, metrics::total_of(tally_of(data, predictions)));
}

std::vector<TaskScore> score_task(const LabelledData& data,
                                  const std::vector<Prediction>& predictions,
                                  const std::vector<Prediction>& baseline, uint64_t seed) {
  std::vector<TaskScore> scores;
  for (const std::string& name : metric_names(data)) {
    const auto resample = [&](const std::vector<Prediction>& of) {
      return metrics::resampled_scores(
          tally_of(data, of),
          [&](const metrics::Counts& counts) { return metric_of(name, counts); }, kResamples, seed);
    };
    const std::vector<double> own = resample(predictions);
    TaskScore score{name, score_of(data, predictions, name), deviation_of(own),
                    score_of(data, majority_of(data), name)};
    if (!baseline.empty())
      score.from_baseline = metrics::paired_difference(score.value - score_of(data, baseline, name),
                                                       own, resample(baseline));
    scores.push_back(score);
  }
  return scores;
}

}  // namespace headway::labelled
