// Inputs to a fine-tuned model that come from a program, and not from a file.
#pragma once

#include "tasks/labelled/items.h"

namespace headway::labelled {

struct InputForm {
  std::vector<std::string> texts;  // their names
  bool may_have_pair = false;      // an imported classifier does not say if it reads two texts
  bool has_choices = false;
};

InputForm input_form(const Model& model);

// Throws unless every item has that form.
LabelledData data_to_predict(const Model& model, std::vector<Item> items);

}  // namespace headway::labelled
