// Whether a classifier's labels are what a classifier can learn, and be fairly scored on.
#pragma once

#include "tasks/labelled/items.h"

namespace headway::labelled {

// Throws if they are scores, or if a row may have several, as a list or as columns of 0 and 1.
void check_one_class_each(const LabelledData& data, const ColumnOptions& options);

// Whether some label has under half of an equal share of the items.
bool has_rare_label(const LabelledData& data);

}  // namespace headway::labelled
