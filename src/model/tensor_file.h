// Tensors in the safetensors format. They are streamed to and from the device a block at a time, so
// saving and loading need no second copy of a model.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "backend/workspace.h"
#include "model/safetensors.h"

namespace headway {

using HostTensors = std::map<std::string, std::vector<float>>;

// Adds the format's version and a checksum to the metadata. Each tensor is saved in its `storage`
// and `order`. One that is `on_host` is taken from there, and not from the workspace.
void save_tensors(const fs::path& path, Workspace& workspace, const std::vector<Input>& tensors,
                  Metadata metadata = {}, const HostTensors& on_host = {});

class TensorFile {
 public:
  // Throws if the file is cut short, has been edited, or comes from a newer Headway.
  explicit TensorFile(const fs::path& path);

  [[nodiscard]] const Metadata& metadata() const { return header_.metadata; }
  [[nodiscard]] bool contains(const std::string& name) const {
    return header_.entries.contains(name);
  }
  // These throw if the tensor is absent or has another shape.
  void load(Workspace& workspace, const Input& tensor) const;
  // As weights that nothing changes, in their stored type unless `matrix` asks for integers. They
  // stay in the file if they can.
  void load_matrix(Workspace& workspace, const Input& tensor, WeightMatrix matrix) const;
  [[nodiscard]] std::vector<float> values(const Input& tensor) const;
  [[nodiscard]] Storage storage(const Input& tensor) const {
    return stored_type(entry_for(tensor)).value();
  }

 private:
  [[nodiscard]] const TensorEntry& entry_for(const Input& tensor) const;
  [[nodiscard]] Order order(const Input& tensor) const;
  void verify() const;

  File file_;
  TensorHeader header_;
  mutable std::shared_ptr<const MappedFile> mapped_;
};

}  // namespace headway
