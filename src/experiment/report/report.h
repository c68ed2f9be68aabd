// The files that show a race or a training run, finished or not.
#pragma once

#include <string>

#include "experiment/compare/analysis.h"
#include "train/train.h"

namespace headway {

std::string race_text(const Race& race, const Analysis& analysis);
std::string race_json(const Race& race, const Analysis& analysis);
std::string race_page(const Race& race, const Analysis& analysis);

// Writes the page, the JSON and the two CSV files into `folder`.
void write_race_files(const fs::path& folder, const Race& race, const Analysis& analysis);

// For the folder that `train` writes.
std::string run_page(const fs::path& folder);
std::string run_json(const TrainResult& result, const fs::path& out);

// Lines about a run that is going on.
std::string describe_progress(const Progress& progress);
std::string describe_validation(const Score& score, const Task& task, bool is_best);
// Such as "1.2345 bits per byte" or "BLEU 31.20".
std::string describe_quality(const Score& score, const Task& task);

}  // namespace headway
