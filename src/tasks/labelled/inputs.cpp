#include "tasks/labelled/inputs.h"

#include <algorithm>

#include "base/fail.h"
#include "base/words.h"

namespace headway::labelled {

InputForm input_form(const Model& model) {
  InputForm form{names_in(model, kTextColumns), false, output_of(model) == Output::choice};
  if (!form.texts.empty()) return form;
  if (output_of(model) == Output::span) return {{"question", "context"}};
  return {{"text"}, !form.has_choices, form.has_choices};
}

LabelledData data_to_predict(const Model& model, std::vector<Item> items) {
  const auto [names, may_have_pair, has_choices] = input_form(model);
  LabelledData data{.sheet = {"the request"}, .columns = {output_of(model).value()}};
  for (const Item& item : items) {
    const Row& row =
        data.sheet.rows.emplace_back(Row{fmt::format("input {}", data.sheet.rows.size() + 1), {}});
    if (item.texts.size() != names.size() && !(may_have_pair && item.texts.size() == 2)) {
      refuse("{} has {}, and the model reads {} ({})", row.place,
             plural(std::ssize(item.texts), "text"), names.size(), join(names));
    }
    if (item.choices.empty() == has_choices || std::ranges::count(item.choices, "") > 0)
      refuse("{} {}", row.place,
             has_choices ? "needs choices, none of them empty"
                         : "has choices, and the model takes none");
  }
  data.items = std::move(items);
  return data;
}

}  // namespace headway::labelled
