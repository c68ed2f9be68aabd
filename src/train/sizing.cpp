#include "train/sizing.h"

#include <algorithm>

#include "base/fail.h"
#include "cluster/agreement.h"
#include "tasks/text/text_task.h"
#include "train/benchmark.h"
#include "train/muon.h"
#include "train/recipe.h"

namespace headway {
namespace {

constexpr double kMostRungs = 1000;

std::optional<double> as_number(const std::optional<SettingValue>& value) {
  if (!value || value->index() > 1) return std::nullopt;
  return value->index() == 0 ? static_cast<double>(std::get<int64_t>(*value))
                             : std::get<double>(*value);
}

Architecture tell(const Architecture& architecture, const TrainSettings& chosen,
                  const RunFacts& facts) {
  Architecture told = architecture;
  set_number(told, "run.flops", facts.flops);
  set_number(told, "run.threads", facts.threads);
  set_number(told, "run.free_bytes", facts.free_bytes);
  set_number(told, "run.parts", static_cast<double>(facts.parts));
  set_number(told, "run.text_bytes", static_cast<double>(facts.text_bytes));
  set_number(told, "run.text_tokens", static_cast<double>(facts.text_tokens));
  for (const Definition& definition : architecture.definitions) {
    if (definition.body.kind == Expression::Kind::number)
      set_number(told, std::string(kGivenPrefix) + definition.name, definition.body.number);
  }
  for (const Setting& setting : all_settings()) {
    const std::optional<double> value = as_number(setting.given(chosen));
    if (!value) continue;
    set_number(told, fmt::format("{}{}", kGivenPrefix, setting.name), *value);
    if (const Definition* const own = told.find(setting.definition());
        own != nullptr && is_sized(*own))
      set_number(told, setting.definition(), *value);
  }
  return told;
}

// Those of `architecture` that are sized, as `told` has them.
TrainSettings sized_settings(const Architecture& architecture, const Architecture& told,
                             const Sizes& sizes, const Setting* only = nullptr) {
  TrainSettings settings;
  for (const Setting& setting : only != nullptr ? std::span(only, 1) : all_settings()) {
    const Definition* const own = architecture.find(setting.definition());
    if (own == nullptr || !is_sized(*own)) continue;
    const std::optional<double> value = number_of(told, own->name, sizes);
    if (!value || !setting.is_number())
      refuse_at(own->place, "only a training setting that is a number can be sized directly");
    give_number(settings, setting, *value, own->name);
  }
  return settings;
}

Architecture measured_rung(Architecture told, double rung, int64_t vocab,
                           const TrainSettings& chosen) {
  set_number(told, "run.rung", rung);
  const double context = number_of(told, "train.context", {vocab, kDefaultContext})
                             .value_or(chosen.context.value_or(kDefaultContext));
  TrainSettings checked;
  give_number(checked, *find_setting("context"), context, "train.context");
  const Graph graph = lower(told, {vocab, std::llround(context)}, Mode::training);
  const std::set<std::string> hidden = hidden_matrices(graph);
  double weights = 0;
  for (const Input& input : graph.inputs())
    weights += hidden.contains(input.name) ? static_cast<double>(input.shape.size()) : 0;
  set_number(told, "run.weights", weights);
  set_number(told, "run.token_flops",
             count_flops(keep_output(graph, kLossOutput, false)) / context);
  set_number(told, "run.sized", 1);
  return told;
}

}  // namespace

RunFacts measure_machine(const Backend& backend, Precision precision, const TrainSettings& chosen,
                         const Cluster& ranks) {
  const double share_of_peak = precision == Precision::bfloat16 ? 0.48 : 0.66;
  const double flops = chosen.steps ? 1 : share_of_peak * backend.measure_flops(precision);
  return {ranks.size() * least_of(ranks, flops),
          ranks.size() * static_cast<int>(least_of(ranks, backend.parallelism())),
          least_of(ranks, static_cast<double>(backend.free_bytes())),
          ranks.size() * chosen.accumulate.value_or(1)};
}

double readable_bytes(const TrainSettings& chosen, int threads) {
  constexpr double kLeastBytes = 64e6;
  constexpr double kBytesPerThreadSecond = 1e6;  // the smallest model reads about 0.7 MB
  constexpr double kMostBytesPerToken = 8;
  // Without --batch, its size is not known yet, but this many tokens is more than it will be.
  const double step_tokens =
      chosen.batch ? static_cast<double>(*chosen.batch * chosen.context.value_or(1024)) : 65536;
  return std::max(chosen.steps
                      ? static_cast<double>(*chosen.steps) * step_tokens * kMostBytesPerToken
                      : chosen.time.value_or(kDefaultSeconds) * threads * kBytesPerThreadSecond,
                  kLeastBytes);
}

std::optional<int64_t> size_vocabulary(const Architecture& architecture,
                                       const TrainSettings& chosen, const RunFacts& facts) {
  return sized_settings(architecture, tell(architecture, chosen, facts), kNominalSizes,
                        find_setting("vocab"))
      .vocab;
}

Sizing size_run(const Architecture& architecture, const TrainSettings& chosen,
                const RunFacts& facts, int64_t vocab) {
  const Sizes sizes{vocab, kDefaultContext};
  const Architecture told = tell(architecture, chosen, facts);
  const double rungs = number_of(told, kSizingRungs, sizes).value_or(1);
  if (!(rungs <= kMostRungs)) refuse("{} may be at most {}", kSizingRungs, kMostRungs);
  Architecture best = measured_rung(told, 0, vocab, chosen);
  int rung = 0;
  for (; rung + 1 < rungs; ++rung) {
    Architecture next = measured_rung(told, rung + 1, vocab, chosen);
    if (number_of(next, kSizingFits, sizes).value_or(0) == 0) break;
    best = std::move(next);
  }
  return {fix_sizes(architecture, best, sizes), sized_settings(architecture, best, sizes),
          number_of(best, kSizingTokens, sizes).value_or(0), rung,
          number_of(best, kSizingWork, sizes).value_or(0)};
}

StepTimer step_timer(Backend& backend, const std::string& precision, const TrainSettings& chosen,
                     const Cluster& ranks) {
  if (least_of(ranks, backend.parallelism()) <= 2 || chosen.steps) return {};
  return [&, precision](const Sizing& sizing, int64_t vocab) -> std::optional<double> {
    constexpr int64_t kSentenceTokens = 32;
    const TrainSettings settings = overlay(sizing.settings, chosen);
    StepSettings step{{vocab, settings.context.value_or(kDefaultContext)}, settle(settings)};
    step.recipe.precision = precision;
    int64_t rows = step.recipe.batch;
    if (settings.batch_tokens && !settings.batch) {
      step.sizes.longest = step.sizes.context;
      step.sizes.context = std::min(step.sizes.context, kSentenceTokens);
      rows = *settings.batch_tokens / step.sizes.context;
    }
    const int64_t parts = std::exchange(step.recipe.accumulate, 1) * ranks.size();
    step.recipe.batch = step.sizes.batch = std::max<int64_t>(rows / parts, 1);
    double speed = 0;
    try {
      speed = benchmark_step(sizing.architecture, step, 3, {&backend, [](Backend*) {}})
                  .tokens_per_second;
    } catch (const InputError&) {
      speed = 0;  // training has ways to save memory, and reports any other fault
    }
    backend.release_working_memory();
    speed = ranks.size() * least_of(ranks, speed);
    return speed > 0 ? std::optional(speed) : std::nullopt;
  };
}

Sizing size_timed_run(const Architecture& architecture, const TrainSettings& chosen,
                      RunFacts& facts, int64_t vocab, const StepTimer& timer) {
  constexpr int kMostTimings = 4;
  Sizing sizing = size_run(architecture, chosen, facts, vocab);

  if (!timer || sizing.work <= 0 || number_of(architecture, kSizingRungs, kNominalSizes) == 1)
    return sizing;
  std::set<int> timed;
  while (timed.size() < kMostTimings && timed.insert(sizing.rung).second) {
    const std::optional<double> speed = timer(sizing, vocab);
    if (!speed) break;
    facts.flops = *speed * sizing.work;
    sizing = size_run(architecture, chosen, facts, vocab);
  }
  return sizing;
}

Architecture unsized(const Architecture& architecture) {
  return fix_sizes(architecture, architecture, kNominalSizes);
}

}  // namespace headway
