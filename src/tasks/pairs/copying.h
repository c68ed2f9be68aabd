// Teaching a new translator to carry a kept span to the right place. It has a symbol for each mark
// (kept_spans.h), and some of its training pairs have the same marks on both sides.
#pragma once

#include <unordered_map>

#include "data/pairs.h"
#include "model/model.h"

namespace headway {

void add_copy_symbols(Model& model);
bool has_copy_symbols(const Model& model);

// With marks for the spans that both sides have.
TextPair with_shared_marks(const TextPair& pair);

// Which words translate which, by how often they occur together (Dice's coefficient).
class Lexicon {
 public:
  explicit Lexicon(std::span<const TextPair> pairs);

  // Marks take the place of some words and their translations, or stand beside them or at an end.
  // `key` decides which.
  [[nodiscard]] TextPair with_made_up_marks(const TextPair& pair, uint64_t key) const;

 private:
  std::unordered_map<std::string, std::vector<std::string>> translations_;  // the likeliest first
};

}  // namespace headway
