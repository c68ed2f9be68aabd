// The weights in a model's folder: those of model.safetensors, and those of its adapter.
#pragma once

#include "model/model.h"
#include "model/tensor_file.h"

namespace headway {

class StoredWeights {
 public:
  explicit StoredWeights(const StoredModel& stored);

  [[nodiscard]] bool contains(const std::string& name) const {
    return file_of(name).contains(name);
  }
  [[nodiscard]] const TensorFile& file_of(const std::string& name) const {
    return adapter_file_ && adapter_file_->contains(name) ? *adapter_file_ : *base_;
  }
  [[nodiscard]] bool is_adapted(const Input& parameter) const {
    return contains(parameter.name + kLoraA);
  }
  // With what the adapter adds to it.
  [[nodiscard]] std::vector<float> merged(const Input& parameter) const;

  // As weights that nothing changes, all that the graph reads and that is `wanted`. The matrices of
  // its layers may be held as `layers`, which is a type of integers.
  void load_steady(const Graph& graph, int64_t vocab, Workspace& workspace,
                   const std::function<bool(const std::string&)>& wanted,
                   std::optional<Storage> layers = {}) const;

 private:
  Adapter adapter_;
  std::shared_ptr<const TensorFile> base_;
  std::optional<TensorFile> adapter_file_;
};

}  // namespace headway
