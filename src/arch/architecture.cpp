#include "arch/architecture.h"

#include <algorithm>
#include <map>
#include <set>

#include "arch/builtins.h"
#include "arch/lower.h"
#include "arch/names.h"
#include "base/fail.h"
#include "base/files.h"
#include "base/unicode.h"
#include "base/words.h"

namespace headway {
namespace {

constexpr int kMostExtendedFiles = 32;

const std::map<std::string, std::string_view>& preset_texts() {
  static const std::map<std::string, std::string_view> texts = {
#include "presets.inc"
  };
  return texts;
}

// The libraries of parts extend nothing.
bool is_library(std::string_view text) { return text.find("\nextends ") == std::string_view::npos; }

std::string unknown_preset(const std::string& name) {
  std::vector<std::string> names;
  for (const Preset& preset : list_presets()) names.push_back(preset.name);
  const std::string close = closest_name(name, names);
  return close.empty() ? "the presets are " + join(names) : "did you mean '" + close + "'?";
}

void define(Architecture& architecture, Definition definition) {
  const auto old = std::ranges::find(architecture.definitions, definition.name, &Definition::name);
  if (old == architecture.definitions.end()) {
    architecture.definitions.push_back(std::move(definition));
    return;
  }
  // A setting keeps its meaning when it gets a new value.
  if (definition.comment.empty() && !definition.is_function && !old->is_function) {
    definition.comment = old->comment;
  }
  *old = std::move(definition);
}

// As `define`, but in `definition` its own name means what it replaces, which is then kept.
void redefine(Architecture& architecture, Definition definition) {
  std::vector<Definition>& all = architecture.definitions;
  const auto old = std::ranges::find(all, definition.name, &Definition::name);
  if (old != all.end()) {
    std::string kept_name;
    for (int number = 1; kept_name.empty() || architecture.find(kept_name) != nullptr; ++number)
      kept_name = fmt::format("{}@{}", definition.name, number);
    if (redirect_own_name(definition, kept_name)) {
      Definition kept = *old;
      kept.name = kept_name;
      if (!kept.is_function) kept.comment.clear();
      all.insert(old, std::move(kept));
    }
  } else if (find_builtin(definition.name) != nullptr) {
    redirect_own_name(definition, definition.name + "@0");
  }
  define(architecture, std::move(definition));
}

// A misspelt override would otherwise do nothing, silently.
void warn_of_unused(Architecture& architecture, const std::vector<Definition>& own,
                    const std::vector<std::string>& inherited) {
  std::set<std::string> used(inherited.begin(), inherited.end());
  for (const Definition& definition : architecture.definitions) {
    for (const std::string& name : names_used_by(architecture, definition)) {
      if (name != definition.name) used.insert(name);
    }
  }
  for (const Definition& definition : own) {
    if (used.contains(definition.name) || is_entry_point(definition.name) ||
        definition.name.starts_with(kRangePrefix))
      continue;
    const std::string close = closest_name(definition.name, inherited);
    architecture.warnings.push_back(
        fmt::format("{}: nothing uses '{}'{}", to_string(definition.place), definition.name,
                    close.empty() ? "" : "; did you mean '" + close + "'?"));
  }
}

void add_file(Architecture& architecture, std::string_view text, const std::string& name,
              int& files);

void add_parent(Architecture& architecture, const Expression& parent, const std::string& child,
                int& files) {
  if (++files > kMostExtendedFiles) {
    refuse_at(parent.place,
              fmt::format("'extends' takes in more than {} files; does a file extend itself?",
                          kMostExtendedFiles));
  }
  if (parent.kind == Expression::Kind::text) {
    const fs::path path = fs::path(child).parent_path() / parent.text;
    if (!fs::is_regular_file(path))
      refuse_at(parent.place, fmt::format("there is no file {}", path.string()));
    return add_file(architecture, read_architecture(path), path.string(), files);
  }
  const auto preset = preset_texts().find(parent.text);
  if (preset == preset_texts().end()) {
    refuse_at(parent.place,
              fmt::format("no preset is named '{}' (a file's path goes in double quotes); {}",
                          parent.text, unknown_preset(parent.text)));
  }
  add_file(architecture, preset->second, preset->first, files);
}

// Lays the files that it extends, and then its own definitions, over those of `architecture`.
void add_file(Architecture& architecture, std::string_view text, const std::string& name,
              int& files) {
  const SourceFile file = parse_file(text, name);
  const bool outermost = files == 0;
  for (const Expression& parent : file.parents) add_parent(architecture, parent, name, files);
  architecture.description = file.description;
  std::vector<std::string> inherited;
  for (const Definition& definition : architecture.definitions)
    inherited.push_back(definition.name);
  std::map<std::string, int> lines;
  for (const Definition& definition : file.definitions) {
    if (const auto [first, added] = lines.emplace(definition.name, definition.place.line); !added) {
      refuse_at(definition.place,
                fmt::format("'{}' is already defined on line {}; remove one of them",
                            definition.name, first->second));
    }
    redefine(architecture, definition);
  }
  if (!file.parents.empty() && outermost) warn_of_unused(architecture, file.definitions, inherited);
}

}  // namespace

const Definition* Architecture::find(std::string_view defined) const {
  const auto found = std::ranges::find(definitions, defined, &Definition::name);
  return found == definitions.end() ? nullptr : &*found;
}

std::vector<Preset> list_presets() {
  std::vector<Preset> presets;
  for (const auto& [name, text] : preset_texts()) {
    if (!is_library(text))
      presets.push_back({name, std::string(text.substr(2, text.find('\n') - 2))});
  }
  return presets;
}

std::vector<std::string> list_libraries() {
  std::vector<std::string> names;
  for (const auto& [name, text] : preset_texts()) {
    if (is_library(text)) names.push_back(name);
  }
  return names;
}

Architecture load_architecture(const std::string& name_or_path) {
  if (const auto preset = preset_texts().find(name_or_path); preset != preset_texts().end()) {
    return parse_architecture(preset->second, preset->first);
  }
  if (!fs::exists(name_or_path)) {
    refuse("'{}' is neither a preset nor a file; {}", name_or_path, unknown_preset(name_or_path));
  }
  return parse_architecture(read_architecture(name_or_path), name_or_path);
}

std::string read_architecture(const std::string& path) {
  return to_utf8(read_file(path, kLargestArchitectureFile), path);
}

Architecture parse_architecture(std::string_view text, const std::string& name) {
  int files = 0;
  Architecture architecture{name};
  add_file(architecture, text, name, files);
  check_names(architecture);
  return architecture;
}

Architecture with_file(Architecture architecture, std::string_view text, const std::string& name) {
  for (Definition& definition : architecture.definitions) definition.place.line = 0;
  int files = 0;
  add_file(architecture, text, name, files);
  check_names(architecture);
  return architecture;
}

bool is_from_file(const Definition& definition) {
  const std::string& file = *definition.place.file;
  return definition.place.line > 0 && !preset_texts().contains(file);
}

std::string setting_name(std::string_view assignment) {
  std::string name(assignment.substr(0, assignment.find('=')));
  std::erase(name, ' ');
  return name;
}

bool sets(const std::vector<std::string>& assignments, std::string_view name) {
  return std::ranges::count(assignments, name, setting_name) > 0;
}

Architecture with_definitions(Architecture architecture, std::string_view text) {
  for (Definition& definition : parse_file(text, architecture.name).definitions)
    define(architecture, std::move(definition));
  check_names(architecture);
  return architecture;
}

std::vector<Definition> definitions_of(const std::string& library) {
  return parse_file(preset_texts().at(library), library).definitions;
}

Architecture with_library(Architecture architecture, const std::string& library) {
  for (Definition& definition : definitions_of(library)) {
    if (architecture.find(definition.name) == nullptr)
      architecture.definitions.push_back(std::move(definition));
  }
  return architecture;
}

void apply_setting(Architecture& architecture, std::string_view assignment) {
  const std::string label = fmt::format("--set {}", assignment);
  const size_t equals = assignment.find('=');
  if (equals == std::string_view::npos) refuse("{}: expected name=value, as in width=256", label);
  const std::string name = setting_name(assignment);
  if (architecture.find(name) == nullptr && !is_training_setting(name) &&
      !is_counts_setting(name)) {
    std::vector<std::string> names;
    for (const Definition& definition : architecture.definitions) names.push_back(definition.name);
    const std::string close = closest_name(name, names);
    if (name == "vocab" || name == "context") refuse("{}: use the flag --{} instead", label, name);
    refuse(
        "{}: {} defines no '{}'; {}", label, architecture.name, name,
        close.empty() ? "'headway arch show' lists what it does" : "did you mean '" + close + "'?");
  }
  std::string given(assignment.substr(equals + 1));
  const Definition* const old = architecture.find(name);
  // Given again, a setting such as hidden=2*hidden must not compound.
  if (old != nullptr && old->place.file && *old->place.file == label) return;
  const bool is_text = is_training_text(name) || (old != nullptr && !old->is_function &&
                                                  old->body.kind == Expression::Kind::text);
  if (is_text && given.find('"') == std::string::npos) given = '"' + given + '"';
  const Expression value = parse_value(name, given, label);
  redefine(architecture, {.name = name, .place = value.place, .body = value});
  check_names(architecture);
}

Architecture with_settings(Architecture architecture, const std::vector<std::string>& settings) {
  for (const std::string& setting : settings) apply_setting(architecture, setting);
  return architecture;
}

std::string to_string(const Architecture& architecture) {
  std::string text;
  for (const std::string& line : architecture.description) text += line + "\n";
  text += fmt::format("{}language {}\n", text.empty() ? "" : "\n", kLanguageVersion);
  bool spaced = true;  // definitions of several lines stand apart
  for (const Definition& definition : architecture.definitions) {
    const std::string printed = to_string(definition);
    const bool tall = printed.find('\n') != std::string::npos && definition.is_function;
    text += (spaced || tall ? "\n" : "") + printed + "\n";
    spaced = tall;
  }
  return text;
}

}  // namespace headway
