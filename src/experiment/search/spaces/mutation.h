// Primer's primitives and its six mutations, with two more for the layer pattern and the weights.
#pragma once

#include <optional>

#include "experiment/search/spaces/random.h"
#include "experiment/search/spaces/space.h"

namespace headway::search {

// As instructions' forms. Where two inputs may differ in shape, the second is made to fit.
const std::vector<std::string>& primitive_forms();

// So many eighths of the model's width.
std::string relative_dimension(const Architecture& architecture, int eighths);

// Makes one change, which may do nothing or give a program that is refused, and says what it was.
std::string mutate(const Space& space, Genome& genome, RandomGenerator& random);

struct Child {
  Genome genome;
  Phenotype phenotype;
  std::string mutation;
};

// Mutates until the graph changes, keeping the silent edits on the way. Nothing if the program is
// then refused.
std::optional<Child> make_child(const Space& space, Genome parent, RandomGenerator& random);

// The seed's functions, filled with random instructions. Nothing if the program is refused.
std::optional<Child> make_random(const Space& space, RandomGenerator& random);

}  // namespace headway::search
