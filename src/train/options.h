// What a user asks of a run, and the recipe that it is settled into.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "data/holdout.h"
#include "train/optimizer.h"
#include "train/schedule.h"

namespace headway {

// Whatever is absent or empty is chosen.
struct TrainOptions {
  std::vector<std::string> files;
  std::vector<std::string> valid_files;
  std::vector<std::string> text_fields;
  // In place of `files`: two parallel files, one that holds both sides, or trees.
  std::string source;
  std::string target;
  std::string pairs;
  std::string trees;
  std::string valid_source;
  std::string valid_target;
  std::string objective;  // for `files`: "next", "spans" or "masked"
  std::string normalize;  // "nfc" or "none"
  fs::path out;
  fs::path cache_folder;
  fs::path from;
  fs::path tensorboard;
  bool resume = false;
  bool overwrite = false;

  std::string architecture;
  std::vector<std::string> settings;  // name=value
  std::string tokenizer;
  std::optional<int64_t> vocab;
  std::optional<int64_t> context;

  std::optional<int64_t> steps;
  std::optional<double> seconds;
  std::optional<int64_t> batch;
  std::optional<int64_t> batch_tokens;
  std::optional<int64_t> micro_batches;
  std::optional<uint64_t> seed;
  std::optional<int64_t> passage;
  std::optional<Precision> precision;
  std::optional<double> epochs;
  std::optional<std::string> optimizer;
  std::vector<std::string> groups;
  std::optional<double> rate;
  std::optional<std::string> decay;
  std::optional<double> final_rate_share;
  std::optional<int64_t> warmup_steps;
  std::optional<double> beta1;
  std::optional<double> beta2;
  std::optional<double> weight_decay;
  std::optional<double> clip;
  std::optional<int64_t> validate_every;
  std::optional<int64_t> patience;
  std::optional<int64_t> average;
  double checkpoint_seconds = 120;
  std::function<void()> while_reading;  // see Text
};

// Stored with the model, so that a resumed run continues as it began.
struct Recipe {
  std::vector<std::string> files;
  std::vector<std::string> valid_files;
  bool expect_records = false;  // see TextFormat
  std::string data_fingerprint;
  Holdout holdout;
  std::string from;
  bool from_competes = false;  // whether the inherited weights may stay the best

  int64_t steps = 0;  // exactly one of these two is the budget
  double seconds = 0;
  double epochs = 0;   // if not 0, the run also ends after reading the text this often
  double excerpt = 1;  // the share of the text that is read at all
  Precision precision = Precision::float32;
  int64_t batch = 0;
  int64_t batch_tokens = 0;  // for pairs; then either of the two may be 0, for no limit
  int64_t micro_batches = 1;
  uint64_t seed = 1;
  int64_t passage = 1;  // see DataOrder
  Schedule schedule;
  Optimizer optimizer;
  int64_t validate_every = 0;  // steps; 0 lets the trainer choose
  int64_t validations = 0;     // if not 0, this many, evenly over the budget
  int64_t patience = 3;  // validations without a new best before stopping early; 0 never stops
  int64_t average = 1;   // the model is the mean of the weights at this many validations

  bool operator==(const Recipe&) const = default;
};

// `recipe` with every option that was given put in. Throws on a value out of range.
Recipe with_options(Recipe recipe, const TrainOptions& options);

std::string to_string(Precision precision);
Precision parse_precision(const std::string& name);
// The one that was asked for, which the device must have, or else its fastest.
Precision choose_precision(std::optional<Precision> wanted, const Backend& backend);

// Such as "30.0s" or "500 steps".
std::string describe_budget(const Recipe& recipe);
// Such as "8" or "of 1024 tokens in 2 parts".
std::string describe_batch(const Recipe& recipe);

std::string to_json(const Recipe& recipe);
Recipe parse_recipe(const std::string& json_text);

}  // namespace headway
