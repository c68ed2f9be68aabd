// The table of training settings, made from the rows of include/headway/settings.def.
#pragma once

#include <cmath>
#include <span>
#include <string_view>
#include <variant>

#include "headway/settings.h"

namespace headway {

// Every setting with its value, as a run uses them.
struct Recipe {
#define HEADWAY_SETTING(type, name, usual, ...) type name = usual;
#include "headway/settings.def"

  bool operator==(const Recipe&) const = default;
};

// The forms of data that a model learns from, as bits.
enum DataForm : uint8_t { kText = 1, kPairs = 2, kLabelled = 4, kChats = 8 };

// What a setting belongs to. Races share the first two, and a search's winner carries them.
enum class Scope : uint8_t {
  recipe,   // how the model learns
  model,    // what it is. It stands in config.json apart from the recipe
  run,      // the budget, the seed and the machine
  process,  // not stored, so a resumed run may change it
};

using SettingValue = std::variant<int64_t, double, std::string, std::vector<std::string>>;

struct Setting {
  std::string_view name;
  std::optional<SettingValue> (*given)(const TrainSettings&);
  void (*give)(TrainSettings&, const std::optional<SettingValue>&);
  SettingValue (*get)(const Recipe&);
  void (*set)(Recipe&, const SettingValue&);

  std::string_view unit{};  // in the help, if its type does not say it. "TIME" takes a duration
  double lowest = 0;
  double highest = 1e38;
  double below = HUGE_VAL;
  std::string_view choices{};  // with spaces between
  std::string_view rival{};    // giving this one sets aside an inherited value of that one
  int forms = kText | kPairs | kLabelled | kChats;
  Scope scope = Scope::recipe;
  std::string_view stored_as{};  // if not under its name
  std::string_view section = "Optimisation";
  std::string_view help{};

  [[nodiscard]] SettingValue usual() const { return get(Recipe()); }
  [[nodiscard]] std::string flag() const;        // --final-lr-share
  [[nodiscard]] std::string definition() const;  // train.final_lr_share
  [[nodiscard]] bool is_number() const { return usual().index() < 2; }
  [[nodiscard]] bool is_list() const { return usual().index() == 3; }
  [[nodiscard]] bool is_stored() const { return scope == Scope::recipe || scope == Scope::run; }
  [[nodiscard]] bool travels() const { return scope == Scope::recipe || scope == Scope::model; }
  [[nodiscard]] bool allows(const SettingValue& value) const;
};

std::span<const Setting> all_settings();
// By its name, with dashes or underscores. Null if there is none.
const Setting* find_setting(std::string_view name);

// Each throws on a value that the setting does not allow, and calls it `label`. A list is words
// with spaces between, and they are added to those that it has.
void give_text(TrainSettings& settings, const Setting& setting, const std::string& text,
               std::string_view label);
void give_number(TrainSettings& settings, const Setting& setting, double number,
                 std::string_view label);
// The same for all that are given.
void check_settings(const TrainSettings& settings);

// `under`, with whatever `over` gives in its place.
TrainSettings overlay(TrainSettings under, const TrainSettings& over);
Recipe overlay(Recipe recipe, const TrainSettings& over);

// As `give_text` reads it.
std::string to_string(const SettingValue& value);

}  // namespace headway
