#include "experiment/search/best_file.h"

#include <algorithm>

#include "arch/difference.h"
#include "arch/names.h"
#include "base/fail.h"
#include "base/words.h"
#include "experiment/compare/entrants.h"
#include "experiment/search/spaces/designs.h"

namespace headway::search {
namespace {

bool is_preset(const std::string& name) {
  return std::ranges::count(list_presets(), name, &Preset::name) > 0;
}

bool has_call(const Expression& e) {
  return e.kind == Expression::Kind::call || e.kind == Expression::Kind::sequence ||
         e.kind == Expression::Kind::repeat || std::ranges::any_of(e.children, has_call);
}

// The sizes and switches, then the recipe, then the code.
int section_of(const Definition& definition) {
  return is_training_setting(definition.name)                  ? 1
         : definition.is_function || has_call(definition.body) ? 2
                                                               : 0;
}

// Those of which a part has brought in every function, each after a comma.
std::string libraries_for(const Architecture& architecture, const std::string& presets) {
  const Architecture inherited = parse_architecture("extends " + presets, "the presets");
  std::string names;
  for (const std::string& library : list_libraries()) {
    const std::vector<Definition> own = definitions_of(library);
    const auto is_brought = [&](const Definition& one) {
      const Definition* const taken = architecture.find(one.name);
      return inherited.find(one.name) == nullptr && taken != nullptr &&
             (!one.is_function || code_of(taken) == code_of(&one));
    };
    if (std::ranges::all_of(own, is_brought)) names += ", " + library;
  }
  return names;
}

// A race gives an entrant the baseline's sizes and recipe wherever its file leaves them open. So
// those that are worked out are written as the values that they had.
Architecture with_values_written(Architecture architecture, const Sizes& sizes) {
  const Settings values = settings_of(architecture, sizes);
  const auto is_worked_out = [&](const std::string& name) {
    return (is_shared_size(name) || is_training_setting(name)) &&
           architecture.find(name)->body.kind != Expression::Kind::number;
  };
  for (const auto& [name, number] : values.numbers) {
    if (is_worked_out(name))
      apply_setting(architecture, number == std::floor(number)
                                      ? fmt::format("{}={}", name, number)
                                      : fmt::format("{}={:.4g}", name, number));
  }
  return architecture;
}

}  // namespace

std::vector<std::string> presets_behind(const std::string& name_or_path) {
  if (is_preset(name_or_path)) return {name_or_path};
  const std::string text = read_architecture(name_or_path);
  std::vector<std::string> presets;
  for (const Expression& parent : parse_file(text, name_or_path).parents) {
    const bool is_file = parent.kind == Expression::Kind::text;
    const fs::path path = fs::path(name_or_path).parent_path() / parent.text;
    for (const std::string& preset : is_file ? presets_behind(path) : std::vector{parent.text}) {
      if (is_preset(preset) && std::ranges::count(presets, preset) == 0) presets.push_back(preset);
    }
  }
  return presets;
}

std::string file_for(Architecture architecture, const std::vector<std::string>& comment,
                     std::string presets) {
  architecture.description.clear();
  for (const std::string& line : comment) architecture.description.push_back("# " + line);
  if (is_preset(architecture.name)) presets = architecture.name;
  if (presets.empty()) return to_string(architecture);
  presets += libraries_for(architecture, presets);
  const Architecture preset = parse_architecture("extends " + presets, "the presets");
  std::erase_if(architecture.definitions, [&](const Definition& definition) {
    return code_of(&definition) == code_of(preset.find(definition.name));
  });
  for (Definition& definition : architecture.definitions) definition.comment.clear();
  std::ranges::stable_sort(architecture.definitions, {}, section_of);
  for (const auto& [section, title] : {std::pair{1, "# Training"}, {2, "# Structure"}}) {
    const auto first = std::ranges::find(architecture.definitions, section, section_of);
    if (first != architecture.definitions.end() && first != architecture.definitions.begin())
      first->comment = first->is_function ? std::vector<std::string>{title}
                                          : std::vector<std::string>{"", title};
  }
  const std::string version = fmt::format("language {}\n", kLanguageVersion);
  return replace_all(to_string(architecture), version, version + "extends " + presets + "\n");
}

Findings findings_for(const Runner& runner, const Architecture& architecture, double rate,
                      std::vector<std::string> sentences) {
  const SearchConfig& settings = runner.search.settings;
  const std::string summary = join(sentences, " ");
  sentences.push_back(
      fmt::format("Found for runs of {} on {}{}{}.", format_duration(settings.race_seconds()),
                  plural(settings.threads, "thread"), settings.train_flags.empty() ? "" : ", with ",
                  settings.train_flags));
  const Architecture own = at_rate(architecture, rate);
  return {.file = file_for(with_values_written(own, sizes_for(runner.seed, own)), sentences,
                           settings.presets),
          .summary = summary};
}

}  // namespace headway::search
