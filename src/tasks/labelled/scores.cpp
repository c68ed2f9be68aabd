#include "tasks/labelled/scores.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "base/words.h"
#include "metrics/regression.h"
#include "tasks/labelled/truths.h"
#include "tokenize/imported/characters.h"

namespace headway::labelled {
namespace {

constexpr int kResamples = 2000;
constexpr double kWholeF1 = 1e9;  // a tally is of whole numbers

// The places in a tally's counts. Then, for each label: its hits, and its predictions plus its
// truths.
enum Count : uint8_t {
  kItems,
  kRight,
  kGroups,
  kRightGroups,
  kMatches,
  kOverlap,
  kStrays,
  kByLabel
};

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

using LabelNumbers = std::map<std::string_view, size_t>;

void count_item(Output output, const LabelNumbers& numbers, const Item& item,
                const Prediction& prediction, metrics::Counts& counts) {
  const std::string& predicted = prediction.text;
  const std::span given =
      output == Output::labels ? std::span(prediction.labels) : std::span(&predicted, 1);
  const bool right = output == Output::labels ? std::ranges::is_permutation(given, item.truths)
                                              : std::ranges::count(item.truths, predicted) > 0;
  counts[kItems] += 1;
  counts[kRight] += right ? 1 : 0;
  counts[kRightGroups] *= right ? 1 : 0;
  if (is_of_whole_text(output)) {
    for (const std::string& label : item.truths) ++counts[kByLabel + 2 * numbers.at(label) + 1];
    for (const std::string& label : given) {
      // A label that the file lacks counts only against the precision of all together.
      const auto known = numbers.find(label);
      ++counts[known == numbers.end() ? size_t{kStrays} : kByLabel + 2 * known->second + 1];
      if (known != numbers.end())
        counts[kByLabel + 2 * known->second] += std::ranges::count(item.truths, label);
    }
    return;
  }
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
  LabelNumbers numbers;
  for (const std::string& label : data.labels) numbers.emplace(label, &label - data.labels.data());
  metrics::Tally tally;
  for (size_t i = 0; i < data.items.size(); ++i) {
    if (!grouped || i == 0 || rows[i].cells[group] != rows[i - 1].cells[group]) {
      metrics::Counts& counts = tally.emplace_back(kByLabel + 2 * data.labels.size());
      counts[kGroups] = counts[kRightGroups] = 1;
    }
    count_item(data.columns.output, numbers, data.items[i], predictions[i], tally.back());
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
  if (name == "micro_f1") {
    int64_t hits = 0;
    int64_t mentions = counts[kStrays];
    for (size_t at = kByLabel; at < counts.size(); at += 2) {
      hits += counts[at];
      mentions += counts[at + 1];
    }
    return percent(2 * hits, mentions);
  }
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

// A tally, and any of the task's metrics of its counts.
struct Tallied {
  metrics::Tally tally;
  std::function<double(const std::string&, const metrics::Counts&)> metric = metric_of;

  [[nodiscard]] double value(const std::string& name) const {
    return metric(name, metrics::total_of(tally));
  }
  [[nodiscard]] std::vector<double> resampled(const std::string& name, uint64_t seed) const {
    return metrics::resampled_scores(
        tally, [&](const metrics::Counts& counts) { return metric(name, counts); }, kResamples,
        seed);
  }
};

Tallied tallied(const LabelledData& data, const std::vector<Prediction>& predictions) {
  if (data.columns.output != Output::score) return {tally_of(data, predictions)};
  const auto [mean, deviation] = spread_of(data);
  std::vector<double> given;
  std::vector<double> wanted;
  for (size_t i = 0; i < predictions.size(); ++i) {
    given.push_back((predictions[i].score - mean) / deviation);
    wanted.push_back((data.items[i].score - mean) / deviation);
  }
  return {metrics::tally_scores(given, wanted),
          [unit = deviation](const std::string& name, const metrics::Counts& counts) {
            const metrics::Fit fit = metrics::fit_of(counts);
            return name == "rmse"  ? unit * fit.root_mean_square_error
                   : name == "mae" ? unit * fit.mean_absolute_error
                                   : 100 * (name == "r_squared" ? fit.r_squared
                                            : name == "pearson" ? fit.pearson
                                                                : fit.spearman);
          }};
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
  if (data.columns.output == Output::score)
    return {"r_squared", "pearson", "spearman", "rmse", "mae"};
  if (data.columns.output == Output::labels) return {"micro_f1", "macro_f1", "accuracy"};
  return {"accuracy", "macro_f1"};
}

double score_of(const LabelledData& data, const std::vector<Prediction>& predictions,
                const std::string& metric) {
  return tallied(data, predictions).value(metric);
}

std::vector<Prediction> majority_of(const LabelledData& data) {
  if (data.columns.output == Output::score || data.columns.output == Output::labels) {
    Prediction usual{.score = spread_of(data).mean};
    const std::vector<int64_t> by_label = count_labels(data);
    for (size_t i = 0; i < by_label.size(); ++i) {
      if (2 * by_label[i] > std::ssize(data.items) || by_label[i] == std::ranges::max(by_label))
        usual.labels.push_back(data.labels[i]);
    }
    return {data.items.size(), usual};
  }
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

std::vector<TaskScore> score_task(const LabelledData& data,
                                  const std::vector<Prediction>& predictions,
                                  const std::vector<Prediction>& baseline, uint64_t seed) {
  const Tallied own = tallied(data, predictions);
  const Tallied usual = tallied(data, majority_of(data));
  const Tallied other = baseline.empty() ? Tallied() : tallied(data, baseline);
  std::vector<TaskScore> scores;
  for (const std::string& name : metric_names(data)) {
    const std::vector<double> resampled = own.resampled(name, seed);
    TaskScore score{name, own.value(name), deviation_of(resampled), usual.value(name)};
    if (!baseline.empty())
      score.from_baseline = metrics::paired_difference(score.value - other.value(name), resampled,
                                                       other.resampled(name, seed));
    scores.push_back(score);
  }
  return scores;
}

}  // namespace headway::labelled
