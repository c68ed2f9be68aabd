// A task's metrics, with their uncertainty. All are percentages, but for the errors of scores.
#pragma once

#include "metrics/tally.h"
#include "tasks/labelled/items.h"

namespace headway::labelled {

struct Prediction {
  std::string text{};  // a label as the data spells it, a choice, an answer, or either of the next
  double probability = 0;  // NaN for a score
  double score = 0;
  std::vector<std::string> labels{};    // of several
  std::vector<double> probabilities{};  // of all the model's labels, if they were asked for
};

// As SQuAD compares answers: in lower case, without ASCII punctuation or articles.
std::string normalise_answer(std::string_view answer);
double token_f1(std::string_view answer, std::string_view truth);  // from 0 to 1

// The benchmark's, or the usual ones for the kind of task. The first is the one that matters most.
std::vector<std::string> metric_names(const LabelledData& data);
double score_of(const LabelledData& data, const std::vector<Prediction>& predictions,
                const std::string& metric);

// For each item, the file's most frequent label, choice or answer, with any other label that most
// items have, or its mean score.
std::vector<Prediction> majority_of(const LabelledData& data);

struct TaskScore {
  std::string name;
  double value = 0;
  double standard_error = 0;  // by a bootstrap over examples, or for MultiRC over questions
  double majority = 0;
  std::optional<metrics::Difference> from_baseline{};
};

// With another model's predictions as `baseline`, each score has a paired test.
std::vector<TaskScore> score_task(const LabelledData& data,
                                  const std::vector<Prediction>& predictions,
                                  const std::vector<Prediction>& baseline, uint64_t seed);

}  // namespace headway::labelled
