// The seed as a model without weights, with the text as tokens. Workers read nothing else.
#pragma once

#include "train/plan.h"

namespace headway::search {

constexpr const char* kSeedFolder = "seed";

inline Sizes one_row(const Model& model) { return task_of(model).sizes(model, 1); }

// Whether its candidates may differ in vocabulary and context, and still be scored alike.
inline bool can_vary_tokens(const Model& model) { return task_of(model).can(Use::generate); }

// A model, and the text for it.
struct SeedText {
  Model model;
  std::shared_ptr<const Dataset> dataset;  // which `write_tokens` refers to
  Dataset::Writer write_tokens;
};

// The first text is the seed's, and the others have other vocabularies. If tokens can vary, each is
// scored on the same bytes: about `scored_tokens` of the seed's, from each half of the validation
// text.
void save_seed(const fs::path& folder, const Training& training, const std::vector<SeedText>& texts,
               int64_t scored_tokens);

struct OpenSeed {
  RunPlan plan;
  Split split;  // that it is scored on. If that is `valid`, all of it is to be scored
  std::shared_ptr<const Dataset> fitting{};  // the text for a gate, if that is another
};

// With the seed's own vocabulary, unless another is given.
OpenSeed open_seed(const fs::path& folder, int64_t vocab = 0, bool unseen = false);

// Those of the seed, but for whatever the architecture's `train.` definitions change.
Sizes sizes_for(const RunPlan& seed, const Architecture& architecture);
Recipe recipe_for(const RunPlan& seed, const Architecture& architecture);

}  // namespace headway::search
