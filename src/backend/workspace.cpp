#include "backend/workspace.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "base/words.h"

namespace headway {

float Program::scalar(const std::string& name) const {
  float value = 0;
  read(name, {&value, 1});
  return value;
}

Graph Workspace::tune(Graph graph, Precision precision) const {
  return recognise_composites(std::move(graph), [&](const Composite& composite) {
    return backend_->has_kernel(composite, precision);
  });
}

int64_t Workspace::bytes_needed(const std::vector<const Plan*>& plans) const {
  int64_t named = 0;
  int64_t working = 0;
  std::set<std::string> counted;
  for (const Plan* plan : plans) {
    working = std::max(working, backend_->working_bytes(*plan, shared_));
    for (const Input& input : plan->graph.inputs()) {
      if (grows(input)) continue;
      const bool own = input.kind == InputKind::data;
      if (own || (!shared_.contains(input.name) && counted.insert(input.name).second)) {
        named += input.shape.size() * bytes_per_element(input.type);
      }
    }
    for (const NamedNode& output : plan->graph.outputs()) {
      const Node& node = plan->graph[output.node];
      named += node.shape.size() * bytes_per_element(node.type);
    }
  }
  return named + working;
}

void Workspace::check_memory(const std::vector<const Plan*>& plans) const {
  const auto needed = static_cast<double>(bytes_needed(plans));
  const auto available = static_cast<double>(backend_->free_bytes());
  if (needed > available) {
    refuse(
        "this model needs {} of memory, but only {} is available; use a smaller model, batch "
        "or context",
        format_bytes(needed), format_bytes(available));
  }
}

Buffer& Workspace::buffer(const Input& input) {
  if (shapes_.emplace(input.name, input.shape.dims).first->second != input.shape.dims) {
    refuse("{} is used with two different shapes", input.name);
  }
  std::shared_ptr<Buffer>& buffer = shared_[input.name];
  if (buffer) return *buffer;
  buffer = input.grows ? backend_->allocate_growing(input.shape.size(), input.type)
                       : backend_->allocate(input.shape.size(), input.type);
  return *buffer;
}

void Workspace::add_matrix(const Input& input, const WeightMatrix& matrix, const Mapped& mapped) {
  shared_[input.name] = backend_->allocate_matrix(matrix, mapped);
}

Program Workspace::load(const Plan& plan) {
  Program program;
  for (const Input& input : plan.graph.inputs()) {
    if (input.kind == InputKind::data) {
      program.buffers[input.name] = backend_->allocate(input.shape.size(), input.type);
    } else {
      buffer(input);
      program.buffers[input.name] = shared_[input.name];
    }
  }
  for (const NamedNode& output : plan.graph.outputs()) {
    const Node& node = plan.graph[output.node];
    if (program.buffers.contains(output.name)) fail("the name {} is used twice", output.name);
    program.buffers[output.name] = backend_->allocate(node.shape.size(), node.type);
  }
  program.executable = backend_->load(plan, program.buffers);
  return program;
}

}  // namespace headway
