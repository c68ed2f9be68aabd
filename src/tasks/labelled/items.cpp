#include "tasks/labelled/items.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <set>

#include "base/fail.h"
#include "base/hash.h"
#include "base/unicode.h"
#include "base/words.h"
#include "tasks/labelled/label_forms.h"

namespace headway::labelled {
namespace {

using Texts = std::vector<std::string>;

constexpr size_t kMostLabels = 10'000;

std::optional<size_t> as_count(const std::string& text) {
  const std::string key = key_of(text);
  size_t count = 0;
  const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), count);
  return error == std::errc() && end == key.data() + key.size() ? std::optional(count)
                                                                : std::nullopt;
}

Texts filled_texts(const Cell& cell) {
  Texts texts;
  for (const std::string& text : cell) {
    if (!trim(text).empty()) texts.emplace_back(trim(text));
  }
  return texts;
}

// The file counts in characters. If it is wrong, the answer's first occurrence is taken.
std::optional<size_t> locate_answer(std::string_view passage, const std::string& answer,
                                    const Cell& start) {
  size_t at = 0;
  for (size_t left = start.empty() ? 0 : as_count(start[0]).value_or(0);
       left > 0 && at < passage.size(); --left)
    at += character_length(passage.substr(at));
  if (!passage.substr(at).starts_with(answer)) at = passage.find(answer);
  return at == std::string_view::npos ? std::nullopt : std::optional(at);
}

Texts labels_in(const Row& row, const Sheet& sheet, const Columns& columns) {
  if (columns.truth) return split_labels(row.cells[*columns.truth], columns.separator);
  Texts labels;
  for (const size_t column : columns.switches) {
    const std::optional<bool> is_on = parse_switch(row.cells[column]);
    if (!is_on)
      sheet.refuse_row(row, fmt::format("'{}' is '{}', and should be 0 or 1", sheet.columns[column],
                                        join(row.cells[column])));
    if (*is_on) labels.emplace_back(trim(sheet.columns[column]));
  }
  return labels;
}

Item item_of(const Row& row, const Sheet& sheet, const Columns& columns, bool needs_truth) {
  Item item;
  for (const size_t column : columns.texts) {
    if (row.cells[column].empty())
      sheet.refuse_row(row, fmt::format("the record has no '{}'", sheet.columns[column]));
    item.texts.push_back(join(row.cells[column], " "));
  }
  for (const size_t column : columns.choices) {
    // An empty last one is a choice fewer. Elsewhere it would shift the numbers of the others.
    for (const std::string& choice : row.cells[column]) item.choices.emplace_back(trim(choice));
  }
  while (!item.choices.empty() && item.choices.back().empty()) item.choices.pop_back();
  if (columns.output == Output::choice &&
      (item.choices.empty() || std::ranges::count(item.choices, "") > 0))
    sheet.refuse_row(row, "a choice is missing");
  if (needs_truth && columns.output == Output::labels) {
    item.truths = labels_in(row, sheet, columns);
  } else if (needs_truth && columns.truth) {
    item.truths = filled_texts(row.cells[*columns.truth]);
    if (item.truths.empty())
      sheet.refuse_row(row, fmt::format("'{}' is empty", sheet.columns[*columns.truth]));
    if (columns.output == Output::label && item.truths.size() > 1)
      sheet.refuse_row(row, "the record has several labels, and a classifier gives one");
    if (columns.output == Output::score) {
      const std::optional<double> score = parse_score(join(item.truths, " "));
      if (!score)
        sheet.refuse_row(row, fmt::format("the score '{}' is not a number", join(item.truths)));
      item.score = *score;
    }
    if (columns.output == Output::span)
      item.answer_start =
          locate_answer(item.texts[1], item.truths[0],
                        columns.answer_start ? row.cells[*columns.answer_start] : Cell());
  }
  return item;
}

// Not where an empty cell may say something: that the passage has no answer, or that no label
// applies. In columns that spell out their zeros, it does not.
void leave_out_unlabelled(LabelledData& data) {
  const Columns& columns = data.columns;
  const std::vector<size_t> places = columns.truth ? std::vector{*columns.truth} : columns.switches;
  const auto any_cell = [&](const Row& row, const auto& holds) {
    return std::ranges::any_of(places, [&](size_t column) { return holds(row.cells[column]); });
  };
  const auto is_filled = [](const Cell& cell) { return !filled_texts(cell).empty(); };
  const auto has_zero = [&](const Row& row) {
    return any_cell(
        row, [&](const Cell& cell) { return is_filled(cell) && parse_switch(cell) == false; });
  };
  if (columns.output == Output::span ||
      (columns.output == Output::labels &&
       (columns.truth || std::ranges::none_of(data.sheet.rows, has_zero))))
    return;
  std::erase_if(data.sheet.rows, [&](const Row& row) {
    if (any_cell(row, is_filled)) return false;
    data.unlabelled.push_back(row.place);
    return true;
  });
  if (data.sheet.rows.empty())
    refuse("{}, {}: '{}' is empty, as it is in every row", data.sheet.file, data.unlabelled[0],
           data.sheet.columns[places[0]]);
}

// A spreadsheet's row of totals would outweigh all the others.
void refuse_total(const LabelledData& data) {
  if (data.items.empty()) return;
  double sum = 0;
  double largest = 0;
  for (const Item& item : std::span(data.items).first(data.items.size() - 1)) {
    sum += item.score;
    largest = std::max(largest, std::abs(item.score));
  }
  if (std::abs(sum) > 2 * largest && std::abs(data.items.back().score / sum - 1) < 0.01)
    data.sheet.refuse_row(data.sheet.rows.back(),
                          "its score is the total of the rows above; remove that row");
}

// The right choice may be given as its text, as a letter, or as a number from 0 or from 1.
void settle_choices(LabelledData& data) {
  const auto by_text = [](const Item& item, const std::string& truth) {
    return static_cast<size_t>(std::ranges::find(item.choices, key_of(truth), key_of) -
                               item.choices.begin());
  };
  size_t spelt = 0;
  bool has_zero = false;
  bool has_count = false;
  for (const Item& item : data.items) {
    spelt += by_text(item, item.truths[0]) < item.choices.size() ? 1 : 0;
    has_zero |= as_count(item.truths[0]) == 0U;
    has_count |= as_count(item.truths[0]) == item.choices.size();
  }
  // If the numbers leave it open, they count as the columns' names do.
  const bool named_from_one = data.sheet.columns[data.columns.choices[0]].ends_with('1');
  const size_t first =
      (has_count || named_from_one) && !has_zero && data.benchmark == nullptr ? 1 : 0;
  if (2 * spelt <= data.items.size() && as_count(data.items[0].truths[0]))
    data.columns.first_choice = first;
  for (size_t i = 0; i < data.items.size(); ++i) {
    Item& item = data.items[i];
    for (std::string& truth : item.truths) {
      if (std::ranges::count(item.choices, truth) > 0 && 2 * spelt > data.items.size()) continue;
      const std::string key = key_of(truth);
      const size_t number = 2 * spelt > data.items.size() ? by_text(item, truth)
                            : key.size() == 1 && key[0] >= 'a'
                                ? key[0] - 'a'
                                : as_count(key).value_or(SIZE_MAX) - first;
      if (number >= item.choices.size())
        data.sheet.refuse_row(data.sheet.rows[i], fmt::format("'{}' is none of its {} choices",
                                                              truth, item.choices.size()));
      truth = item.choices[number];
    }
  }
}

// Each is spelt as the benchmark has it, or else in the way that is most frequent.
void settle_labels(LabelledData& data) {
  std::map<std::string, std::map<std::string, int64_t>> spellings;
  for (const Item& item : data.items) {
    for (const std::string& truth : item.truths) ++spellings[key_of(truth)][truth];
  }
  for (const size_t column : data.columns.switches)
    ++spellings[key_of(data.sheet.columns[column])][std::string(trim(data.sheet.columns[column]))];
  if (spellings.size() > kMostLabels)
    refuse("{} has {} different labels; is the label's column the right one?", data.sheet.file,
           spellings.size());
  std::map<std::string, std::string> settled;
  if (data.benchmark == nullptr) {
    for (const auto& [key, counts] : spellings) {
      settled[key] =
          as_count(key) ? key : std::ranges::max_element(counts, {}, [](const auto& one) {
                                  return std::pair(one.second, one.first);
                                })->first;
      data.labels.push_back(settled[key]);
    }
  } else {
    for (const Texts& names : data.benchmark->labels) {
      data.labels.push_back(names[0]);
      for (const std::string& name : names) settled[name] = names[0];
    }
  }
  for (size_t i = 0; i < data.items.size(); ++i) {
    Texts& truths = data.items[i].truths;
    for (std::string& truth : truths) {
      const auto known = settled.find(key_of(truth));
      if (known == settled.end())
        data.sheet.refuse_row(
            data.sheet.rows[i],
            fmt::format("the label '{}' is not one of this task's: {}", truth, join(data.labels)));
      truth = known->second;
    }
    std::ranges::sort(truths);
    truths.erase(std::ranges::unique(truths).begin(), truths.end());
  }
}

// For each item, its rarest label, or an empty text.
Texts strata_of(const LabelledData& data) {
  std::map<std::string, int64_t> counts;
  const std::vector<int64_t> by_label = count_labels(data);
  for (size_t i = 0; i < by_label.size(); ++i) counts[data.labels[i]] = by_label[i];
  Texts strata;
  for (const Item& item : data.items) {
    strata.push_back(counts.empty() || item.truths.empty()
                         ? ""
                         : std::ranges::min(item.truths, {}, [&](const std::string& label) {
                             return counts[label];
                           }));
  }
  return strata;
}

}  // namespace

LabelledData read_labelled(const std::string& path, const ColumnOptions& options,
                           const Model& model, bool needs_truth) {
  find_benchmark(options.task);
  return labelled_data_of(read_sheet(path, likely_names(options, model), options.encoding), options,
                          model, needs_truth);
}

LabelledData labelled_data_of(Sheet sheet, const ColumnOptions& options, const Model& model,
                              bool needs_truth) {
  LabelledData data{std::move(sheet), {}};
  data.columns = find_columns(data.sheet, options, model, needs_truth);
  data.benchmark = find_benchmark(options.task.empty() ? data.sheet.benchmark : options.task);
  data.has_truths = needs_truth;
  if (needs_truth) leave_out_unlabelled(data);
  if (needs_truth && data.columns.output == Output::score)
    check_decimal_commas(data.sheet, data.columns.truth.value());
  data.items.reserve(data.sheet.rows.size());
  for (const Row& row : data.sheet.rows)
    data.items.push_back(item_of(row, data.sheet, data.columns, needs_truth));
  for (const size_t column : data.columns.texts) {
    if (std::ranges::all_of(data.sheet.rows, [&](const Row& row) {
          return filled_texts(row.cells[column]).empty();
        }))
      refuse("{}: the column '{}' is empty in every row", data.sheet.file,
             data.sheet.columns[column]);
  }
  if (needs_truth && data.columns.output == Output::score) refuse_total(data);
  if (needs_truth && data.columns.output == Output::choice) settle_choices(data);
  if (needs_truth &&
      (data.columns.output == Output::label || data.columns.output == Output::labels))
    settle_labels(data);
  return data;
}

void note_unlabelled(const LabelledData& data, Logger& logger) {
  if (data.unlabelled.empty()) return;
  logger.note("left out", fmt::format("{} of {} without a label; the first is at {}",
                                      plural(std::ssize(data.unlabelled), "row"), data.sheet.file,
                                      data.unlabelled[0]));
}

std::vector<int64_t> count_labels(const LabelledData& data) {
  if (data.labels.empty()) return {};
  std::map<std::string_view, int64_t> by_name;
  for (const Item& item : data.items) {
    for (const std::string& truth : item.truths) ++by_name[truth];
  }
  std::vector<int64_t> counts;
  counts.reserve(data.labels.size());
  for (const std::string& label : data.labels) counts.push_back(by_name[label]);
  return counts;
}

bool has_rare_label(const LabelledData& data) {
  const int64_t shares = data.columns.output == Output::labels ? 2 : std::ssize(data.labels);
  return std::ranges::any_of(count_labels(data), [&](int64_t count) {
    return count > 0 && 2 * count * shares < std::ssize(data.items);
  });
}

LabelledData sample_of(const LabelledData& data, int64_t spacing) {
  LabelledData sample = data;
  sample.items.clear();
  sample.sheet.rows.clear();
  std::map<std::string, int64_t> met;
  const Texts strata = strata_of(data);
  for (size_t i = 0; i < data.items.size(); ++i) {
    if (met[strata[i]]++ % spacing != 0) continue;
    sample.items.push_back(data.items[i]);
    sample.sheet.rows.push_back(data.sheet.rows[i]);
  }
  return sample;
}

std::vector<int32_t> match_labels(const LabelledData& data, const Texts& known,
                                  std::string_view whose) {
  std::map<std::string, int32_t> by_key;
  for (const std::string& label : known) by_key.emplace(key_of(label), &label - known.data());
  std::vector<int32_t> numbers;
  for (size_t i = 0; i < data.labels.size(); ++i) {
    const Texts names =
        data.benchmark != nullptr ? data.benchmark->labels[i] : Texts{key_of(data.labels[i])};
    const auto name =
        std::ranges::find_if(names, [&](const std::string& one) { return by_key.contains(one); });
    numbers.push_back(name == names.end() ? -1 : by_key[*name]);
    if (name != names.end()) continue;
    const auto user = std::ranges::find_if(data.items, [&](const Item& item) {
      return std::ranges::count(item.truths, data.labels[i]) > 0;
    });
    if (user == data.items.end()) continue;
    data.sheet.refuse_row(data.sheet.rows[user - data.items.begin()],
                          fmt::format("the label '{}' is not one of those {}: {}", data.labels[i],
                                      whose, join(known)));
  }
  return numbers;
}

LabelledData hold_out(LabelledData& data, bool by_label) {
  constexpr size_t kMostHeldOut = 1000;
  const size_t text = data.columns.output == Output::span ? 1 : 0;
  std::vector<uint64_t> keys;
  std::map<std::string, std::vector<uint64_t>> by_stratum;
  const Texts strata = by_label ? strata_of(data) : Texts(data.items.size());
  for (size_t i = 0; i < data.items.size(); ++i) {
    keys.push_back(hash64(trim(data.items[i].texts[text])));
    by_stratum[strata[i]].push_back(keys.back());
  }
  std::set<uint64_t> chosen;
  for (auto& [label, own] : by_stratum) {
    std::ranges::sort(own);
    const size_t wanted = std::min(own.size() / 10, own.size() * kMostHeldOut / keys.size());
    const uint64_t last = own[std::max<size_t>(wanted, 1) - 1];
    // A label with one text keeps it, to learn from.
    if (last != own.back()) chosen.insert(own.begin(), std::ranges::upper_bound(own, last));
  }
  if (chosen.empty() ||
      std::ranges::all_of(keys, [&](uint64_t key) { return chosen.contains(key); }))
    refuse("{} has too few different texts to hold some out; add more, or give --valid",
           data.sheet.file);

  std::vector<Item> items = std::exchange(data.items, {});
  std::vector<Row> rows = std::exchange(data.sheet.rows, {});
  LabelledData held = data;
  for (size_t i = 0; i < items.size(); ++i) {
    LabelledData& to = chosen.contains(keys[i]) ? held : data;
    to.items.push_back(std::move(items[i]));
    to.sheet.rows.push_back(std::move(rows[i]));
  }
  return held;
}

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
