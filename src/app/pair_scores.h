// Scoring a translator on pairs that are given.
#pragma once

#include "app/lines.h"

namespace headway::app {

// `files` are as in read_pairs. The loss is that of the targets, and the BLEU that of the model's
// own translations.
TextScore evaluate_pairs(LoadedModel& loaded, const std::vector<std::string>& files,
                         const EvalSettings& settings, Observer& observer);

// A pair whose sides do not belong together has many bits per byte.
void score_pair_lines(LoadedModel& loaded, const std::vector<std::string>& files,
                      const EvalSettings& settings, const OnLineScores& on_scores,
                      Observer& observer);

}  // namespace headway::app
