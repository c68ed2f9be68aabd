#include "tasks/labelled/predictor.h"

#include <algorithm>
#include <map>

#include "base/fail.h"
#include "base/unicode.h"
#include "decode/sampling.h"
#include "model/batch_input.h"
#include "tasks/bucketed.h"

namespace headway::labelled {
namespace {

constexpr int64_t kPredictedTokensInABatch = 1024;
constexpr size_t kLongestAnswer = 30;  // in tokens

// The logits at a reading's two places.
struct Readout {
  std::vector<float> first;
  std::vector<float> second;
};

// Empty if it was told to stop.
std::vector<Readout> read_out(const Model& model, Workspace& workspace, const Sequences& sequences,
                              const std::function<bool(double)>& keep_going) {
  const PairBatches batches(sequences.pairs, {.tokens = kPredictedTokensInABatch});
  std::vector<Readout> readouts(sequences.pairs.size());
  PairShape latest;
  Shape shape;
  Program program;
  for (int64_t number = 0; number < batches.size(); ++number) {
    if (keep_going &&
        !keep_going(static_cast<double>(number) / static_cast<double>(batches.size())))
      return {};
    const auto [own, members] = batches.in_order(number);
    if (std::exchange(latest, own) != own) {
      const Graph graph = lower(model.architecture, sizes_for(model, own), Mode::inference);
      shape = graph[graph.output(kLogitsOutput)].shape;
      program = load_output(graph, kLogitsOutput, workspace);
    }
    Batch batch(own.rows, shape[kTime], shape[kTime]);
    fill_pairs(sequences.pairs, members, layout_for(model), batch);
    write_batch(program, batch);
    program.run();
    std::vector<float> logits(shape.size());
    program.read(kLogitsOutput, logits);
    for (size_t row = 0; row < members.size(); ++row) {
      const auto at = [&](size_t place) {
        const std::span found =
            std::span(logits).subspan((row * shape[kTime] + place) * shape.width(), shape.width());
        return std::vector(found.begin(), found.end());
      };
      const Reading& reading = sequences.readings[members[row]];
      readouts[members[row]] = {at(reading.at), at(reading.end_at)};
    }
  }
  return readouts;
}

Prediction likeliest(std::span<const float> logits, const std::vector<std::string>& names) {
  const size_t best = std::ranges::max_element(logits) - logits.begin();
  return {names[best], std::exp(logits[best] - log_sum_exp(logits))};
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

Score score_targets(const Sequences& sequences, const std::vector<Readout>& readouts) {
  Score score;
  for (size_t i = 0; i < readouts.size(); ++i) {
    const auto add = [&](const std::vector<float>& logits, size_t at) {
      const TokenId target = sequences.pairs[i].target[at];
      // One logit that is not finite has to show, even without targets.
      score.nats += target < 0 ? 0 * log_sum_exp(logits) : log_sum_exp(logits) - logits[target];
      score.tokens += target < 0 ? 0 : 1;
    };
    const Reading& reading = sequences.readings[i];
    add(readouts[i].first, reading.at);
    if (reading.end_at != reading.at) add(readouts[i].second, reading.end_at);
  }
  return score;
}

}  // namespace

std::optional<Predicted> predict(const Model& model, Workspace& workspace, const LabelledData& data,
                                 const Sequences& sequences,
                                 const std::function<bool(double)>& keep_going) {
  const std::vector<Readout> readouts = read_out(model, workspace, sequences, keep_going);
  if (readouts.empty()) return std::nullopt;
  Predicted result{{}, score_targets(sequences, readouts)};
  const std::vector<std::string> labels = label_names(model, data);
  for (size_t first = 0, count = 0; first < readouts.size(); first += count) {
    const size_t number = sequences.readings[first].item;
    count = std::ranges::equal_range(sequences.readings, number, {}, &Reading::item).size();
    const Item& item = data.items[number];
    const std::span own = std::span(readouts).subspan(first, count);
    if (data.columns.output == Output::label) {
      result.predictions.push_back(likeliest(own[0].first, labels));
    } else if (data.columns.output == Output::choice) {
      std::vector<float> leads;
      for (const Readout& readout : own) leads.push_back(readout.first[1] - readout.first[0]);
      result.predictions.push_back(likeliest(leads, item.choices));
    } else {
      result.predictions.push_back(
          best_answer(item.texts[1], std::span(sequences.readings).subspan(first, count), own));
    }
  }
  return result;
}

}  // namespace headway::labelled
