#include "experiment/search/spaces/ranges.h"

#include <algorithm>

#include "arch/names.h"
#include "base/fail.h"
#include "base/words.h"
#include "train/recipe.h"

namespace headway::search {
namespace {

constexpr double kWidestFactor = 1024;

bool is_relative(const std::string& name, const std::string& value) {
  return count_uses(parse_value(name, value, name), name) > 0;
}

double to_round_number(double value) {
  return value == std::floor(value) ? value : round_to_digits(value, 2);
}

double number_with(const Architecture& architecture, const std::string& name,
                   const std::string& value, const Sizes& sizes) {
  const std::optional<double> number =
      number_of(with_settings(architecture, {name + "=" + value}), name, sizes);
  if (!number) refuse("{} is not a number", value);
  return *number;
}

// One `search.` definition, on a seed that defines its setting.
class RangeReader {
 public:
  RangeReader(const Architecture& seed, const Sizes& sizes, std::string name, const Admits& admits)
      : seed_(seed), sizes_(sizes), name_(std::move(name)), admits_(admits) {}

  [[nodiscard]] Range read(const Expression& e) const {
    switch (e.kind) {
      case Expression::Kind::choice: return read(e.children[holds(e.children[0]) ? 1 : 2]);
      case Expression::Kind::text: return of_words(e.text);
      case Expression::Kind::number: return of_numbers(multiples(e.number));
      case Expression::Kind::list: {
        if (e.children.empty()) return {name_};
        std::vector<std::string> items;
        items.reserve(e.children.size());
        for (const Expression& item : e.children) items.push_back(to_string(item));
        return of_numbers(items);
      }
      default: refuse("give a list of numbers, a factor, or a text of choices");
    }
  }

 private:
  [[nodiscard]] bool holds(const Expression& condition) const {
    Architecture asked = seed_;
    asked.definitions.push_back({.name = "?", .place = condition.place, .body = condition});
    return number_of(asked, "?", sizes_).value_or(0) != 0;
  }

  // In steps of the root of 2.
  [[nodiscard]] std::vector<std::string> multiples(double factor) const {
    if (factor < 1 || factor > kWidestFactor) refuse("a factor is from 1 to {}", kWidestFactor);
    const auto steps = static_cast<int>(std::round(2 * std::log2(factor)));
    std::vector<std::string> items;
    for (int step = -steps; step <= steps; ++step)
      items.push_back(fmt::format("{} * {}", to_round_number(std::exp2(step / 2.0)), name_));
    return items;
  }

  [[nodiscard]] Range of_words(const std::string& words) const {
    const Settings own = settings_of(seed_, sizes_);
    if (own.numbers.contains(name_)) refuse("{} is a number, and not a text", name_);
    Range range{name_, {""}, false};
    for (const std::string& word : words_of(words)) {
      if (own.texts.contains(name_) && word != own.texts.at(name_)) range.values.push_back(word);
    }
    return range;
  }

  [[nodiscard]] Range of_numbers(const std::vector<std::string>& items) const {
    const std::optional<double> own = number_of(seed_, name_, sizes_);
    if (!own) refuse("{} is not a number", name_);
    const bool is_constant = seed_.find(name_)->body.kind == Expression::Kind::number;
    std::map<double, std::string> values = {{*own, ""}};
    for (const std::string& item : items) {
      const double exact = number_with(seed_, name_, item, sizes_);
      const bool relative = is_relative(name_, item);
      const double number = relative ? to_round_number(exact) : exact;
      if (exact == *own || !admits_(name_, number)) continue;
      values.emplace(number, relative && is_constant ? fmt::format("{}", number) : item);
    }
    Range range{name_};
    for (const auto& [number, value] : values) range.values.push_back(value);
    return range;
  }

  const Architecture& seed_;
  const Sizes& sizes_;
  std::string name_;
  const Admits& admits_;
};

Range range_of(Architecture seed, const Definition& declared, const Sizes& sizes,
               const Recipe& recipe, const Admits& admits) {
  const std::string name = declared.name.substr(kRangePrefix.size());
  if (is_training_setting(name)) {
    const Setting& setting = *find_setting(name.substr(name.find('.') + 1));
    if (!belongs_to_file(setting) || setting.name == "tokenizer")
      refuse("a search cannot change {}", name);
    if (seed.find(name) == nullptr) apply_setting(seed, assignment(setting, setting.get(recipe)));
  }
  if (seed.find(name) == nullptr) refuse("{} defines no '{}'", seed.name, name);
  return RangeReader(seed, sizes, name, admits).read(declared.body);
}

}  // namespace

int Range::place_of(const std::string& value) const {
  return static_cast<int>(std::ranges::find(values, value) - values.begin());
}

std::vector<Range> read_ranges(const Architecture& seed, const Sizes& sizes, const Recipe& recipe,
                               const std::vector<std::string>& fixed, const Admits& admits) {
  std::vector<Range> ranges;
  const Architecture declaring = with_library(seed, "ranges");
  for (const Definition& declared : declaring.definitions) {
    if (!declared.name.starts_with(kRangePrefix) ||
        std::ranges::count(fixed, declared.name.substr(kRangePrefix.size())) > 0)
      continue;
    try {
      Range range = range_of(seed, declared, sizes, recipe, admits);
      if (range.values.size() > 1) ranges.push_back(std::move(range));
    } catch (const InputError& error) {
      // A preset's ranges are for the models that they suit.
      if (is_from_file(declared))
        refuse_at(declared.place, fmt::format("{}: {}", declared.name, error.what()));
    }
  }
  return ranges;
}

Architecture with_assignments(Architecture architecture, const Assignments& assignments,
                              const Sizes& sizes) {
  for (const auto& [name, value] : assignments) {
    if (!is_relative(name, value)) apply_setting(architecture, fmt::format("{}={}", name, value));
  }
  for (const auto& [name, value] : assignments) {
    if (!is_relative(name, value)) continue;
    const double number = to_round_number(number_with(architecture, name, value, sizes));
    apply_setting(architecture, fmt::format("{}={}", name, number));
  }
  return architecture;
}

}  // namespace headway::search
