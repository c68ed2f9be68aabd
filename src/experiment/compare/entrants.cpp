#include "experiment/compare/entrants.h"

#include <algorithm>
#include <charconv>

#include "base/fail.h"
#include "base/words.h"
#include "train/defaults.h"
#include "train/pair_setup.h"

namespace headway {
namespace {

using Texts = std::vector<std::string>;

// An entrant before it shares anything.
struct Draft : Candidate {
  Texts own;  // its settings
};

// Commas inside brackets belong to a value.
Texts split_settings(std::string_view text) {
  Texts parts(1);
  int depth = 0;
  for (const char c : text) {
    depth += c == '(' || c == '[' ? 1 : c == ')' || c == ']' ? -1 : 0;
    if (c == ',' && depth == 0) {
      parts.emplace_back();
    } else {
      parts.back() += c;
    }
  }
  return parts;
}

// False if the setting is not one of train's flags.
bool apply_flag(const std::string& setting, TrainOptions& options) {
  std::string key = setting_name(setting);
  std::ranges::replace(key, '-', '_');
  const std::string value = setting.substr(std::min(setting.find('='), setting.size() - 1) + 1);
  const auto number = [&]<typename Number>(std::optional<Number>& field, int lowest) {
    const auto [end, error] =
        std::from_chars(value.data(), value.data() + value.size(), field.emplace());
    if (error != std::errc() || end != value.data() + value.size() || !(*field >= lowest) ||
        (std::is_integral_v<Number> && *field > 1 << 24))
      refuse("{} needs a {}number of {} or more, not '{}'", key,
             std::is_integral_v<Number> ? "whole " : "", lowest, value);
    return true;
  };
  const std::map<std::string, std::optional<double>*> reals = {
      {"lr", &options.rate},
      {"beta1", &options.beta1},
      {"beta2", &options.beta2},
      {"clip", &options.clip},
      {"weight_decay", &options.weight_decay},
      {"final_lr_share", &options.final_rate_share}};
  const std::map<std::string, std::optional<int64_t>*> counts = {
      {"batch", &options.batch},
      {"batch_tokens", &options.batch_tokens},
      {"context", &options.context},
      {"vocab", &options.vocab},
      {"accumulate", &options.micro_batches}};
  if (reals.contains(key)) return number(*reals.at(key), 0);
  if (counts.contains(key)) return number(*counts.at(key), 1);
  if (key == "warmup" || key == "passage")
    return number(key == "warmup" ? options.warmup_steps : options.passage, 0);
  if (key == "optimizer") options.optimizer = value;
  if (key == "schedule") options.decay = value;
  if (key == "tokenizer") options.tokenizer = value;
  if (key == "precision") options.precision = parse_precision(value);
  return key == "precision" || key == "optimizer" || key == "schedule" || key == "tokenizer";
}

Draft parse_entrant(const std::string& text, const TrainOptions& shared, Texts settings) {
  const size_t colon = fs::exists(text) ? std::string::npos : text.rfind(':');
  Draft draft;
  draft.entrant.label = text;
  draft.options = shared;
  draft.architecture = load_architecture(text.substr(0, colon));
  settings.insert(settings.end(), shared.settings.begin(), shared.settings.end());
  for (const std::string& setting : settings) {
    if (draft.architecture.find(setting_name(setting)) != nullptr ||
        setting_name(setting).starts_with("train."))
      apply_setting(draft.architecture, setting);
  }
  for (const std::string& setting :
       colon == std::string::npos ? Texts{} : split_settings(text.substr(colon + 1))) {
    if (!apply_flag(setting, draft.options)) draft.own.push_back(setting);
  }
  return draft;
}

// `into` with one definition as `from` has it, and whatever that needs.
Architecture transplant(Architecture into, const Architecture& from, const std::string& name) {
  for (const Definition& definition : from.definitions) {
    const auto own = std::ranges::find(into.definitions, definition.name, &Definition::name);
    if (own == into.definitions.end()) {
      into.definitions.push_back(definition);
    } else if (definition.name == name) {
      *own = definition;
    }
  }
  return into;
}

void add_ablations(std::vector<Draft>& drafts, const Texts& changes) {
  if (drafts.size() != 2)
    refuse("--ablate needs two entrants: the plain model, then the one with all the changes");
  const Architecture plain = with_settings(drafts[0].architecture, drafts[0].own);
  const Architecture full = with_settings(drafts[1].architecture, drafts[1].own);
  Texts differing;
  for (Definition definition : full.definitions) {
    const Definition* const other = plain.find(definition.name);
    if (other == nullptr || definition.name.starts_with("train.")) continue;
    definition.comment = other->comment;
    if (to_string(definition) != to_string(*other)) differing.push_back(definition.name);
  }
  if (differing.empty())
    refuse("there is nothing to ablate: the two entrants have the same definitions");
  for (const std::string& change : changes.empty() ? differing : changes) {
    if (std::ranges::count(differing, change) == 0)
      refuse("--change {}: the entrants differ in {}", change, join(differing));
    for (const int side : {0, 1}) {
      Draft draft = drafts[side];
      draft.entrant.label += (side == 0 ? " + " : " - ") + change;
      (side == 0 ? draft.entrant.inserted : draft.entrant.removed) = change;
      draft.architecture = transplant(side == 0 ? plain : full, side == 0 ? full : plain, change);
      std::erase_if(draft.own,
                    [&](const std::string& setting) { return setting_name(setting) == change; });
      if (sets(drafts[1 - side].own, change) || sets(drafts[side].own, change))
        draft.own.push_back(change + "=" + to_string(draft.architecture.find(change)->body));
      drafts.push_back(std::move(draft));
    }
  }
}

Texts default_sizes(const Architecture& baseline) {
  std::map<std::string, double> settings = settings_of(baseline, kNominalSizes).numbers;
  if (!settings.contains("width"))
    refuse("{} has no width to scale; list the sizes with --size", baseline.name);
  const double unit = 2 * settings.emplace("heads", 1).first->second;
  Texts sizes;
  for (const double factor : {0.5, 1.0, 2.0})
    sizes.push_back(fmt::format("width={}", unit * std::ceil(factor * settings["width"] / unit)));
  return sizes;
}

std::vector<Draft> at_each_size(const std::vector<Draft>& drafts, const Texts& sizes) {
  std::vector<Draft> all;
  for (int size = 0; size < std::ssize(sizes); ++size) {
    for (Draft draft : drafts) {
      draft.entrant.label += " @ " + sizes[size];
      draft.entrant.size = sizes[size];
      draft.entrant.baseline = size * static_cast<int>(drafts.size());
      draft.architecture = with_settings(draft.architecture, split_settings(sizes[size]));
      all.push_back(std::move(draft));
    }
  }
  return all;
}

// What `leader` has and `draft` does not, of the size and of the recipe, as settings.
Texts settings_to_share(const Draft& draft, const Draft& leader, const TrainOptions& shared) {
  Texts settings;
  const auto theirs = settings_of(leader.architecture, kNominalSizes).numbers;
  const auto own = settings_of(draft.architecture, kNominalSizes).numbers;
  for (const char* name : {"width", "heads", "depth", "dropout"}) {
    if (theirs.contains(name) && own.contains(name) && theirs.at(name) != own.at(name) &&
        !sets(draft.own, name) && !sets(draft.own, "size"))
      settings.push_back(fmt::format("{}={}", name, theirs.at(name)));
  }
  // A rate means something else under another optimiser.
  if (draft.options.optimizer != shared.optimizer || sets(draft.own, kOptimizerSetting))
    return settings;
  // The leader's own recipe is its alone, but its own size decides its default one.
  Texts shape = leader.own;
  std::erase_if(shape, [](const std::string& setting) {
    return setting_name(setting).starts_with("train.");
  });
  const Recipe recipe =
      choose_recipe(with_optimizer(with_settings(leader.architecture, shape), shared.optimizer),
                    kNominalSizes, {});
  const Architecture sized = with_optimizer(
      with_settings(with_settings(draft.architecture, settings), draft.own), recipe.optimizer.name);
  const Recipe mine = choose_recipe(sized, kNominalSizes, {});
  const auto share = [&](const char* name, const auto& wanted, const auto& has) {
    if (wanted != has && !sets(draft.own, name))
      settings.push_back(fmt::format("{}={}", name, wanted));
  };
  if (!shared.optimizer)
    share(kOptimizerSetting, recipe.optimizer.name,
          choose_recipe(draft.architecture, kNominalSizes, {}).optimizer.name);
  share("train.lr", recipe.schedule.peak, mine.schedule.peak);
  share("train.schedule", '"' + recipe.schedule.decay + '"', '"' + mine.schedule.decay + '"');
  share("train.warmup_share", recipe.schedule.warmup_share, mine.schedule.warmup_share);
  share("train.warmup", recipe.schedule.warmup_steps.value_or(-1),
        mine.schedule.warmup_steps.value_or(-1));
  share("train.average", recipe.average, mine.average);
  share("train.beta1", recipe.optimizer.beta1, mine.optimizer.beta1);
  share("train.beta2", recipe.optimizer.beta2, mine.optimizer.beta2);
  share("train.weight_decay", recipe.optimizer.weight_decay, mine.optimizer.weight_decay);
  share("train.epsilon", recipe.optimizer.epsilon, mine.optimizer.epsilon);
  share("train.batch_tokens", recipe.batch_tokens, mine.batch_tokens);
  share("train.clip", recipe.optimizer.clip, mine.optimizer.clip);
  return settings;
}

std::vector<Draft> parse_entrants(const CompareOptions& options, const Texts& implied) {
  if (options.entrants.size() < 2 && !(options.scaling && options.entrants.size() == 1))
    refuse(
        "a race needs two or more entrants, as in --arch vanilla --arch primer-ez; the first is "
        "the baseline");
  std::vector<Draft> drafts;
  for (const std::string& text : options.entrants) {
    try {
      Draft& draft = drafts.emplace_back(parse_entrant(text, options.train, implied));
      draft.entrant.family = static_cast<int>(drafts.size()) - 1;
      kind_wanted(draft.options);
      choose_recipe(
          with_optimizer(with_settings(draft.architecture, draft.own), draft.options.optimizer),
          kNominalSizes, draft.options);
    } catch (const InputError& error) {
      refuse("--arch {}: {}", text, error.what());
    }
  }
  // A setting may be for some entrants only, but one that none has is a mistake, and this says so.
  for (const std::string& setting : options.train.settings) {
    const auto has_it = [&](const Draft& draft) {
      return draft.architecture.find(setting_name(setting)) != nullptr;
    };
    if (std::ranges::none_of(drafts, has_it)) with_settings(drafts[0].architecture, {setting});
  }
  return drafts;
}

}  // namespace

std::vector<Candidate> list_candidates(const CompareOptions& options, const Texts& implied,
                                       Texts& notes) {
  std::vector<Draft> drafts = parse_entrants(options, implied);
  if (options.ablate && options.scaling) refuse("give --ablate or --scaling, not both");
  if (options.ablate) add_ablations(drafts, options.changes);
  if (options.scaling)
    drafts = at_each_size(
        drafts, options.sizes.empty() ? default_sizes(drafts[0].architecture) : options.sizes);

  std::vector<Candidate> candidates;
  for (const Draft& draft : drafts) {
    const Draft& leader = drafts[draft.entrant.baseline];
    const bool leads = &leader == &draft;
    const Texts shared =
        options.own_settings || leads ? Texts{} : settings_to_share(draft, leader, options.train);
    Candidate& candidate = candidates.emplace_back(draft);
    candidate.architecture =
        with_optimizer(with_settings(with_settings(draft.architecture, shared), draft.own),
                       draft.options.optimizer);
    if (!shared.empty())
      notes.push_back(fmt::format("{} takes the baseline's {}; --own-settings keeps its own",
                                  draft.entrant.label, join(shared)));
    notes.insert(notes.end(), draft.architecture.warnings.begin(),
                 draft.architecture.warnings.end());
  }
  return candidates;
}

int64_t dense_parameters(const Architecture& architecture, const Sizes& sizes) {
  std::vector<Input> parameters = parameters_of(lower(architecture, sizes, Mode::training));
  std::erase_if(parameters, [](const Input& input) { return input.sparse || input.rate == 0; });
  return count_elements(parameters);
}

bool match_parameters(Architecture& architecture, const Sizes& sizes, int64_t wanted) {
  const auto settings = settings_of(architecture, sizes).numbers;
  if (!settings.contains("hidden")) return false;
  // The count is linear in `hidden`.
  const int64_t count = dense_parameters(architecture, sizes);
  const double hidden = settings.at("hidden");
  const int64_t slope =
      dense_parameters(with_settings(architecture, {fmt::format("hidden={}", hidden + 1)}), sizes) -
      count;
  if (slope <= 0) return false;
  const double change =
      std::round(static_cast<double>(wanted - count) / static_cast<double>(slope));
  if (change != 0)
    apply_setting(architecture, fmt::format("hidden={}", std::max(hidden + change, 1.0)));
  return true;
}

}  // namespace headway
