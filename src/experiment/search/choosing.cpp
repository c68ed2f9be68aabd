#include "experiment/search/choosing.h"

#include <algorithm>

#include "base/fail.h"
#include "base/words.h"
#include "experiment/compare/entrants.h"
#include "tokenize/tokenizer_training.h"

namespace headway::search {
namespace {

// Of the search's time, for encoding the text with other vocabularies.
constexpr double kEncodingShare = 0.03;

std::vector<std::string> fixed_names(const TrainRequest& request, const Model& model) {
  std::vector<std::string> names(request.set.size());
  std::ranges::transform(request.set, names.begin(), setting_name);
  for (const Setting& setting : all_settings()) {
    if (!setting.given(request.settings)) continue;
    names.push_back(setting.definition());
    if (!setting.rival.empty()) names.push_back(find_setting(setting.rival)->definition());
  }
  if (!can_vary_tokens(model)) names.insert(names.end(), {"train.vocab", "train.context"});
  return names;
}

// Encodes the text for each vocabulary in the range, the nearest to the seed's first, while there
// is time. A small text may not fill one, so the range gets their real sizes.
void prepare_vocabularies(const PlannedSeed& seed, double seconds, Range& range,
                          std::vector<SeedText>& texts) {
  const Model& own = seed.plan.model;
  const Sizes sizes = one_row(own);
  const TrainSettings usual = settings_in(own.architecture, sizes);
  std::vector<int64_t> wanted;
  for (const std::string& value : range.values) {
    if (value.empty() || !usual.vocab) continue;
    const Architecture changed = with_assignments(own.architecture, {{range.name, value}}, sizes);
    wanted.push_back(sizes_for(seed.plan, changed).vocab);
  }
  std::ranges::stable_sort(wanted, {}, [&](int64_t vocab) {
    return std::abs(std::log(static_cast<double>(vocab) / static_cast<double>(own.vocab())));
  });
  std::map<int64_t, std::string> values = {{own.vocab(), ""}};
  Logger quiet;
  const Stopwatch watch;
  for (const int64_t vocab : wanted) {
    if (watch.seconds() > seconds) break;
    SeedText text{own, nullptr, {}};
    text.model.tokenizer = choose_tokenizer({.tokenizer = usual.tokenizer, .vocab = vocab}, vocab,
                                            *seed.records, quiet);
    const int64_t real = text.model.vocab();
    if (real < kSmallestSubwordVocabulary || !values.emplace(real, std::to_string(real)).second)
      continue;
    Recipe recipe = seed.plan.recipe;
    text.dataset = seed.records->encode(text.model, quiet);
    text.write_tokens = text.dataset->fix_shape(text.model, recipe, {}, quiet);
    texts.push_back(std::move(text));
  }
  range.values.clear();
  for (const auto& [size, value] : values) range.values.push_back(value);
}

std::vector<Range> plan_ranges(const PlannedSeed& seed, const std::vector<std::string>& fixed,
                               double seconds, std::vector<SeedText>& texts) {
  const RunPlan& plan = seed.plan;
  const std::unique_ptr<Batches> batches = plan.dataset->batches(plan.model, plan.recipe, 1);
  const auto admits = [&](const std::string& name, double number) {
    if (name == "train.vocab") return number >= kSmallestSubwordVocabulary;
    return name != "train.context" || 8 * number <= batches->step_tokens * batches->epoch_steps;
  };
  std::vector<Range> ranges =
      read_ranges(plan.model.architecture, one_row(plan.model), plan.recipe, fixed, admits);
  for (Range& range : ranges) {
    if (range.name == "train.vocab") prepare_vocabularies(seed, seconds, range, texts);
  }
  std::erase_if(ranges, [](const Range& range) { return range.values.size() < 2; });
  return ranges;
}

}  // namespace

PlannedSpaces plan_spaces(const SearchOptions& options, const PlannedSeed& seed,
                          SearchConfig& settings, Logger& logger) {
  const Model& model = seed.plan.model;
  const Sizes sizes = one_row(model);
  const int64_t own = dense_parameters(model.architecture, sizes);
  if (own < options.fewest_parameters.value_or(0) || own > options.most_parameters.value_or(own)) {
    refuse("the seed's {} parameters are not from {} to {}; change its width with --set", own,
           options.fewest_parameters.value_or(0), options.most_parameters.value_or(own));
  }
  const std::vector<std::string> fixed = fixed_names(options.train, model);
  PlannedSpaces planned{{}, {}, {seed.text}};
  const auto leave_out = [&](const char* space, const std::string& reason) {
    if (!options.spaces.empty() || settings.spaces.size() == 1) refuse("{}", reason);
    logger.note("note", reason);
    std::erase(settings.spaces, space);
  };
  if (settings.searches(kPrimitivesSpace)) {
    try {
      planned.primitives = make_space(model.architecture, sizes);
    } catch (const InputError& error) {
      leave_out(kPrimitivesSpace, error.what());
    }
  }
  if (settings.searches(kPartsSpace)) {
    planned.choices.parts = list_parts(model.architecture, sizes, options.parts, fixed);
    if (planned.choices.parts.empty())
      leave_out(kPartsSpace, fmt::format("no preset has a part for {}", settings.seed));
  }
  if (settings.searches(kSettingsSpace)) {
    planned.choices.ranges =
        plan_ranges(seed, fixed, kEncodingShare * settings.seconds, planned.texts);
    std::vector<std::string> names(planned.choices.ranges.size());
    std::ranges::transform(planned.choices.ranges, names.begin(), &Range::name);
    if (names.empty())
      leave_out(kSettingsSpace, "every setting that has a range is fixed by a flag");
    if (!names.empty()) logger.note("ranges", join(names));
  }
  for (const SeedText& text : std::span(planned.texts).subspan(1))
    settings.vocabularies.push_back(text.model.vocab());
  return planned;
}

}  // namespace headway::search
