#include "model/frozen_cache.h"

#include "base/hash.h"
#include "base/numbers.h"
#include "model/batch_input.h"

namespace headway {
namespace {

// With its padding, which changes how sums are rounded: a resumed run has to get the same bits.
uint64_t key_of_row(const Batch& batch, size_t row, size_t output) {
  const size_t length = batch.source.size() / batch.source_lengths.size();
  const uint64_t tokens = hash64(bytes_of(std::span(batch.source).subspan(row * length, length)));
  return fold_in(fold_in(tokens, batch.source_lengths[row]), output);
}

}  // namespace

FrozenLayers::FrozenLayers(const Plan& plan, Workspace& workspace) : program(workspace.load(plan)) {
  for (const auto& [name, node] : plan.graph.outputs())
    outputs.emplace_back(name, plan.graph[node].shape.with(kBatch, 1).size());
}

void FrozenCache::supply(FrozenLayers& layers, const Batch& batch, Program& rest) {
  const size_t rows = batch.source_lengths.size();
  bool has_run = false;
  for (size_t output = 0; output < layers.outputs.size(); ++output) {
    const auto& [name, size] = layers.outputs[output];
    std::vector<float> values;
    values.reserve(rows * size);
    for (size_t row = 0; row < rows; ++row) {
      const auto known = rows_.find(key_of_row(batch, row, output));
      if (known != rows_.end())
        values.insert(values.end(), known->second.begin(), known->second.end());
    }
    if (values.size() != rows * size) {
      if (!std::exchange(has_run, true)) {
        write_batch(layers.program, batch);
        layers.program.run();
      }
      values.resize(rows * size);
      layers.program.read(name, values);
      for (size_t row = 0; row < rows && free_bytes_ > 0; ++row) {
        const std::span own = std::span(values).subspan(row * size, size);
        if (rows_.try_emplace(key_of_row(batch, row, output), own.begin(), own.end()).second)
          free_bytes_ -= static_cast<int64_t>(own.size_bytes());
      }
    }
    rest.write(name, values);
  }
}

}  // namespace headway
