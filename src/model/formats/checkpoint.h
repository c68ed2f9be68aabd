// The files of a Hugging Face folder: its settings and its tensors.
#pragma once

#include <nlohmann/json.hpp>

#include "model/safetensors.h"

namespace headway::importer {

// Throws unless the file holds a JSON object.
nlohmann::json read_object(const fs::path& path);

// config.json. A setting of the wrong type or out of range is refused by name.
class Config {
 public:
  explicit Config(const fs::path& folder);

  [[nodiscard]] const nlohmann::json& all() const { return values_; }
  [[nodiscard]] int64_t count(const std::string& key, int64_t usual) const;
  [[nodiscard]] double share(const std::string& key, double usual) const;  // from 0 to below 1
  [[nodiscard]] std::string text(const std::string& key, const std::string& usual) const;
  [[nodiscard]] bool flag(const std::string& key, bool usual) const;
  // For a setting whose other values Headway does not have.
  void require(const std::string& key, const nlohmann::json& value) const;
  [[noreturn]] void refuse_setting(const std::string& key) const;

 private:
  [[nodiscard]] nlohmann::json value(const std::string& key, const nlohmann::json& usual) const;

  fs::path path_;
  nlohmann::json values_;
};

struct ForeignTensor {
  std::vector<int64_t> dims;
  std::vector<float> values;
};

// model.safetensors, or its shards. Names lose their family's prefix, such as "bert.", and a norm's
// "gamma" and "beta" become "weight" and "bias".
class Checkpoint {
 public:
  Checkpoint(const fs::path& folder, const std::string& prefix);

  [[nodiscard]] std::vector<std::string> names() const;
  [[nodiscard]] bool contains(const std::string& name) const { return entries_.contains(name); }
  [[nodiscard]] const std::vector<int64_t>& dims(const std::string& name) const;
  [[nodiscard]] ForeignTensor read(const std::string& name) const;

 private:
  fs::path folder_;
  std::vector<File> files_;
  std::map<std::string, std::pair<size_t, TensorEntry>> entries_;  // with the number of its file
};

}  // namespace headway::importer
