#include "model/formats/config.h"

#include <algorithm>

#include "base/fail.h"
#include "base/json.h"
#include "base/unicode.h"

namespace headway::formats {
namespace {

using nlohmann::json;

constexpr uint64_t kLargestJson = 256U << 20U;
constexpr int64_t kLargestCount = 1 << 24;

// Each release of transformers adds keys, which are mostly turned off in one of these ways.
bool is_off(const json& value) {
  return value.empty() || (value.is_boolean() && !value.get<bool>()) ||
         (value.is_string() && value.get<std::string>().empty());
}

}  // namespace

bool is_listed(std::string_view names, std::string_view name) {
  for (size_t start = 0; start < names.size();) {
    const size_t end = std::min(names.find(' ', start), names.size());
    if (names.substr(start, end - start) == name) return true;
    start = end + 1;
  }
  return false;
}

json read_object(const fs::path& path) {
  constexpr int kDeepest = 64;
  const std::string text = to_utf8(read_file(path, kLargestJson), path.string());
  if (measure_json(text).depth > kDeepest)
    refuse("{} is nested more than {} deep", path.string(), kDeepest);
  try {
    json parsed = json::parse(text);
    if (!parsed.is_object()) refuse("{} does not hold a JSON object", path.string());
    return parsed;
  } catch (const json::exception& error) {
    refuse("{} is not valid JSON: {}", path.string(), error.what());
  }
}

Config::Config(const fs::path& path)
    : path_(path), values_(fs::exists(path) ? read_object(path) : json::object()) {}

Config::Config(const Config& whole, const std::string& key, json values)
    : path_(whole.path_), prefix_(whole.prefix_ + key + "."), values_(std::move(values)) {}

const json& Config::at(const std::string& key) const {
  static const json kAbsent;
  const auto found = values_.find(key);
  return found == values_.end() ? kAbsent : *found;
}

json Config::value(const std::string& key, const json& usual) const {
  return has(key) ? at(key) : usual;
}

void Config::refuse_setting(const std::string& key, std::string_view why) const {
  constexpr size_t kLongestShown = 80;
  std::string shown = at(key).dump();
  if (shown.size() > kLongestShown)
    shown = shown.substr(0, character_boundary(shown, kLongestShown)) + "...";
  refuse("{}: Headway cannot import a model whose {}{} is {}{}{}", path_.string(), prefix_, key,
         shown, why.empty() ? "" : "; ", why);
}

Config Config::part(const std::string& key) const {
  if (has(key) && !at(key).is_object()) refuse_setting(key);
  return {*this, key, value(key, json::object())};
}

Config Config::list(const std::string& key) const {
  if (has(key) && !at(key).is_array()) refuse_setting(key);
  json numbered = json::object();
  for (const auto& [number, item] : at(key).items()) numbered[number] = item;
  return {*this, key, std::move(numbered)};
}

std::vector<Config> Config::parts(const std::string& key) const {
  const Config listed = list(key);
  std::vector<Config> each;
  for (size_t i = 0; i < listed.all().size(); ++i) each.push_back(listed.part(std::to_string(i)));
  return each;
}

void Config::keep(const std::function<bool(const std::string&, const json&)>& is_wanted) {
  for (auto item = values_.begin(); item != values_.end();)
    item = is_wanted(item.key(), item.value()) ? std::next(item) : values_.erase(item);
}

void Config::check(std::initializer_list<Keys> rules) const {
  const auto judge = [&](const std::string& key) {
    for (const Keys& keys : rules) {
      if (is_listed(keys.honoured, key) || is_listed(keys.inert, key)) return;
      if (const json fixed = json::parse(keys.fixed); fixed.contains(key))
        return require(key, fixed.at(key));
    }
    if (!is_off(at(key))) refuse_setting(key, "to run the model without that, remove the key");
  };
  for (const auto& item : values_.items()) judge(item.key());
}

int64_t Config::count(const std::string& key, int64_t usual) const {
  const json found = value(key, usual);
  if (!found.is_number_integer() || found < 1 || found > kLargestCount) refuse_setting(key);
  return found;
}

double Config::share(const std::string& key, double usual) const {
  const json found = value(key, usual);
  if (!found.is_number() || found < 0 || found >= 1) refuse_setting(key);
  return found;
}

double Config::positive(const std::string& key, double usual) const {
  constexpr double kLargest = 1e15;
  const json found = value(key, usual);
  if (!found.is_number() || found <= 0 || found > kLargest) refuse_setting(key);
  return found;
}

std::string Config::text(const std::string& key, const std::string& usual) const {
  const json found = value(key, usual);
  if (!found.is_string()) refuse_setting(key);
  return found;
}

bool Config::flag(const std::string& key, bool usual) const {
  const json found = value(key, usual);
  if (!found.is_boolean()) refuse_setting(key);
  return found;
}

void Config::require(const std::string& key, const json& value) const {
  if (this->value(key, value) != value) refuse_setting(key, "it can only be " + value.dump());
}

}  // namespace headway::formats
