#include "experiment/report/label_section.h"

#include <map>

#include "base/fail.h"
#include "base/unicode.h"
#include "base/words.h"
#include "experiment/report/page.h"

namespace headway {
namespace {

constexpr size_t kMostLabelsInAMatrix = 24;
constexpr size_t kMostConfusionRows = 30;
constexpr size_t kMostMistakeBytes = 500;

std::string label_table(const labelled::Breakdown& breakdown) {
  Table table{"By label",
              {{"Label", "Examples", "Predicted", "Precision", "Recall"}},
              "Precision is the share of a label's predictions that are right, and recall the "
              "share of its examples that are found."};
  for (const labelled::LabelScore& one : breakdown.labels) {
    table.rows.push_back({one.label, std::to_string(one.examples), std::to_string(one.predicted),
                          figure(one.precision(), 1), figure(one.recall(), 1)});
  }
  return html::table(table);
}

// Each cell is shaded by its share of its row.
std::string confusion_matrix(const labelled::Breakdown& breakdown) {
  std::map<std::pair<std::string, std::string>, int64_t> counts;
  for (const auto& [truth, prediction, count] : breakdown.confusions)
    counts[{truth, prediction}] = count;
  std::string rows = "<tr><th></th>";
  for (const labelled::LabelScore& one : breakdown.labels)
    rows += fmt::format("<th>{}</th>", html::escape(one.label));
  for (const labelled::LabelScore& truth : breakdown.labels) {
    rows += fmt::format("</tr>\n<tr><th>{}</th>", html::escape(truth.label));
    for (const labelled::LabelScore& given : breakdown.labels) {
      const int64_t count = &given == &truth ? truth.right : counts[{truth.label, given.label}];
      rows += fmt::format(
          R"td(<td style="background: color-mix(in srgb, var(--c{}) {}%, transparent)">{}</td>)td",
          &given == &truth ? 3 : 5, 60 * count / std::max<int64_t>(truth.examples, 1), count);
    }
  }
  return fmt::format(
      "<h2>Confusions</h2>\n<div class=\"scroll\"><table "
      "class=\"matrix\">\n{}</tr>\n</table></div>\n{}",
      rows,
      html::paragraph("A row is the right label, and a column the one that was predicted.",
                      "soft"));
}

std::string confusion_list(const labelled::Breakdown& breakdown) {
  Table table{"Confusions", {{"Label", "Taken for", "Examples"}}};
  for (const auto& [truth, prediction, count] : breakdown.confusions) {
    if (table.rows.size() <= kMostConfusionRows)
      table.rows.push_back({truth, prediction, std::to_string(count)});
  }
  return html::table(table);
}

// By key_of_item. None if the file was a pipe, or can no longer be read.
std::map<uint32_t, std::string> texts_in(const std::string& file, const Model& model,
                                         const std::string& encoding) {
  std::map<uint32_t, std::string> texts;
  std::error_code ignored;
  if (file.starts_with("/dev/") || file == "-" || !fs::is_regular_file(file, ignored)) return texts;
  try {
    for (const labelled::Item& item :
         labelled::read_labelled(file, {.encoding = encoding}, model, false).items) {
      const std::string whole = join(item.texts, " | ");
      const size_t length = character_boundary(whole, kMostMistakeBytes);
      texts.emplace(key_of_item(item),
                    whole.substr(0, length) + (length < whole.size() ? "..." : ""));
    }
  } catch (const InputError&) {
    texts.clear();  // the page says so
  }
  return texts;
}

std::string mistake_table(const labelled::Breakdown& breakdown, const Model& model,
                          const Provenance& provenance) {
  const std::string& file =
      (provenance.valid_files.empty() ? provenance.files : provenance.valid_files).at(0);
  const std::map<uint32_t, std::string> texts = texts_in(file, model, provenance.encoding);
  Table table{
      "The worst mistakes",
      {{"Place", "Right", "Predicted", "Probability", "Text"}},
      fmt::format("Held-out examples of {}. A wrong label in the file often shows up here.", file)};
  for (const auto& [place, key, truth, prediction, probability] : breakdown.mistakes) {
    table.rows.push_back({place, truth, prediction, figure(probability, 2),
                          texts.contains(key) ? texts.at(key) : "(no longer in the file)"});
  }
  return "<div class=\"wrapped\">\n" + html::table(table) + "</div>\n";
}

}  // namespace

std::string label_section(const labelled::Breakdown& breakdown, const Model& model,
                          const Provenance& provenance) {
  std::string section = breakdown.labels.empty() ? "" : label_table(breakdown);
  if (labelled::output_of(model) == labelled::Output::label)
    section += breakdown.labels.size() <= kMostLabelsInAMatrix ? confusion_matrix(breakdown)
                                                               : confusion_list(breakdown);
  return breakdown.mistakes.empty() ? section
                                    : section + mistake_table(breakdown, model, provenance);
}

}  // namespace headway
