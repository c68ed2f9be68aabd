// A task's metrics, with their uncertainty. All are percentages.
#pragma once

#include "metrics/tally.h"
#include "tasks/labelled/items.h"

namespace headway::labelled {

struct Prediction {
  std::string text{};  // a label as the data spells it, a choice, or an answer
  double probability = 0;
};

// As SQuAD compares answers: in lower case, without ASCII punctuation or articles.
std::string normalise_answer(std::string_view answer);
double token_f1(std::string_view answer, std::string_view truth);  // from 0 to 1

// The benchmark's, or the usual ones for the kind of task. The first is the one that matters most.
std::vector<std::string> metric_names(const LabelledData& data);
double score_of(const LabelledData& data, const std::vector<Prediction>& predictions,
                const std::string& metric);

struct TaskScore {
  std::string name;
  double value = 0;
  double standard_error = 0;  // by a bootstrap over examples, or for MultiRC over questions
  double majority = 0;        // of always giving the file's most frequent label, choice or answer
  std::optional<metrics::Difference> from_baseline{};
};

// With another model's predictions as `baseline`, each score has a paired test.
std::vector<TaskScore> score_task(const LabelledData& data,
                                  const std::vector<Prediction>& predictions,
                                  const std::vector<Prediction>& baseline, uint64_t seed);

}  // namespace headway::labelled
