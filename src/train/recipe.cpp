#include "train/recipe.h"

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/words.h"
#include "cluster/agreement.h"
#include "train/optimizer.h"
#include "train/schedule.h"

namespace headway {
namespace {

using nlohmann::json;

template <typename AnyProvenance, typename Visit>
void for_each_provenance_field(AnyProvenance& provenance, const Visit& visit) {
  visit("files", provenance.files);
  visit("valid_files", provenance.valid_files);
  visit("include", provenance.include);
  visit("exclude", provenance.exclude);
  visit("encoding", provenance.encoding);
  visit("expect_records", provenance.expect_records);
  visit("detects_format", provenance.detects_format);
  visit("data_fingerprint", provenance.fingerprint);
  visit("holdout_share", provenance.holdout.share);
  visit("holdout_passage_bytes", provenance.holdout.passage_bytes);
  visit("holdout_whole_records", provenance.holdout.whole_records);
  visit("holdout_whole_lines", provenance.holdout.whole_lines);
  visit("holdout_by_content", provenance.holdout.by_content);
  visit("excerpt", provenance.excerpt);
  visit("from", provenance.from);
  visit("from_competes", provenance.from_competes);
  visit("objective", provenance.objective);
  visit("rehearses", provenance.rehearses);
}

std::string stored_key(const Setting& setting) {
  return std::string(setting.stored_as.empty() ? setting.name : setting.stored_as);
}

std::string describe_schedule(const Recipe& recipe) {
  if (recipe.schedule == "primer")
    return fmt::format("flat for {} steps, then inverse-root decay", flat_steps(recipe));
  return fmt::format("warm-up for {}, then {} decay",
                     recipe.warmup >= 0
                         ? fmt::format("{} steps", recipe.warmup)
                         : fmt::format("{:.3g}% of the budget", 100 * recipe.warmup_share),
                     recipe.schedule);
}

}  // namespace

TrainSettings settings_in(const Architecture& architecture, const Sizes& sizes) {
  const Settings values = settings_of(architecture, sizes);
  TrainSettings settings;
  for (const Setting& setting : all_settings()) {
    const std::string name = setting.definition();
    if (values.numbers.contains(name))
      give_number(settings, setting, values.numbers.at(name), name);
    if (values.texts.contains(name)) give_text(settings, setting, values.texts.at(name), name);
  }
  return settings;
}

Recipe settle(const TrainSettings& chosen) {
  check_settings(chosen);
  return overlay(default_recipe(chosen.optimizer.value_or(Recipe().optimizer)), chosen);
}

Architecture with_optimizer(Architecture architecture, const std::optional<std::string>& name) {
  if (name)
    apply_setting(architecture,
                  fmt::format("{}={}", kOptimizerSetting, default_recipe(*name).optimizer));
  return architecture;
}

std::string assignment(const Setting& setting, const SettingValue& value) {
  return fmt::format("{}={}", setting.definition(), to_string(value));
}

Precision precision_of(const Recipe& recipe) {
  return recipe.precision == "bfloat16" ? Precision::bfloat16 : Precision::float32;
}

std::string choose_precision(const std::optional<std::string>& wanted, const Backend& backend,
                             const Cluster& ranks) {
  const Precision own = wanted ? precision_of({.precision = *wanted}) : backend.fastest_precision();
  if (wanted && !backend.has_precision(own)) {
    refuse("this device ({}) has no {} products; leave out --precision", backend.description(),
           *wanted);
  }
  return on_any(ranks, own == Precision::float32) ? "float32" : "bfloat16";
}

// A number that stands for "none" is stored as null.
std::string to_json(const Training& training) {
  json stored;
  for_each_provenance_field(training.provenance,
                            [&](const char* key, const auto& field) { stored[key] = field; });
  for (const Setting& setting : all_settings()) {
    if (!setting.is_stored()) continue;
    json& entry = stored[stored_key(setting)];
    std::visit([&](const auto& value) { entry = value; }, setting.get(training.recipe));
    if (entry == -1) entry = nullptr;
  }
  return stored.dump(-1, ' ', false, json::error_handler_t::replace);
}

// A run that was stored before a setting existed did what its default says.
Training parse_training(const std::string& json_text) {
  Training training;
  try {
    const json stored = json::parse(json_text);
    const auto read = [&](const std::string& key, auto& field) {
      if (stored.contains(key) && !stored.at(key).is_null()) stored.at(key).get_to(field);
    };
    for_each_provenance_field(training.provenance, read);
    for (const Setting& setting : all_settings()) {
      SettingValue value = setting.usual();
      std::visit([&](auto& field) { read(stored_key(setting), field); }, value);
      setting.set(training.recipe, value);
    }
  } catch (const json::exception& error) {
    refuse("the model's training settings cannot be read: {}", error.what());
  }
  return training;
}

std::string describe_budget(const Recipe& recipe) {
  return recipe.steps > 0 ? plural(recipe.steps, "step") : format_duration(recipe.time);
}

std::string describe_batch(const Recipe& recipe) {
  std::vector<std::string> limits;
  if (recipe.batch > 0) limits.push_back(std::to_string(recipe.batch));
  if (recipe.batch_tokens > 0) limits.push_back(fmt::format("of {} tokens", recipe.batch_tokens));
  if (recipe.accumulate > 1) limits.push_back(fmt::format("in {} parts", recipe.accumulate));
  return join(limits, " ");
}

void describe_recipe(const Recipe& recipe, int64_t context, Logger& logger) {
  const std::string epochs =
      fmt::format(", or {} epoch{} if that is less", round_to_digits(recipe.epochs, 3),
                  recipe.epochs == 1 ? "" : "s");
  logger.note("budget", fmt::format("{}{}; batch {}, context {}, seed {}", describe_budget(recipe),
                                    recipe.epochs > 0 ? epochs : "", describe_batch(recipe),
                                    context, recipe.seed));
  logger.note("optimizer", describe_optimizer(recipe));
  logger.note("schedule", describe_schedule(recipe));

  // Any other row is listed as it stands, unless it has its default.
  Recipe others = recipe;
  for (const char* name : {"batch", "batch_tokens", "optimizer", "group", "lr", "schedule",
                           "warmup", "warmup_share", "beta1", "beta2", "weight_decay", "clip"})
    find_setting(name)->set(others, find_setting(name)->usual());
  if (recipe.frozen_weights == "q8")
    logger.note("frozen", "the layers are multiplied in 8 bits, and saved as they came");
  if (recipe.optimizer != "muon") others.muon_iterations = Recipe().muon_iterations;
  std::vector<std::string> listed;
  for (const Setting& setting : all_settings()) {
    if (setting.scope == Scope::recipe && setting.get(others) != setting.usual())
      listed.push_back(fmt::format("{} {}", setting.name, to_string(setting.get(others))));
  }
  if (!listed.empty()) logger.note("settings", join(listed));
}

}  // namespace headway
