// The settings in the JSON files of a Hugging Face folder.
#pragma once

#include <functional>
#include <nlohmann/json.hpp>

#include "base/files.h"

namespace headway::formats {

// Throws unless the file holds a JSON object.
nlohmann::json read_object(const fs::path& path);

// What becomes of the keys of a JSON object. A key that is in no list must be null, false or empty.
struct Keys {
  std::string_view honoured{};    // names, with spaces between
  std::string_view inert{};       // likewise, of those that cannot change a result
  std::string_view fixed = "{}";  // JSON: for each of these, the one value that Headway computes
};

// Whether `name` is one of `names`, which have spaces between.
bool is_listed(std::string_view names, std::string_view name);

// A file, or an object within one. A setting of the wrong type or out of range is refused by name.
// One that is null counts as absent.
class Config {
 public:
  // Empty if there is no such file.
  explicit Config(const fs::path& path);
  Config(fs::path path, nlohmann::json values)
      : path_(std::move(path)), values_(std::move(values)) {}

  [[nodiscard]] const nlohmann::json& all() const { return values_; }
  // Null if it is absent.
  [[nodiscard]] const nlohmann::json& at(const std::string& key) const;
  [[nodiscard]] bool has(const std::string& key) const { return !at(key).is_null(); }
  [[nodiscard]] int64_t count(const std::string& key, int64_t usual) const;
  [[nodiscard]] double share(const std::string& key, double usual) const;  // from 0 to below 1
  [[nodiscard]] double positive(const std::string& key, double usual) const;
  [[nodiscard]] std::string text(const std::string& key, const std::string& usual) const;
  [[nodiscard]] bool flag(const std::string& key, bool usual) const;
  // The object under a key, which is empty if that is absent.
  [[nodiscard]] Config part(const std::string& key) const;
  // The list under a key, as an object whose keys are "0", "1" and so on.
  [[nodiscard]] Config list(const std::string& key) const;
  // The objects in that list, in order.
  [[nodiscard]] std::vector<Config> parts(const std::string& key) const;

  // Forgets every other key.
  void keep(const std::function<bool(const std::string&, const nlohmann::json&)>& is_wanted);
  // Refuses any key that none of `rules` allows. The first rule that names a key decides.
  void check(std::initializer_list<Keys> rules) const;
  // For a setting whose other values Headway does not have.
  void require(const std::string& key, const nlohmann::json& value) const;
  [[noreturn]] void refuse_setting(const std::string& key, std::string_view why = {}) const;

 private:
  Config(const Config& whole, const std::string& key, nlohmann::json values);
  [[nodiscard]] nlohmann::json value(const std::string& key, const nlohmann::json& usual) const;

  fs::path path_;
  std::string prefix_;  // the keys that lead to it, such as "model."
  nlohmann::json values_;
};

}  // namespace headway::formats
