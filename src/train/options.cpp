#include "train/options.h"

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/words.h"

namespace headway {
namespace {

using nlohmann::json;

void check_range(std::string_view name, double value, double lowest, double above_highest) {
  if (!(value >= lowest && value < above_highest)) {
    refuse("{} must be at least {} and below {}, not {}", name, lowest, above_highest, value);
  }
}

// Calls visit(key, field) for each stored field but the optional warm-up.
template <typename AnyRecipe, typename Visit>
void for_each_field(AnyRecipe& recipe, const Visit& visit) {
  visit("files", recipe.files);
  visit("valid_files", recipe.valid_files);
  visit("expect_records", recipe.expect_records);
  visit("data_fingerprint", recipe.data_fingerprint);
  visit("holdout_share", recipe.holdout.share);
  visit("holdout_passage_bytes", recipe.holdout.passage_bytes);
  visit("holdout_whole_records", recipe.holdout.whole_records);
  visit("from", recipe.from);
  visit("from_competes", recipe.from_competes);
  visit("steps", recipe.steps);
  visit("seconds", recipe.seconds);
  visit("batch", recipe.batch);
  visit("accumulate", recipe.micro_batches);
  visit("seed", recipe.seed);
  visit("passage", recipe.passage);
  visit("optimizer", recipe.optimizer.name);
  visit("groups", recipe.optimizer.groups);
  visit("lr", recipe.schedule.peak);
  visit("schedule", recipe.schedule.decay);
  visit("final_lr_share", recipe.schedule.final_share);
  visit("beta1", recipe.optimizer.beta1);
  visit("beta2", recipe.optimizer.beta2);
  visit("epsilon", recipe.optimizer.epsilon);
  visit("weight_decay", recipe.optimizer.weight_decay);
  visit("clip", recipe.optimizer.clip);
  visit("valid_every", recipe.validate_every);
  visit("validations", recipe.validations);
  visit("patience", recipe.patience);
}

// The same for the fields that a stored run may lack. Their defaults say what such a run did.
template <typename AnyRecipe, typename Visit>
void for_each_later_field(AnyRecipe& recipe, const Visit& visit) {
  visit("muon_iterations", recipe.optimizer.muon_iterations);
  visit("warmup_share", recipe.schedule.warmup_share);
  visit("epochs", recipe.epochs);
  visit("excerpt", recipe.excerpt);
  visit("batch_tokens", recipe.batch_tokens);
  visit("average", recipe.average);
}

}  // namespace

Recipe with_options(Recipe recipe, const TrainOptions& options) {
  const auto take = [](auto& field, const auto& option) {
    if (option) field = *option;  // NOLINT(bugprone-optional-value-conversion): few are optional
  };
  if (options.steps && options.seconds) refuse("give --time or --steps, not both");
  if (options.steps || options.seconds) {
    recipe.steps = options.steps.value_or(0);
    recipe.seconds = options.seconds.value_or(0);
  }
  take(recipe.batch, options.batch);
  take(recipe.micro_batches, options.micro_batches);
  take(recipe.seed, options.seed);
  take(recipe.precision, options.precision);
  take(recipe.epochs, options.epochs);
  take(recipe.passage, options.passage);
  take(recipe.optimizer.name, options.optimizer);
  if (!options.groups.empty()) recipe.optimizer.groups = options.groups;
  take(recipe.schedule.peak, options.rate);
  take(recipe.schedule.decay, options.decay);
  take(recipe.schedule.final_share, options.final_rate_share);
  take(recipe.schedule.warmup_steps, options.warmup_steps);
  take(recipe.optimizer.beta1, options.beta1);
  take(recipe.optimizer.beta2, options.beta2);
  take(recipe.optimizer.weight_decay, options.weight_decay);
  take(recipe.optimizer.clip, options.clip);
  take(recipe.validate_every, options.validate_every);
  take(recipe.patience, options.patience);
  take(recipe.batch_tokens, options.batch_tokens);
  take(recipe.average, options.average);

  const std::string& decay = recipe.schedule.decay;
  if (decay != "linear" && decay != "trapezoid" && decay != "cosine" && decay != "inverse-root" &&
      decay != "primer")
    refuse("'{}' is not a schedule; choose linear, trapezoid, cosine, inverse-root or primer",
           decay);
  constexpr double kHuge = 1e38;
  check_range("the learning rate", recipe.schedule.peak, 0, kHuge);
  check_range("the number of epochs", recipe.epochs, 0, kHuge);
  check_range("the share of warm-up", recipe.schedule.warmup_share, 0, 1);
  check_range("epsilon", recipe.optimizer.epsilon, 1e-30, 1);
  check_range("beta1", recipe.optimizer.beta1, 0, 1);
  check_range("beta2", recipe.optimizer.beta2, 0, 1);
  check_range("the weight decay", recipe.optimizer.weight_decay, 0, kHuge);
  check_range("the clipping norm", recipe.optimizer.clip, 0, kHuge);
  if (!(recipe.schedule.final_share >= 0 && recipe.schedule.final_share <= 1)) {
    refuse("the final rate is a share of the peak, from 0 to 1, not {}",
           recipe.schedule.final_share);
  }
  return recipe;
}

std::string to_string(Precision precision) {
  return precision == Precision::bfloat16 ? "bfloat16" : "float32";
}

Precision parse_precision(const std::string& name) {
  if (name != "float32" && name != "bfloat16")
    refuse("'{}' is not a precision; choose float32 or bfloat16", name);
  return name == "bfloat16" ? Precision::bfloat16 : Precision::float32;
}

Precision choose_precision(std::optional<Precision> wanted, const Backend& backend) {
  if (wanted && !backend.has_precision(*wanted)) {
    refuse("this device ({}) has no {} products; leave out --precision", backend.description(),
           to_string(*wanted));
  }
  return wanted.value_or(backend.fastest_precision());
}

std::string describe_budget(const Recipe& recipe) {
  return recipe.steps > 0 ? plural(recipe.steps, "step") : format_duration(recipe.seconds);
}

std::string describe_batch(const Recipe& recipe) {
  std::vector<std::string> limits;
  if (recipe.batch > 0) limits.push_back(std::to_string(recipe.batch));
  if (recipe.batch_tokens > 0) limits.push_back(fmt::format("of {} tokens", recipe.batch_tokens));
  if (recipe.micro_batches > 1) limits.push_back(fmt::format("in {} parts", recipe.micro_batches));
  return join(limits, " ");
}

std::string to_json(const Recipe& recipe) {
  json stored = {{"warmup", nullptr}, {"precision", to_string(recipe.precision)}};
  const auto store = [&](const char* key, const auto& field) { stored[key] = field; };
  for_each_field(recipe, store);
  for_each_later_field(recipe, store);
  if (recipe.schedule.warmup_steps) stored["warmup"] = *recipe.schedule.warmup_steps;
  return stored.dump(-1, ' ', false, json::error_handler_t::replace);
}

Recipe parse_recipe(const std::string& json_text) {
  Recipe recipe;
  try {
    const json stored = json::parse(json_text);
    for_each_field(recipe, [&](const char* key, auto& field) { stored.at(key).get_to(field); });
    for_each_later_field(recipe,
                         [&](const char* key, auto& field) { field = stored.value(key, field); });
    recipe.precision = parse_precision(stored.value("precision", "float32"));
    if (!stored.at("warmup").is_null()) recipe.schedule.warmup_steps = stored.at("warmup");
  } catch (const json::exception& error) {
    refuse("the model's training settings cannot be read: {}", error.what());
  }
  return recipe;
}

}  // namespace headway
