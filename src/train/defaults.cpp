#include "train/defaults.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "support/fail.h"
#include "support/numbers.h"

namespace headway {
namespace {

constexpr double kDefaultSeconds = 300;
constexpr int64_t kDefaultBatchTokens = 1024;

struct Size {
  int width;
  int depth;

  [[nodiscard]] double parameters() const {
    return 12.0 * depth * width * width + static_cast<double>(kDefaultVocabulary * width);
  }
};

constexpr std::array<Size, 8> kSizes = {
    {{64, 2}, {96, 2}, {128, 3}, {192, 4}, {256, 4}, {384, 6}, {512, 8}, {768, 12}}};

// How many tokens the budget is worth, at a nominal speed: the choice must not depend on timing.
double tokens_in_budget(const TrainOptions& options, const Size& size, int64_t context,
                        int threads) {
  constexpr double kFlopsPerThread = 5e10;
  if (options.steps) {
    return static_cast<double>(*options.steps) *
           static_cast<double>(options.batch.value_or(default_batch(context, 1)) * context);
  }
  return options.seconds.value_or(kDefaultSeconds) * threads * kFlopsPerThread /
         (6 * size.parameters());
}

}  // namespace

int64_t default_vocabulary(int64_t text_bytes) {
  return std::clamp<int64_t>(
      static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(text_bytes / 500))), 512,
      kDefaultVocabulary);
}

int64_t default_batch(int64_t context, int64_t micro_batches) {
  return round_up(std::clamp<int64_t>(kDefaultBatchTokens / context, 1, 32), micro_batches);
}

std::vector<std::string> default_size(const TrainOptions& options, int64_t train_tokens,
                                      int64_t context, int threads) {
  constexpr double kTokensPerParameter = 5;
  const auto text = static_cast<double>(train_tokens);
  Size chosen = kSizes.front();
  for (const Size& size : kSizes) {
    const bool affordable = tokens_in_budget(options, size, context, threads) >=
                            kTokensPerParameter * size.parameters();
    if (affordable && size.parameters() <= 4 * text) chosen = size;
  }
  const double epochs = tokens_in_budget(options, chosen, context, threads) / text;
  return {fmt::format("width={}", chosen.width), fmt::format("depth={}", chosen.depth),
          fmt::format("heads={}", chosen.width / (chosen.width < 384 ? 32 : 64)),
          fmt::format("dropout={}", epochs > 20  ? 0.2
                                    : epochs > 6 ? 0.1
                                                 : 0)};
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
  return with_options(recipe, options);
}

}  // namespace headway
