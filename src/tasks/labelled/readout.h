// Running a fine-tuned model, and reading what it gives at the places that a task asks for.
#pragma once

#include "model/frozen_cache.h"
#include "tasks/labelled/sequences.h"

namespace headway::labelled {

// The values at a reading's two places. The second are only for an answer's end.
struct Readout {
  std::vector<float> first;
  std::vector<float> second;
};

enum class Layer : uint8_t { logits, under_head };

class Reader {
 public:
  // Keeps references. `workspace` holds the weights.
  Reader(const Model& model, Workspace& workspace, Layer layer = Layer::logits)
      : model_(model), workspace_(workspace), layer_(layer) {}

  // See Scorer::cache_frozen.
  void cache_frozen(const std::set<std::string>& changing, int64_t most_bytes);

  // One for each member.
  std::vector<Readout> read(const Sequences& sequences, const PairBatch& batch);
  // One for each sequence. None if `keep_going`, which is told the share that is done, says to
  // stop.
  std::vector<Readout> read(const Sequences& sequences,
                            const std::function<bool(double)>& keep_going = {});

 private:
  struct Compiled {
    Sizes sizes;
    Shape shape;
    Program program{};
    std::optional<FrozenLayers> frozen{};
  };

  Compiled compile(const PairShape& shape);

  const Model& model_;
  Workspace& workspace_;
  Layer layer_;
  std::map<PairShape, Compiled> compiled_;
  std::set<std::string> changing_;
  FrozenCache cache_{0};
};

// Whether its logits are the usual head's product, so that there is a layer under that to read.
bool has_linear_head(const Model& model);

}  // namespace headway::labelled
