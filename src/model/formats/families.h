// Finding the family of a public model.
#pragma once

#include "model/formats/families/family.h"

namespace headway::formats {

std::vector<Family> all_families();

// Throws, with the model's type, if it is of none, or with a key that the family cannot have.
Family family_of(const Config& config);

}  // namespace headway::formats
