// The tensors of a Hugging Face folder.
#pragma once

#include "model/safetensors.h"

namespace headway::formats {

constexpr std::string_view kPeftPrefix = "base_model.model.";

struct ForeignTensor {
  std::vector<int64_t> dims;
  std::vector<float> values;
};

// model.safetensors, or its shards. Names lose their family's prefix, such as "bert.", and a norm's
// "gamma" and "beta" become "weight" and "bias".
class Checkpoint {
 public:
  // Without a `file`, it reads the model's.
  Checkpoint(const fs::path& folder, const std::string& prefix, const std::string& file = {});

  [[nodiscard]] std::vector<std::string> names() const;
  [[nodiscard]] bool contains(const std::string& name) const { return entries_.contains(name); }
  [[nodiscard]] const std::vector<int64_t>& dims(const std::string& name) const;
  [[nodiscard]] Storage storage(const std::string& name) const;
  [[nodiscard]] ForeignTensor read(const std::string& name) const;

 private:
  fs::path folder_;
  std::vector<File> files_;
  std::map<std::string, std::pair<size_t, TensorEntry>> entries_;  // with the number of its file
};

}  // namespace headway::formats
