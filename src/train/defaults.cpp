#include "train/defaults.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/fail.h"
#include "base/numbers.h"

namespace headway {
namespace {

constexpr int64_t kDefaultBatchTokens = 1024;

}  // namespace

int64_t default_vocabulary(int64_t text_bytes) {
  return std::clamp<int64_t>(
      static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(text_bytes / 500))), 512,
      kDefaultVocabulary);
}

int64_t default_batch(int64_t context, int64_t micro_batches) {
  return round_up(std::clamp<int64_t>(kDefaultBatchTokens / context, 1, 32), micro_batches);
}

Architecture with_optimizer(Architecture architecture, const std::optional<std::string>& name) {
  if (name)
    apply_setting(architecture,
                  fmt::format("{}={}", kOptimizerSetting, default_optimizer(*name).name));
  return architecture;
}

Recipe choose_recipe(const Architecture& architecture, const Sizes& sizes,
                     const TrainOptions& options) {
  Settings settings = settings_of(architecture, sizes);
  const auto take = [&](const char* name, double& field) {
    if (settings.numbers.contains(name)) field = settings.numbers.at(name);
  };
  Recipe recipe;
  const std::string optimizer = settings.texts.emplace(kOptimizerSetting, "adamw").first->second;
  recipe.optimizer = default_optimizer(optimizer);
  if (optimizer == "adafactor") recipe.schedule.decay = "primer";
  if (has_memory(lower(architecture, sizes, Mode::training))) recipe.passage = kMemoryPassage;
  recipe.seconds = kDefaultSeconds;
  recipe.batch = default_batch(sizes.context, options.micro_batches.value_or(1));
  recipe.schedule.peak = default_rate(optimizer);
  take("train.lr", recipe.schedule.peak);
  take("train.beta1", recipe.optimizer.beta1);
  take("train.beta2", recipe.optimizer.beta2);
  take("train.weight_decay", recipe.optimizer.weight_decay);
  take("train.clip", recipe.optimizer.clip);
  take("train.warmup_share", recipe.schedule.warmup_share);
  take("train.epsilon", recipe.optimizer.epsilon);
  const auto take_count = [&](const char* name, auto& field, double lowest, double highest) {
    if (!settings.numbers.contains(name)) return;
    const double count = settings.numbers.at(name);
    if (!(count >= lowest && count <= highest) || count != std::floor(count))
      refuse("{} must be a whole number from {} to {}, not {}", name, lowest, highest, count);
    field = std::llround(count);
  };
  take_count("train.muon_iterations", recipe.optimizer.muon_iterations, 0, 20);
  take_count("train.warmup", recipe.schedule.warmup_steps, -1, 1e12);
  if (recipe.schedule.warmup_steps == -1) recipe.schedule.warmup_steps.reset();
  take_count("train.batch_tokens", recipe.batch_tokens, 0, 1 << 24);
  take_count("train.average", recipe.average, 1, kMostAveraged);
  if (settings.texts.contains("train.schedule"))
    recipe.schedule.decay = settings.texts.at("train.schedule");
  return with_options(recipe, options);
}

}  // namespace headway
