// Scoring each line or record of a file on its own.
#pragma once

#include "app/loaded_model.h"
#include "app/observer.h"

namespace headway::app {

// Is given some more lines, in order.
using OnLineScores = std::function<void(std::span<const LineScore>)>;

// A line is scored with its line end, and a record with the token that ends a document.
// `files` is one, or for a translator, as in pair_scores.h.
void score_lines(LoadedModel& loaded, const std::vector<std::string>& files,
                 const EvalSettings& settings, const OnLineScores& on_scores, Observer& observer);

LineScores score_lines(LoadedModel& loaded, const std::vector<std::string>& files,
                       const EvalSettings& settings, Observer& observer);

}  // namespace headway::app
