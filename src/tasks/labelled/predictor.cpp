#include "tasks/labelled/predictor.h"

#include <algorithm>
#include <deque>
#include <future>

#include "base/fail.h"
#include "base/unicode.h"
#include "base/words.h"
#include "decode/sampling.h"
#include "tasks/labelled/truths.h"

namespace headway::labelled {
namespace {

constexpr size_t kItemsAtOnce = 16384;
constexpr int kMostEncodingThreads = 4;  // for the sake of memory
constexpr size_t kLongestAnswer = 30;    // in tokens

// -log(sigmoid(logit))
double surprise_at(double logit) {
  return std::max(-logit, 0.0) + std::log1p(std::exp(-std::abs(logit)));
}

Prediction likeliest(std::span<const float> logits, const std::vector<std::string>& names,
                     bool with_probabilities = false) {
  const size_t best = std::ranges::max_element(logits) - logits.begin();
  const double total = log_sum_exp(logits);
  Prediction prediction{names[best], std::exp(logits[best] - total)};
  for (size_t i = 0; with_probabilities && i < logits.size(); ++i)
    prediction.probabilities.push_back(std::exp(logits[i] - total));
  return prediction;
}

// Its probability is that of being right about every label.
Prediction likely_labels(const Model& model, std::span<const float> logits,
                         const std::vector<std::string>& names, bool with_probabilities) {
  const bool needs_one = model.field<int64_t>(kFewestLabels) > 0;
  const size_t best = std::ranges::max_element(logits) - logits.begin();
  Prediction prediction;
  double surprise = 0;
  double of_none = 0;
  for (size_t i = 0; i < logits.size(); ++i) {
    const bool is_on = logits[i] > 0 || (needs_one && i == best);
    if (is_on) prediction.labels.push_back(names[i]);
    surprise += surprise_at(is_on ? logits[i] : -logits[i]);
    of_none += surprise_at(-logits[i]);
    if (with_probabilities) prediction.probabilities.push_back(std::exp(-surprise_at(logits[i])));
  }
  const std::string& separator = model.field<std::string>(kLabelSeparator);
  prediction.text = join(prediction.labels, separator.empty() ? "|" : separator);
  prediction.probability = std::min(
      std::exp(-surprise) / (needs_one ? std::max(-std::expm1(-of_none), 1e-300) : 1), 1.0);
  return prediction;
}

// The span, of any window, whose start and end have the greatest sum of logits.
Prediction best_answer(std::string_view passage, std::span<const Reading> windows,
                       std::span<const Readout> readouts) {
  Prediction answer;
  double best = -HUGE_VAL;
  for (size_t i = 0; i < windows.size(); ++i) {
    const std::vector<Extent>& extents = windows[i].extents;
    const std::span starts = std::span(readouts[i].first).subspan(windows[i].passage_at);
    const std::span ends = std::span(readouts[i].second).subspan(windows[i].passage_at);
    const double total = log_sum_exp(readouts[i].first) + log_sum_exp(readouts[i].second);
    for (size_t first = 0; first < extents.size(); ++first) {
      for (size_t last = first; last < std::min(first + kLongestAnswer, extents.size()); ++last) {
        if (double{starts[first]} + ends[last] <= best) continue;
        best = double{starts[first]} + ends[last];
        const size_t begin = character_boundary(passage, extents[first].begin);
        size_t end = extents[last].end;
        while (character_boundary(passage, end) < end) ++end;
        answer = {std::string(trim(passage.substr(begin, end - begin))), std::exp(best - total)};
      }
    }
  }
  return answer;
}

// As the data spells them, where it has them.
std::vector<std::string> label_names(const Model& model, const LabelledData& data) {
  std::vector<std::string> names = names_in(model, kLabels);
  const std::vector<int32_t> numbers = match_labels(data, names, "that the model learned");
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (numbers[i] >= 0) names[numbers[i]] = data.labels[i];
  }
  return names;
}

void check_finite(std::span<const Readout> readouts) {
  const auto is_finite = [](float logit) { return std::isfinite(logit); };
  for (const auto& [first, second] : readouts) {
    if (!std::ranges::all_of(first, is_finite) || !std::ranges::all_of(second, is_finite))
      fail("the model's output is not finite");
  }
}

// Up to `threads` runs of items, side by side. For n-grams this is a third of predicting.
std::deque<Sequences> encode_next(const Model& model, const LabelledData& data, size_t first,
                                  int threads) {
  std::vector<std::future<Sequences>> jobs;
  for (; first < data.items.size() && std::ssize(jobs) < threads; first += kItemsAtOnce) {
    jobs.push_back(
        std::async(jobs.empty() ? std::launch::deferred : std::launch::async,
                   [&, first] { return encode_task(model, data, first, kItemsAtOnce); }));
  }
  std::deque<Sequences> encoded;
  for (std::future<Sequences>& job : jobs) encoded.push_back(job.get());
  return encoded;
}

}  // namespace

std::vector<Prediction> predictions_of(const Model& model, const LabelledData& data,
                                       const Sequences& sequences,
                                       std::span<const Readout> readouts, bool with_probabilities) {
  std::vector<Prediction> predictions;
  const Output output = data.columns.output;
  const std::vector<std::string> labels = label_names(model, data);
  for (size_t first = 0, count = 1; first < readouts.size(); first += count) {
    const size_t number = sequences.readings[first].item;
    if (!is_of_whole_text(output))
      count = std::ranges::equal_range(sequences.readings, number, {}, &Reading::item).size();
    const Item& item = data.items[number];
    const std::span own = readouts.subspan(first, count);
    if (output == Output::label) {
      predictions.push_back(likeliest(own[0].first, labels, with_probabilities));
    } else if (output == Output::labels) {
      predictions.push_back(likely_labels(model, own[0].first, labels, with_probabilities));
    } else if (output == Output::score) {
      const float score = own[0].first[0];
      predictions.push_back({.text = fmt::format("{}", score), .probability = NAN, .score = score});
    } else if (output == Output::choice) {
      std::vector<float> leads;
      for (const Readout& readout : own) leads.push_back(readout.first[1] - readout.first[0]);
      predictions.push_back(likeliest(leads, item.choices));
    } else {
      predictions.push_back(
          best_answer(item.texts[1], std::span(sequences.readings).subspan(first, count), own));
    }
  }
  return predictions;
}

Score score_truths(const Model& model, const LabelledData& data, const Sequences& sequences,
                   std::span<const Readout> readouts) {
  const Output output = data.columns.output;
  const Truths truths(model, data, false);
  const double deviation = spread_of(model).deviation;
  Score score;
  for (size_t i = 0; i < readouts.size(); ++i) {
    const Reading& reading = sequences.readings[i];
    const auto add = [&](const std::vector<float>& logits, size_t at) {
      const TokenId target = sequences.pairs[i].target[at];
      score.tokens += target < 0 ? 0 : 1;
      if (output == Output::score) {
        score.nats += std::pow((logits[0] - data.items[reading.item].score) / deviation, 2) / 2;
      } else if (output == Output::labels) {
        for (const float logit : logits) score.nats += surprise_at(-logit);
        for (const int32_t label : truths.labels_of(reading.item)) score.nats -= logits[label];
      } else {
        // One logit that is not finite has to show, even without a target.
        score.nats += target < 0 ? 0 * log_sum_exp(logits) : log_sum_exp(logits) - logits[target];
      }
    };
    add(readouts[i].first, reading.at);
    if (reading.end_at != reading.at) add(readouts[i].second, reading.end_at);
  }
  return score;
}

Predicted predict(const Model& model, Workspace& workspace, const LabelledData& data,
                  bool with_probabilities, const std::function<void(double)>& progressed) {
  Reader reader(model, workspace);
  Predicted all;
  const size_t items = data.items.size();
  const int threads = std::clamp(workspace.backend().host_threads(), 1, kMostEncodingThreads);
  std::deque<Sequences> encoded;
  for (size_t first = 0; first < items; first += kItemsAtOnce, encoded.pop_front()) {
    if (encoded.empty()) encoded = encode_next(model, data, first, threads);
    const Sequences& sequences = encoded.front();
    const std::vector<Readout> readouts = reader.read(sequences, [&](double done) {
      progressed((static_cast<double>(first) +
                  done * static_cast<double>(std::min(kItemsAtOnce, items - first))) /
                 static_cast<double>(items));
      return true;
    });
    check_finite(readouts);
    std::ranges::move(predictions_of(model, data, sequences, readouts, with_probabilities),
                      std::back_inserter(all.predictions));
    all.cut.add(sequences.cut);
    all.windowed.add(sequences.windowed);
  }
  return all;
}

}  // namespace headway::labelled
