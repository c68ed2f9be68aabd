#include "base/settings.h"

#include <algorithm>
#include <charconv>

#include "base/fail.h"
#include "base/words.h"

namespace headway {
namespace {

constexpr std::string_view kValidation = "Validation and checkpoints";

template <typename Type, auto kGiven, auto kSettled>
struct Field {
  static std::optional<SettingValue> given(const TrainSettings& settings) {
    return settings.*kGiven;
  }
  static void give(TrainSettings& settings, const std::optional<SettingValue>& value) {
    settings.*kGiven = value ? std::optional(std::get<Type>(*value)) : std::nullopt;
  }
  static SettingValue get(const Recipe& recipe) { return recipe.*kSettled; }
  static void set(Recipe& recipe, const SettingValue& value) {
    recipe.*kSettled = std::get<Type>(value);
  }
};

[[noreturn]] void refuse_value(const Setting& setting, std::string_view label,
                               const std::string& value) {
  if (!setting.is_number()) {
    const std::vector<std::string> words = words_of(setting.choices);
    refuse("{} must be {} or {}, not '{}'", label, join({words.begin(), words.end() - 1}),
           words.back(), value);
  }
  const bool whole = std::holds_alternative<int64_t>(setting.usual());
  const std::string limits =
      setting.below < HUGE_VAL
          ? fmt::format("of at least {} and below {}", setting.lowest, setting.below)
      : setting.highest > 1e18 ? fmt::format("of {} or more", setting.lowest)
                               : fmt::format("from {} to {}", setting.lowest, setting.highest);
  refuse("{} must be {}{}{}, not '{}'", label, whole ? "a whole number " : "a number ", limits,
         setting.unit == "TIME" ? " seconds" : "", value);
}

void give_checked(TrainSettings& settings, const Setting& setting, const SettingValue& value,
                  std::string_view label) {
  if (!setting.allows(value)) refuse_value(setting, label, to_string(value));
  setting.give(settings, value);
}

}  // namespace

std::span<const Setting> all_settings() {
  static const std::vector<Setting> table = [] {
    std::vector<Setting> rows;
#define HEADWAY_SETTING(type, field, usual, ...)                    \
  {                                                                 \
    using Own = Field<type, &TrainSettings::field, &Recipe::field>; \
    rows.push_back({.name = #field,                                 \
                    .given = Own::given,                            \
                    .give = Own::give,                              \
                    .get = Own::get,                                \
                    .set = Own::set,                                \
                    __VA_ARGS__});                                  \
  }
#include "headway/settings.def"
    return rows;
  }();
  return table;
}

const Setting* find_setting(std::string_view name) {
  const std::span<const Setting> all = all_settings();
  const auto found =
      std::ranges::find(all, replace_all(std::string(name), "-", "_"), &Setting::name);
  return found == all.end() ? nullptr : &*found;
}

std::string Setting::flag() const { return "--" + replace_all(std::string(name), "_", "-"); }
std::string Setting::definition() const { return "train." + std::string(name); }

bool Setting::allows(const SettingValue& value) const {
  if (!is_number())
    return choices.empty() || std::ranges::count(words_of(choices), to_string(value)) > 0;
  const auto* const whole = std::get_if<int64_t>(&value);
  const double number = whole != nullptr ? static_cast<double>(*whole) : std::get<double>(value);
  return number >= lowest && number <= highest && number < below;
}

void give_text(TrainSettings& settings, const Setting& setting, const std::string& text,
               std::string_view label) {
  SettingValue value = setting.given(settings).value_or(setting.usual());
  const auto parse = [&](auto& number) {
    const char* const end = text.data() + text.size();
    const auto parsed = std::from_chars(text.data() + (text.starts_with('+') ? 1 : 0), end, number);
    if (parsed.ec != std::errc() || parsed.ptr != end) refuse_value(setting, label, text);
  };
  if (auto* const list = std::get_if<std::vector<std::string>>(&value)) {
    std::ranges::copy(words_of(text), std::back_inserter(*list));
  } else if (auto* const whole = std::get_if<int64_t>(&value)) {
    parse(*whole);
  } else if (setting.unit == "TIME") {
    value = parse_duration(text);
  } else if (auto* const real = std::get_if<double>(&value)) {
    parse(*real);
  } else {
    value = text;
  }
  give_checked(settings, setting, value, label);
}

void give_number(TrainSettings& settings, const Setting& setting, double number,
                 std::string_view label) {
  if (std::holds_alternative<double>(setting.usual()))
    return give_checked(settings, setting, number, label);
  give_text(settings, setting, fmt::format("{}", number), label);
}

void check_settings(const TrainSettings& settings) {
  if (settings.steps && settings.time) refuse("give --time or --steps, not both");
  for (const Setting& setting : all_settings()) {
    if (const auto value = setting.given(settings); value && !setting.allows(*value))
      refuse_value(setting, setting.flag(), to_string(*value));
  }
}

TrainSettings overlay(TrainSettings under, const TrainSettings& over) {
  for (const Setting& setting : all_settings()) {
    if (setting.given(over) && !setting.rival.empty()) find_setting(setting.rival)->give(under, {});
  }
  for (const Setting& setting : all_settings()) {
    if (const auto value = setting.given(over)) setting.give(under, value);
  }
  return under;
}

Recipe overlay(Recipe recipe, const TrainSettings& over) {
  for (const Setting& setting : all_settings()) {
    if (const auto value = setting.given(over)) setting.set(recipe, *value);
  }
  return recipe;
}

std::string to_string(const SettingValue& value) {
  return std::visit(
      []<typename Type>(const Type& own) {
        if constexpr (std::is_same_v<Type, std::vector<std::string>>) {
          return join(own, " ");
        } else {
          return fmt::format("{}", own);
        }
      },
      value);
}

}  // namespace headway
