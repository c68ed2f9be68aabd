// A candidate is the seed with some parts, then some settings, and then edits to its primitives.
#pragma once

#include "experiment/search/record.h"
#include "experiment/search/spaces/space.h"
#include "train/plan.h"

namespace headway::search {

struct Variant {
  Design design{};
  std::optional<Genome> genome{};  // in the space of that design, if any primitive has been edited
};

// What a space proposes.
struct Offer {
  Variant variant;
  int parent = 0;
  std::string change{};
};

// False if the offer is refused or has been tried, and then the space makes another.
using Accept = std::function<bool(const Offer&)>;

// With that learning rate, unless it is 0.
Architecture at_rate(const Architecture& architecture, double rate);

// Whatever gives an architecture or a space throws InputError if there is none.
class Designs {
 public:
  // Keeps a reference to `seed`. `root` is the seed's space, if primitives are searched.
  Designs(const RunPlan& seed, SearchConfig settings, Choices choices, std::optional<Space> root);

  [[nodiscard]] const Choices& choices() const { return choices_; }
  // The seed, with whatever a winner's primitives may call.
  [[nodiscard]] const Architecture& base() const { return root_ ? root_->base : original_; }

  const Space& space_of(const Design& design);
  // The same edits on another design, apart from those to functions that it changes.
  Variant moved(const Variant& variant, Design design);

  // Its hash covers the recipe too.
  Phenotype express(const Variant& variant);
  // The same model, for people to read.
  Architecture tidied(const Variant& variant);

  Variant variant_of(const Candidate& candidate);
  [[nodiscard]] std::string patch_of(const Variant& variant) const;

 private:
  [[nodiscard]] Architecture architecture_of(const Design& design) const;

  const RunPlan& seed_;
  SearchConfig settings_;
  Choices choices_;
  Architecture original_;
  Graph seed_graph_;
  std::optional<Space> root_;
  std::map<Design, Space> spaces_;
};

}  // namespace headway::search
