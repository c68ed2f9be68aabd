#include "experiment/compare/entrants.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/words.h"
#include "tasks/text/text_task.h"

namespace headway {
namespace {

using Texts = std::vector<std::string>;

// An entrant before it shares anything.
struct Draft : Candidate {
  Texts own;  // its settings
};

constexpr std::array kSharedSizes = {"width", "heads", "depth", "dropout"};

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

Draft parse_entrant(const std::string& text, const TrainRequest& shared, Texts settings) {
  const std::string name = architecture_name(text);
  Draft draft;
  draft.entrant.label = text;
  draft.request = shared;
  draft.architecture = load_architecture(name);
  settings.insert(settings.end(), shared.set.begin(), shared.set.end());
  for (const std::string& setting : settings) {
    if (draft.architecture.find(setting_name(setting)) != nullptr ||
        setting_name(setting).starts_with("train."))
      apply_setting(draft.architecture, setting);
  }
  TrainSettings own;
  for (const std::string& assigned :
       name == text ? Texts{} : split_settings(text.substr(name.size() + 1))) {
    const std::string key = setting_name(assigned);
    const bool is_flag = !key.starts_with("train.");
    const Setting* const setting = find_setting(is_flag ? key : key.substr(key.find('.') + 1));
    if (setting != nullptr && !is_entrants_own(*setting))
      refuse("all entrants have the same {}; give {} to the whole race", key, setting->flag());
    if (setting != nullptr && is_flag) {
      give_text(own, *setting,
                assigned.substr(std::min(assigned.find('='), assigned.size() - 1) + 1), key);
    } else {
      draft.own.push_back(assigned);
      draft.request.set.push_back(assigned);
    }
  }
  draft.request.settings = overlay(shared.settings, own);
  draft.architecture = with_settings(draft.architecture, draft.own);
  return draft;
}

// `into` with one definition as `from` has it, and whatever that needs.
Architecture transplant(Architecture into, const Architecture& from, const std::string& name) {
  for (const Definition& definition : from.definitions) {
    const auto own = std::ranges::find(into.definitions, definition.name, &Definition::name);
    if (own == into.definitions.end()) {
      // It comes only in case it is needed, so it is no choice of this entrant's.
      into.definitions.emplace_back(definition).place.line = 0;
    } else if (definition.name == name) {
      *own = definition;
    }
  }
  return into;
}

void add_ablations(std::vector<Draft>& drafts, const Texts& changes) {
  if (drafts.size() != 2)
    refuse("--ablate needs two entrants: the plain model, then the one with all the changes");
  const Architecture plain = drafts[0].architecture;
  const Architecture full = drafts[1].architecture;
  const auto before = settings_of(plain, kNominalSizes).numbers;
  const auto after = settings_of(full, kNominalSizes).numbers;
  Texts differing;
  for (Definition definition : full.definitions) {
    const Definition* const other = plain.find(definition.name);
    if (other == nullptr || definition.name.starts_with("train.")) continue;
    if (before.contains(definition.name) && after.contains(definition.name) &&
        is_shared_size(definition.name) && before.at(definition.name) == after.at(definition.name))
      continue;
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
      // The baseline's own size is only the middle of the default ones.
      for (const std::string& one : split_settings(sizes[size])) {
        if (draft.entrant.family == 0 || !sets(draft.own, setting_name(one)))
          apply_setting(draft.architecture, draft.own.emplace_back(one));
      }
      all.push_back(std::move(draft));
    }
  }
  return all;
}

// Whether the entrant sets it, after its colon or in its file.
bool keeps(const Draft& draft, const std::string& name) {
  const Definition* const definition = draft.architecture.find(name);
  return sets(draft.own, name) || (definition != nullptr && is_from_file(*definition));
}

bool keeps(const Draft& draft, const Setting& setting) {
  return keeps(draft, setting.definition()) || setting.given(draft.request.settings);
}

// Whether it takes anything from its baseline. The baseline's plain architecture is there to be
// told apart from it.
bool shares(const Draft& draft, const CompareOptions& options) {
  const int family = draft.entrant.family;
  return !options.own_settings &&
         (family == 0 || options.entrants[family] != architecture_name(options.entrants[0]));
}

// The leader's, where `draft` leaves them open; `all` takes in those that it has already.
Texts sizes_to_take(const Draft& draft, const Draft& leader, bool all) {
  Texts taken;
  const auto theirs = settings_of(leader.architecture, kNominalSizes).numbers;
  const auto own = settings_of(draft.architecture, kNominalSizes).numbers;
  for (const char* name : kSharedSizes) {
    if (theirs.contains(name) && own.contains(name) && (all || theirs.at(name) != own.at(name)) &&
        !keeps(draft, name) && !keeps(draft, "size"))
      taken.push_back(fmt::format("{}={}", name, theirs.at(name)));
  }
  return taken;
}

// Gives `draft` the size and the training settings that `leader` runs with, where it leaves them
// open. Says what that was.
Texts share_settings(Draft& draft, const Draft& leader, const TrainSettings& of_all) {
  Texts shared = sizes_to_take(draft, leader, false);
  draft.architecture = with_settings(draft.architecture, shared);

  const auto recipe_under = [](const Draft& one, const std::optional<std::string>& optimizer) {
    return settle(overlay(settings_in(with_optimizer(one.architecture, optimizer), kNominalSizes),
                          one.request.settings));
  };
  const Recipe wanted = recipe_under(leader, leader.request.settings.optimizer);
  Recipe has = recipe_under(draft, wanted.optimizer);
  has.optimizer = recipe_under(draft, draft.request.settings.optimizer).optimizer;
  // A learning rate means something else under another optimiser.
  const bool own_optimizer = !of_all.optimizer && has.optimizer != wanted.optimizer &&
                             keeps(draft, *find_setting("optimizer"));
  for (const Setting& setting : all_settings()) {
    const SettingValue value = setting.get(wanted);
    const std::string name = setting.definition();
    if (!setting.travels() || value == setting.get(has) || keeps(draft, setting) ||
        (!setting.rival.empty() && keeps(draft, *find_setting(setting.rival))) ||
        (own_optimizer && setting.scope == Scope::recipe))
      continue;
    if (setting.allows(value) && value != SettingValue("")) {
      apply_setting(draft.architecture, shared.emplace_back(assignment(setting, value)));
    } else {  // the leader leaves it to be chosen
      std::erase_if(draft.architecture.definitions,
                    [&](const Definition& definition) { return definition.name == name; });
      shared.push_back("choice of " + name);
    }
  }
  return shared;
}

std::vector<Draft> parse_entrants(const CompareOptions& options, const Texts& implied,
                                  const Sizer& sizer) {
  if (options.entrants.size() < 2 && !(options.scaling && options.entrants.size() == 1))
    refuse(
        "a race needs two or more entrants, as in --arch vanilla --arch primer-ez; the first is "
        "the baseline");
  std::vector<Draft> drafts;
  // One that takes the baseline's size is sized only if the baseline is.
  bool sizes = options.own_settings;
  for (const std::string& text : options.entrants) {
    try {
      Draft& draft = drafts.emplace_back(parse_entrant(text, options.train, implied));
      draft.entrant.family = static_cast<int>(drafts.size()) - 1;
      task_for(draft.request);
      const bool can = sizes_itself(draft.architecture);
      sizes = sizes || (can && drafts.size() == 1);
      if (can && sizes && sizer && !options.scaling) {
        // Its tables and its ensemble follow from the size that it will have.
        if (drafts.size() > 1 && shares(draft, options))
          draft.architecture =
              with_settings(draft.architecture, sizes_to_take(draft, drafts[0], true));
        draft.architecture = sizer(
            with_optimizer(draft.architecture, draft.request.settings.optimizer), draft.request);
      } else {
        draft.architecture = unsized(draft.architecture);
      }
      recipe_of(draft.architecture, kNominalSizes);
    } catch (const InputError& error) {
      refuse("--arch {}: {}", text, error.what());
    }
  }
  // A setting may be for some entrants only, but one that none has is a mistake, and this says so.
  for (const std::string& setting : options.train.set) {
    const auto has_it = [&](const Draft& draft) {
      return draft.architecture.find(setting_name(setting)) != nullptr;
    };
    if (std::ranges::none_of(drafts, has_it)) with_settings(drafts[0].architecture, {setting});
  }
  return drafts;
}

}  // namespace

bool is_shared_size(const std::string& name) { return std::ranges::count(kSharedSizes, name) > 0; }

std::string architecture_name(const std::string& entrant) {
  return fs::exists(entrant) ? entrant : entrant.substr(0, entrant.rfind(':'));
}

std::vector<Candidate> list_candidates(const CompareOptions& options, const Texts& implied,
                                       const Sizer& sizer, Texts& notes) {
  std::vector<Draft> drafts = parse_entrants(options, implied, sizer);
  if (options.ablate && options.scaling) refuse("give --ablate or --scaling, not both");
  const auto share = [&](Draft& draft, const Draft& leader) {
    if (&draft == &leader || !shares(draft, options)) return;
    if (const Texts shared = share_settings(draft, leader, options.train.settings); !shared.empty())
      notes.push_back(fmt::format("{} takes the baseline's {}; --own-settings keeps its own",
                                  draft.entrant.label, join(shared)));
  };
  if (options.ablate) {
    // First, so that what the two share is not taken for a change.
    share(drafts.back(), drafts[0]);
    add_ablations(drafts, options.changes);
  }
  if (options.scaling)
    drafts = at_each_size(
        drafts, options.sizes.empty() ? default_sizes(drafts[0].architecture) : options.sizes);

  std::vector<Candidate> candidates;
  for (Draft& draft : drafts) {
    share(draft, drafts[draft.entrant.baseline]);
    draft.architecture = with_optimizer(draft.architecture, draft.request.settings.optimizer);
    candidates.push_back(draft);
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
