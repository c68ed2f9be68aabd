#include "tasks/labelled/columns.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/fail.h"
#include "base/unicode.h"
#include "base/words.h"
#include "tasks/labelled/benchmarks.h"
#include "tasks/labelled/label_forms.h"

namespace headway::labelled {
namespace {

using Names = std::vector<std::string>;
using Places = std::vector<size_t>;

// Each in order of preference.
const Names kLabelNames = {"label",     "labels",  "gold_label", "class", "category", "target",
                           "sentiment", "quality", "intent",     "topic", "y"};
// Beside several columns of 0 and 1, each of these is only one more.
const Names kWeakLabelNames = {"sentiment", "quality", "intent", "topic"};
const Names kListNames = {"tags", "categories", "topics", "genres"};
const Names kAnswerNames = {"answers.text", "answer", "answers", "answer_text"};
const Names kPassageNames = {"context", "passage", "paragraph", "text"};
const Names kTextNames = {"text",    "sentence",  "review",    "content",    "message",  "comment",
                          "body",    "tweet",     "premise",   "hypothesis", "question", "passage",
                          "context", "sentence1", "sentence2", "text1",      "text2",    "text_a",
                          "text_b",  "#1 string", "#2 string"};

std::optional<size_t> first_named(const Sheet& sheet, const Names& names) {
  for (const std::string& name : names) {
    if (const auto found = sheet.find(name)) return found;
  }
  return std::nullopt;
}

Places required(const Sheet& sheet, const Names& names) {
  Places places;
  for (const std::string& name : names) places.push_back(sheet.require(name));
  return places;
}

Names names_at(const Sheet& sheet, const Places& places) {
  Names names;
  for (const size_t place : places) names.push_back(sheet.columns[place]);
  return names;
}

// Such as "choice1", "option_b" or "Ending 0", or one column of lists, such as "choices".
Places detect_choices(const Sheet& sheet) {
  Places numbered;
  for (const std::string stem : {"choice", "option", "ending"}) {
    if (const auto listed = first_named(sheet, {stem + "s", stem + "s.text"})) return {*listed};
    for (size_t i = 0; i < sheet.columns.size(); ++i) {
      std::string key = key_of(sheet.columns[i]);
      std::erase_if(key, [](char c) { return c == '_' || c == ' '; });
      if (key.starts_with(stem) && key.size() == stem.size() + 1) numbered.push_back(i);
    }
  }
  return numbered.size() > 1 ? numbered : Places();
}

std::set<std::string> distinct_values(const Sheet& sheet, size_t column) {
  std::set<std::string> values;
  for (const Row& row : sheet.rows) values.insert(key_of(join(row.cells[column])));
  return values;
}

// The columns whose values repeat as labels do.
Places repeating_columns(const Sheet& sheet, const Columns& columns) {
  Places repeating;
  for (size_t i = 0; i < sheet.columns.size(); ++i) {
    if (std::ranges::count(columns.texts, i) + std::ranges::count(columns.choices, i) > 0) continue;
    const std::set<std::string> values = distinct_values(sheet, i);
    if (values.size() < 2 || values.size() > std::max<size_t>(sheet.rows.size() / 3, 2)) continue;
    if (values.contains(key_of(sheet.columns[i])))
      refuse(
          "{} seems to have no header, as its first row is like the rest; add a row that names the "
          "columns",
          sheet.file);
    repeating.push_back(i);
  }
  return repeating;
}

// As a label's name does beside its number: it has few values, and each goes with one label.
bool gives_label_away(const Sheet& sheet, size_t column, size_t truth) {
  std::map<std::string, std::string> labels;
  for (const Row& row : sheet.rows) {
    const std::string label = key_of(join(row.cells[truth]));
    if (labels.emplace(key_of(join(row.cells[column])), label).first->second != label) return false;
  }
  return 3 * labels.size() <= sheet.rows.size();
}

// The columns with the usual names for texts; or else those that mostly hold several words; or
// else the only one that mostly holds letters.
Places detect_texts(const Sheet& sheet, const Columns& columns) {
  const auto has_letters = [](const std::string& text) {
    return std::ranges::any_of(code_points(text),
                               [](char32_t c) { return major_category(c) == 'L'; });
  };
  const auto has_words = [&](const std::string& text) {
    return trim(text).find(' ') != std::string::npos && has_letters(text);
  };
  const auto columns_where = [&](const auto& suits) {
    Places found;
    for (size_t i = 0; i < sheet.columns.size(); ++i) {
      if (!columns.is_truth(i) && std::ranges::count(columns.choices, i) == 0 && suits(i))
        found.push_back(i);
    }
    Places fair = found;
    std::erase_if(fair, [&](size_t i) {
      return found.size() > 1 && columns.truth && gives_label_away(sheet, i, *columns.truth);
    });
    // If all do, it is the texts that repeat.
    return fair.empty() ? found : fair;
  };
  const auto mostly = [&](const auto& holds) {
    return columns_where([&](size_t i) {
      const auto count = std::ranges::count_if(
          sheet.rows, [&](const Row& row) { return holds(join(row.cells[i])); });
      return 2 * count > std::ssize(sheet.rows);
    });
  };
  Places found = columns_where(
      [&](size_t i) { return std::ranges::count(kTextNames, key_of(sheet.columns[i])) > 0; });
  if (found.size() == 1 || found.size() == 2) return found;
  found = mostly(has_words);
  if (found.size() == 1 || found.size() == 2) return found;
  found = mostly(has_letters);
  if (found.size() == 1) return found;
  if (sheet.columns.size() == 1 && !columns.truth) return {0};
  refuse(
      "{}: it is not clear which columns hold the text; name each with --text. The columns are {}",
      sheet.file, join(sheet.columns));
}

Output detect_output(const Sheet& sheet, const ColumnOptions& options, const Columns& columns,
                     const Benchmark* benchmark) {
  if (benchmark != nullptr) return benchmark->output();
  if (!columns.choices.empty()) return Output::choice;
  const bool asks = sheet.find("question") && first_named(sheet, kPassageNames) &&
                    first_named(sheet, kAnswerNames) && !first_named(sheet, kLabelNames) &&
                    options.label.empty();
  return asks || !options.answer.empty() ? Output::span : Output::label;
}

// None unless the sheet has them all.
Places all_named(const Sheet& sheet, const Names& names) {
  const auto is_there = [&](const std::string& name) { return sheet.find(name).has_value(); };
  return std::ranges::all_of(names, is_there) ? required(sheet, names) : Places();
}

Places find_texts(const Sheet& sheet, const ColumnOptions& options, const Model& model,
                  const Benchmark* benchmark) {
  if (!options.texts.empty()) return required(sheet, options.texts);
  const Places own = all_named(sheet, names_in(model, kTextColumns));
  // A copy of a benchmark may have other names for as many texts.
  return own.empty() && benchmark != nullptr ? all_named(sheet, benchmark->texts) : own;
}

Places find_choices(const Sheet& sheet, const ColumnOptions& options, const Model& model) {
  if (!options.choices.empty()) return required(sheet, options.choices);
  // A file may offer more choices than training did.
  const Places own = all_named(sheet, names_in(model, kChoiceColumns));
  const Places detected = detect_choices(sheet);
  return own.empty() || std::ranges::includes(detected, own) ? detected : own;
}

std::optional<size_t> find_truth(const Sheet& sheet, const ColumnOptions& options,
                                 const Model& model, const Columns& columns, bool is_benchmark) {
  const bool answers = columns.output == Output::span;
  const std::string& named = answers ? options.answer : options.label;
  if (!named.empty()) return sheet.require(named);
  Names names = answers ? kAnswerNames : kLabelNames;
  if (!model.field<std::string>(kTruthColumn).empty())
    names.insert(names.begin(), model.field<std::string>(kTruthColumn));
  if (columns.output == Output::choice || is_benchmark)
    names.insert(names.end(), kAnswerNames.begin(), kAnswerNames.end());
  std::erase_if(names, [&](const std::string& name) {
    return std::ranges::count(columns.texts, sheet.find(name)) > 0;
  });
  return first_named(sheet, names);
}

// The columns of several labels, if --label lists them or the model knows them all.
Places named_switches(const Sheet& sheet, const ColumnOptions& options, const Model& model) {
  if (options.label.empty())
    return output_of(model) == Output::labels ? all_named(sheet, names_in(model, kLabels))
                                              : Places();
  const Names listed = split_labels({options.label}, ",");
  return listed.size() < 2 || sheet.find(options.label) ? Places() : required(sheet, listed);
}

// Where no option or model has settled it. A file for a new head may hold scores, or several
// labels.
void detect_truth(const Sheet& sheet, const std::string& learn, Columns& columns) {
  const bool any = learn == kLearnAny;
  const Places switches = any || learn == "labels" ? switch_columns(sheet) : Places();
  if (columns.truth) {
    if (switches.size() > (any ? 2 : 1) && std::ranges::count(switches, *columns.truth) > 0 &&
        (!any || std::ranges::count(kWeakLabelNames, key_of(sheet.columns[*columns.truth])) > 0)) {
      columns.switches = switches;
      columns.truth.reset();
    }
    return;
  }
  const Places repeating = repeating_columns(sheet, columns);
  if (switches.size() > 1 && (!any || std::ranges::includes(switches, repeating))) {
    columns.switches = switches;
  } else if (repeating.size() == 1 && learn != "score") {
    columns.truth = repeating[0];
  } else if (!learn.empty()) {
    columns.truth = first_named(sheet, kListNames);
    if (!columns.truth && (any || learn == "score"))
      columns.truth = detect_score_column(sheet, !any);
    if (!columns.truth && repeating.size() == 1) columns.truth = repeating[0];
  }
}

void find_truths(const Sheet& sheet, const ColumnOptions& options, const Model& model,
                 bool is_benchmark, bool needs_truth, Columns& columns) {
  const bool answers = columns.output == Output::span;
  const bool is_open = !output_of(model) && !is_benchmark && columns.output == Output::label;
  if (!is_open && !options.learn.empty() && options.learn != kLearnAny)
    refuse("--learn is for a file of your own that has labels; leave it out");
  const std::string learn = is_open ? options.learn : "";
  if (columns.output == Output::labels || learn == kLearnAny || learn == "labels")
    columns.switches = named_switches(sheet, options, model);
  if (columns.switches.empty()) {
    columns.truth = find_truth(sheet, options, model, columns, is_benchmark);
    if (needs_truth && !answers && !is_benchmark && options.label.empty())
      detect_truth(sheet, learn, columns);
  }
  if (!columns.switches.empty()) {
    columns.output = Output::labels;
  } else if (needs_truth && !columns.truth) {
    refuse(
        "{0}, {1}: no column is known to hold the {2}; name it with --{2}, or use 'headway "
        "predict' if there is none. The columns are {3}",
        sheet.file, sheet.rows[0].place, answers ? "answer" : "label", join(sheet.columns));
  } else if (needs_truth && columns.output == Output::labels) {
    columns.separator = separator_for(sheet, *columns.truth, names_in(model, kLabels),
                                      model.field<std::string>(kLabelSeparator));
  } else if (needs_truth && !learn.empty()) {
    settle_label_form(sheet, learn, columns);
  }
}

}  // namespace

Names likely_names(const ColumnOptions& options, const Model& model) {
  Names names = {options.label, options.answer, model.field<std::string>(kTruthColumn)};
  std::erase(names, "");
  for (const Names& more : {kLabelNames, kAnswerNames, kTextNames, options.texts, options.choices,
                            names_in(model, kTextColumns), names_in(model, kChoiceColumns)})
    names.insert(names.end(), more.begin(), more.end());
  return names;
}

Columns find_columns(const Sheet& sheet, const ColumnOptions& options, const Model& model,
                     bool needs_truth) {
  const Benchmark* const benchmark =
      find_benchmark(options.task.empty() ? sheet.benchmark : options.task);
  if (!sheet.benchmark.empty() && benchmark->name != sheet.benchmark)
    refuse("{} has the records of {}, and not of {}", sheet.file, sheet.benchmark, benchmark->name);
  if (!options.answer.empty() && (!options.label.empty() || !options.choices.empty()))
    refuse("--answer is for questions on a passage, and does not go with --label or --choice");
  Columns columns;
  columns.choices = find_choices(sheet, options, model);
  columns.output = output_of(model).value_or(detect_output(sheet, options, columns, benchmark));
  if (benchmark != nullptr && benchmark->output() != columns.output)
    refuse("{} needs a model of the kind '{}', and this one is of the kind '{}'", benchmark->name,
           kind_of(benchmark->output()), kind_of(columns.output));
  if (columns.output != Output::choice) columns.choices.clear();
  if (columns.output == Output::choice && columns.choices.empty())
    refuse("{} has no choices; name each column with --choice. The columns are {}", sheet.file,
           join(sheet.columns));
  columns.texts = find_texts(sheet, options, model, benchmark);

  const bool answers = columns.output == Output::span;
  find_truths(sheet, options, model, benchmark != nullptr, needs_truth, columns);
  columns.answer_start = first_named(sheet, {"answers.answer_start", "answer_start"});
  if (answers && columns.texts.empty())
    columns.texts = {sheet.require("question"),
                     first_named(sheet, kPassageNames).value_or(sheet.columns.size())};
  if (answers && (columns.texts.size() != 2 || columns.texts[1] == sheet.columns.size()))
    refuse("{}: name the question's column with --text, and then the passage's. The columns are {}",
           sheet.file, join(sheet.columns));
  if (columns.texts.empty()) columns.texts = detect_texts(sheet, columns);

  const Names& usual =
      names_in(model, kTextColumns).empty() && benchmark != nullptr && options.texts.empty()
          ? benchmark->texts
          : names_in(model, kTextColumns);
  if (!usual.empty() && usual.size() != columns.texts.size()) {
    refuse("{}, {}: the texts should be {}, and the columns are {}; name each with --text",
           sheet.file, sheet.rows[0].place, join(usual, " and "), join(sheet.columns));
  }
  for (const size_t text : columns.texts) {
    if (columns.is_truth(text))
      refuse("{}: the column '{}' cannot be both a text and what is predicted", sheet.file,
             sheet.columns[text]);
  }
  return columns;
}

void remember(const Columns& columns, const Sheet& sheet, Model& model) {
  model.fields[kTextColumns] = names_at(sheet, columns.texts);
  model.fields[kChoiceColumns] = names_at(sheet, columns.choices);
  model.fields[kTruthColumn] = columns.truth ? sheet.columns[*columns.truth] : "";
  if (columns.output == Output::labels)
    model.fields[kLabelSeparator] = columns.separator.empty() ? "|" : columns.separator;
}

std::string describe(const Columns& columns, const Sheet& sheet) {
  std::string text = "text: " + join(names_at(sheet, columns.texts));
  if (!columns.choices.empty()) text += "; choices: " + join(names_at(sheet, columns.choices));
  if (columns.truth) {
    constexpr std::array kNames = {"label", "label", "answer", "score", "labels"};
    text += fmt::format("; {}: {}", kNames.at(static_cast<size_t>(columns.output)),
                        sheet.columns[*columns.truth]);
  }
  if (!columns.separator.empty())
    text += fmt::format(", with '{}' between them", columns.separator);
  if (!columns.switches.empty()) text += "; labels: " + join(names_at(sheet, columns.switches));
  if (columns.first_choice) text += fmt::format(", counting from {}", *columns.first_choice);
  if (!sheet.late_header.empty())
    text +=
        fmt::format("; the header is at {}, and what is above it is left out", sheet.late_header);
  return text;
}

}  // namespace headway::labelled
