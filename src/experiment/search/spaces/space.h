// The search space round a seed, and the model that each genome in it stands for.
#pragma once

#include "arch/lower.h"
#include "experiment/search/spaces/genome.h"

namespace headway::search {

struct Space {
  Architecture original;
  Architecture base;  // with the definitions of the primitives, which the genome's are laid over
  Sizes sizes;
  Genome seed;
  std::vector<std::string> shared_weights{};  // see weight_edits.h
  bool has_encoder = false;
  int64_t fewest_parameters = 0;
  int64_t most_parameters = 0;
  // A table that is only looked up costs no arithmetic. A sparse one never counts.
  bool limits_count_tables = false;
};

// Near enough to the seed's size that a change of size cannot pass for a discovery.
void set_usual_limits(Space& space);

// Throws if the architecture has nothing to mutate.
Space make_space(const Architecture& architecture, const Sizes& sizes);

struct Phenotype {
  Architecture architecture;  // at a width that brings its parameters into the range
  uint64_t hash = 0;          // of its graph and its counts
  int64_t parameters = 0;
};

// Throws InputError if the program is not a causal model of the seed's kind, or if no width suits
// it.
Phenotype express(const Space& space, const Genome& genome);

uint64_t hash_of(const Architecture& architecture, const Sizes& sizes);

// A function is cut up if the blocks use it and it maps activations to an activation. So are the
// values that lead from the embedding to the blocks, and from those to the logits. Each `if`
// that always goes one way is resolved. With `unwrap`, a function that only passes its work on to
// another takes in that one's body.
Genome genome_of(const Architecture& architecture, const Sizes& sizes, bool unwrap);

}  // namespace headway::search
