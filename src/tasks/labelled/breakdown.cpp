#include "tasks/labelled/breakdown.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/fail.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/unicode.h"
#include "base/words.h"

namespace headway::labelled {
namespace {

constexpr size_t kMostMistakes = 20;
constexpr size_t kMostLabelsShown = 20;
constexpr size_t kMostConfusionsShown = 5;

double share_of(int64_t part, int64_t whole) {
  return whole == 0 ? NAN : 100 * static_cast<double>(part) / static_cast<double>(whole);
}

std::string percent_text(double value) {
  return std::isnan(value) ? "-" : fmt::format("{:.1f}", value);
}

// On one line, and with no code that a terminal would obey.
std::string shown_label(const std::string& label) {
  const bool is_plain = std::ranges::none_of(
      code_points(label), [](char32_t code) { return major_category(code) == 'C'; });
  return is_plain ? label : fmt::format("{:?}", label);
}

}  // namespace

double LabelScore::precision() const { return share_of(right, predicted); }
double LabelScore::recall() const { return share_of(right, examples); }

uint32_t key_of_item(const Item& item) {
  return static_cast<uint32_t>(hash64(join(item.texts, "\n")));
}

Breakdown break_down(const LabelledData& data, const std::vector<Prediction>& predictions,
                     const std::string& metric) {
  const Output output = data.columns.output;
  Breakdown breakdown{score_of(data, majority_of(data), metric)};
  if (!is_of_whole_text(output)) return breakdown;
  std::map<std::string, LabelScore> labels;
  std::map<std::pair<std::string, std::string>, int64_t> confusions;
  std::vector<std::pair<double, size_t>> wrong;  // by minus how badly
  for (size_t i = 0; i < predictions.size(); ++i) {
    const Prediction& own = predictions[i];
    const std::vector<std::string>& truths = data.items[i].truths;
    if (output == Output::score) {
      wrong.emplace_back(-std::abs(own.score - data.items[i].score), i);
      continue;
    }
    const std::span given =
        output == Output::labels ? std::span(own.labels) : std::span(&own.text, 1);
    for (const std::string& label : truths) ++labels[label].examples;
    for (const std::string& label : given) {
      ++labels[label].predicted;
      labels[label].right += std::ranges::count(truths, label);
    }
    if (std::ranges::is_permutation(given, truths)) continue;
    wrong.emplace_back(-own.probability, i);
    if (output == Output::label) ++confusions[{truths[0], own.text}];
  }
  for (const auto& [label, counts] : labels)
    breakdown.labels.push_back({label, counts.examples, counts.predicted, counts.right});
  for (const auto& [pair, count] : confusions)
    breakdown.confusions.push_back({pair.first, pair.second, count});
  std::ranges::stable_sort(breakdown.confusions, std::greater(), &Confusion::count);
  std::ranges::sort(wrong);
  wrong.resize(std::min(wrong.size(), kMostMistakes));
  for (const auto& [badness, i] : wrong) {
    const Prediction& own = predictions[i];
    breakdown.mistakes.push_back(
        {data.sheet.rows[i].place, key_of_item(data.items[i]), join(data.items[i].truths),
         output == Output::labels ? join(own.labels) : own.text, own.probability});
  }
  return breakdown;
}

std::string describe(const Breakdown& breakdown) {
  std::vector<LabelScore> shown = breakdown.labels;
  if (shown.empty()) return "";
  if (shown.size() > kMostLabelsShown) {
    std::ranges::stable_sort(shown, {}, [](const LabelScore& one) {
      return share_of(one.right, one.examples + one.predicted);
    });
    shown.resize(kMostLabelsShown);
  }
  std::string text = "examples  precision  recall  label\n";
  for (const LabelScore& one : shown) {
    text += fmt::format("{:>8}  {:>9}  {:>6}  {}\n", one.examples, percent_text(one.precision()),
                        percent_text(one.recall()), shown_label(one.label));
  }
  if (shown.size() < breakdown.labels.size())
    text += fmt::format("These are the worst of {} labels; --json has them all.\n",
                        breakdown.labels.size());
  std::vector<std::string> confusions;
  for (const auto& [truth, prediction, count] : breakdown.confusions) {
    if (confusions.size() < kMostConfusionsShown)
      confusions.push_back(
          fmt::format("{} taken for {} ({})", shown_label(truth), shown_label(prediction), count));
  }
  return confusions.empty() ? text
                            : text + "Commonest confusions: " + join(confusions, "; ") + "\n";
}

std::string to_json(const Breakdown& breakdown) {
  Json all = {{"majority", breakdown.majority},
              {"labels", Json::array()},
              {"confusions", Json::array()},
              {"mistakes", Json::array()}};
  for (const LabelScore& one : breakdown.labels) {
    all["labels"].push_back({{"label", one.label},
                             {"examples", one.examples},
                             {"predicted", one.predicted},
                             {"right", one.right},
                             {"precision", one.precision()},
                             {"recall", one.recall()}});
  }
  for (const auto& [truth, prediction, count] : breakdown.confusions)
    all["confusions"].push_back({{"truth", truth}, {"prediction", prediction}, {"count", count}});
  for (const auto& [place, key, truth, prediction, probability] : breakdown.mistakes) {
    all["mistakes"].push_back({{"place", place},
                               {"key", key},
                               {"truth", truth},
                               {"prediction", prediction},
                               {"probability", probability}});
  }
  return json_text(all);
}

Breakdown parse_breakdown(const std::string& json) {
  try {
    const Json all = Json::parse(json);
    Breakdown breakdown{all.at("majority")};
    for (const Json& one : all.at("labels"))
      breakdown.labels.push_back(
          {one.at("label"), one.at("examples"), one.at("predicted"), one.at("right")});
    for (const Json& one : all.at("confusions"))
      breakdown.confusions.push_back({one.at("truth"), one.at("prediction"), one.at("count")});
    for (const Json& one : all.at("mistakes")) {
      const Json& probability = one.at("probability");
      breakdown.mistakes.push_back({one.at("place"), one.at("key"), one.at("truth"),
                                    one.at("prediction"),
                                    probability.is_null() ? NAN : probability.get<double>()});
    }
    return breakdown;
  } catch (const Json::exception& error) {
    refuse("the stored validation results are damaged: {}", error.what());
  }
}

}  // namespace headway::labelled
