// The parameters and state on a device, and the programs that share them.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backend/backend.h"

namespace headway {

// A plan that is ready to run: write its data, run it, read its outputs.
struct Program {
  Bindings buffers;
  std::unique_ptr<Executable> executable;

  // Data that the plan turned out not to need is ignored.
  template <typename Values>
  void write(std::string_view name, const Values& values) {
    if (const auto found = buffers.find(name); found != buffers.end()) found->second->write(values);
  }
  void run() const { executable->run(); }
  void read(const std::string& name, std::span<float> values) const {
    buffers.at(name)->read(values);
  }
  [[nodiscard]] float scalar(const std::string& name) const;
};

class Workspace {
 public:
  explicit Workspace(std::shared_ptr<Backend> backend) : backend_(std::move(backend)) {}

  [[nodiscard]] const Backend& backend() const { return *backend_; }

  // `graph` with its composites recognised, where the back end has kernels for them.
  [[nodiscard]] Graph tune(Graph graph, Precision precision = Precision::float32) const;

  // Whether its buffer takes memory only as it is written.
  [[nodiscard]] bool grows(const Input& input) const {
    return input.grows && backend_->has_growing_buffers();
  }
  // What loading these plans would allocate, without the buffers that grow.
  [[nodiscard]] int64_t bytes_needed(const std::vector<const Plan*>& plans) const;
  // Throws, with the amount needed, if that is more than the device has.
  void check_memory(const std::vector<const Plan*>& plans) const;

  // Parameters and state are shared by name with every other program; data and outputs are its own.
  Program load(const Plan& plan);

  // The buffer of a parameter or a state, allocated on first use.
  Buffer& buffer(const Input& input);
  // Before that use, makes it one of Backend::allocate_matrix.
  void add_matrix(const Input& input, const WeightMatrix& matrix, const Mapped& mapped = {});

 private:
  std::shared_ptr<Backend> backend_;
  Bindings shared_;
  std::map<std::string, Index> shapes_;
};

}  // namespace headway
