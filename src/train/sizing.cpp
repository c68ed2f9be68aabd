#include "train/sizing.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/fail.h"
#include "base/numbers.h"
#include "train/defaults.h"
#include "train/muon.h"

namespace headway {
namespace {

struct Rung {
  int width;
  int depth;
};

// Each has about twice the weights of the last.
constexpr std::array<Rung, 13> kRungs = {{{64, 1},
                                          {96, 1},
                                          {96, 2},
                                          {128, 2},
                                          {160, 3},
                                          {192, 4},
                                          {256, 4},
                                          {320, 5},
                                          {384, 6},
                                          {512, 8},
                                          {640, 10},
                                          {768, 12},
                                          {1024, 16}}};

constexpr double kMostEpochs = 32;
constexpr double kUsualBytesPerToken = 4;

// y at x, along straight lines between points on logarithmic axes, and level beyond the ends.
template <size_t kCount>
double along(const std::array<std::array<double, 2>, kCount>& points, double x) {
  if (x <= points.front()[0]) return points.front()[1];
  for (size_t i = 1; i < kCount; ++i) {
    const auto [x0, y0] = points[i - 1];
    const auto [x1, y1] = points[i];
    if (x < x1) return y0 * std::pow(y1 / y0, std::log(x / x0) / std::log(x1 / x0));
  }
  return points.back()[1];
}

int64_t nearest_power_of_two(double x) {
  return int64_t{1} << std::lround(std::log2(std::max(x, 1.0)));
}

// A rung with the user's settings on top, and what it could do within the budget.
struct Trial {
  Sizing sizing;
  double width = 0;
  double weights = 0;  // in the blocks' matrices
  double epochs = 0;   // that the budget is worth, whether or not they are of use
};

// A token's products, and its other work counted as if it were products too.
double work_of(const Graph& graph, const Settings& settings, int64_t context) {
  const double rest = 500 * settings.numbers.at("width") * (1 + settings.numbers.at("depth"));
  return 3 * (count_flops(keep_output(graph, kLossOutput, false)) / static_cast<double>(context) +
              rest);
}

int64_t batch_tokens(double tokens, double width, double threads) {
  // Muon's share of a step goes as the width over the batch.
  return nearest_power_of_two(
      std::max({1024 * std::sqrt(tokens / 5e6), 8 * width, 256.0 * threads}));
}

Trial try_rung(const Rung& rung, const Architecture& architecture, const TrainOptions& given,
               const Capacity& capacity, const TextSize& text) {
  Trial trial{{given}};
  TrainOptions& options = trial.sizing.options;
  options.settings = {fmt::format("depth={}", rung.depth), fmt::format("width={}", rung.width)};
  if (sets(given.settings, "heads") && !sets(given.settings, "width")) {
    options.settings.back() = fmt::format("width=2*heads*ceil({}/heads)", rung.width / 2);
    options.settings.insert(options.settings.begin(), "heads=1");  // or each would define the other
  }
  const Architecture sized =
      with_optimizer(with_settings(with_settings(architecture, options.settings), given.settings),
                     given.optimizer);
  const Settings settings = settings_of(sized, {text.vocab, kDefaultContext});
  trial.width = settings.numbers.at("width");

  // Bytes and characters need more tokens to see as far.
  const int64_t usual = nearest_power_of_two(std::clamp(2 * trial.width, 128.0, 1024.0)) *
                        (text.bytes < 2 * text.tokens && text.vocab < 512 ? 2 : 1);
  const int64_t context = *(options.context = given.context.value_or(usual));
  const Graph graph = lower(sized, {text.vocab, context}, Mode::training);
  const std::set<std::string> hidden = hidden_matrices(graph);
  for (const Input& input : graph.inputs())
    trial.weights += hidden.contains(input.name) ? static_cast<double>(input.shape.size()) : 0;

  const auto text_tokens = static_cast<double>(text.tokens);
  const double most = given.epochs.value_or(given.steps ? 0 : kMostEpochs) * text_tokens;
  const auto capped = [&](double tokens) { return most > 0 ? std::min(tokens, most) : tokens; };
  const auto batch_for = [&](double tokens) {
    // When the text runs out first, a large device gains more from many steps than from full ones.
    const double busy = std::max(capacity.threads * capped(tokens) / tokens, 1.0);
    const int64_t wanted = batch_tokens(capped(tokens), trial.width, given.steps ? 1 : busy);
    return given.batch.value_or(
        round_up(std::clamp<int64_t>(std::min(wanted, text.tokens) / context, 1, 4096),
                 given.micro_batches.value_or(1)));
  };
  double tokens =
      given.seconds.value_or(kDefaultSeconds) * capacity.flops / work_of(graph, settings, context);
  if (given.steps) {
    const auto steps = static_cast<double>(*given.steps);
    const int64_t batch = batch_for(steps * 1024);
    tokens = steps * static_cast<double>(context * batch);
    options.batch = batch;
  } else {
    options.batch = batch_for(tokens);
  }
  trial.epochs = tokens / text_tokens;
  trial.sizing.tokens = capped(tokens);
  return trial;
}

// Whether the budget, the text and the memory are all enough for a model of this size.
bool suits(const Trial& trial, const Capacity& capacity, const TextSize& text) {
  // A small model's tables do much of its work, so it pays to stay small for longer.
  constexpr std::array<std::array<double, 2>, 2> kTokensPerWeight = {{{1e5, 120}, {1e7, 20}}};
  // But once the text is read this often, more weights gain more than more reading does.
  constexpr double kEnoughEpochs = 4;
  constexpr double kLeastTokensPerWeight = 4;
  const TrainOptions& options = trial.sizing.options;
  const double step_tokens = static_cast<double>(*options.batch * *options.context) /
                             static_cast<double>(options.micro_batches.value_or(1));
  const double bytes = trial.weights * (16 + 12 * step_tokens / trial.width);
  const auto text_tokens = static_cast<double>(text.tokens);
  const double needed = trial.epochs >= kEnoughEpochs ? kLeastTokensPerWeight
                                                      : along(kTokensPerWeight, trial.weights);
  return trial.epochs * text_tokens >= needed * trial.weights &&
         trial.weights <= std::max(1200 * std::sqrt(text_tokens), text_tokens / 2) &&
         bytes <= static_cast<double>(capacity.free_bytes) / 2;
}

}  // namespace

Capacity measure_capacity(const Backend& backend, const TrainOptions& options) {
  const Precision precision = choose_precision(options.precision, backend);
  const double share_of_peak = precision == Precision::bfloat16 ? 0.48 : 0.66;
  return {options.steps ? 0 : share_of_peak * backend.measure_flops(precision),
          backend.parallelism(), backend.free_bytes()};
}

double excerpt_share(const TrainOptions& options, int threads, double text_bytes) {
  constexpr double kLeastBytes = 64e6;
  constexpr double kBytesPerThreadSecond = 1e6;  // the smallest rung reads about 0.7 MB
  // Without --batch, its size is not known yet, but this many tokens is more than it will be.
  const double step_tokens =
      options.batch ? static_cast<double>(*options.batch * options.context.value_or(1024)) : 65536;
  const double readable =
      options.steps ? static_cast<double>(*options.steps) * step_tokens * 2 * kUsualBytesPerToken
                    : options.seconds.value_or(kDefaultSeconds) * threads * kBytesPerThreadSecond;
  const double share = std::max(readable, kLeastBytes) / text_bytes;
  return share < 0.5 ? share : 1;
}

int64_t size_vocabulary(const TrainOptions& options, const Capacity& capacity, int64_t text_bytes) {
  // By the bytes that the run will see. A token that it meets too seldom is worse than none.
  constexpr std::array<std::array<double, 2>, 4> kVocabularies = {
      {{1e4, 400}, {5e4, 700}, {1e6, 2048}, {1e8, 32768}}};
  constexpr double kLeastWork = 7e5;  // for a token of the smallest rung
  const double tokens =
      options.steps ? static_cast<double>(*options.steps) *
                          static_cast<double>(options.batch.value_or(8) *
                                              options.context.value_or(kDefaultContext))
                    : options.seconds.value_or(kDefaultSeconds) * capacity.flops / kLeastWork;
  const double seen = std::min(static_cast<double>(text_bytes), kUsualBytesPerToken * tokens);
  // Few sizes, so that a slightly different speed finds the same tokens in the cache.
  const double wanted = along(kVocabularies, seen);
  const auto unit = static_cast<double>(nearest_power_of_two(wanted / 3));
  return std::llround(std::round(wanted / unit) * unit);
}

Sizing size_run(const Architecture& architecture, const TrainOptions& options,
                const Capacity& capacity, const TextSize& text) {
  Trial chosen = try_rung(kRungs.front(), architecture, options, capacity, text);
  for (const Rung& rung : std::span(kRungs).subspan(1)) {
    const Trial trial = try_rung(rung, architecture, options, capacity, text);
    if (!suits(trial, capacity, text)) break;
    chosen = trial;
  }

  TrainOptions& filled = chosen.sizing.options;
  const auto text_tokens = static_cast<double>(text.tokens);
  const double repeats = std::max(chosen.sizing.tokens / text_tokens, 1.0);
  const double rows =
      std::min(std::min(chosen.sizing.tokens, text_tokens) / 8, 0x1p24 / chosen.width);
  filled.settings.push_back(
      fmt::format("bigram_rows={}", nearest_power_of_two(std::max(rows, 16384.0))));
  filled.settings.push_back(fmt::format("repeats={:.3g}", repeats));
  filled.settings.insert(filled.settings.end(), options.settings.begin(), options.settings.end());
  if (!options.steps && !options.epochs && chosen.epochs > kMostEpochs / 2)
    filled.epochs = kMostEpochs;
  // Within the limit the recipe holds back overfitting, and most of the gain comes at the very end.
  if (!options.patience && repeats <= kMostEpochs) filled.patience = 0;
  return chosen.sizing;
}

}  // namespace headway
