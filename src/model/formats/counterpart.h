// Finds the public model that computes just what one of ours does.
#pragma once

#include "model/formats/families.h"
#include "model/formats/import.h"

namespace headway::formats {

struct Counterpart {
  Family family;
  nlohmann::json config;                  // of its architecture alone
  std::map<std::string, Origin> origins;  // by parameter

  // With the family's prefix, unless the tensor is of a head.
  [[nodiscard]] std::string full_name(const std::string& tensor) const;
};

// Each family describes the model and reads that description back. The two graphs must be equal.
// Otherwise it throws, with the part that the nearest family lacks. An adapter is passed over.
Counterpart find_counterpart(Model model, const Adopt& adopt);

}  // namespace headway::formats
