// An architecture: the definitions of a file and of everything that it extends.
#pragma once

#include <string>
#include <vector>

#include "arch/adapter.h"
#include "arch/syntax.h"

namespace headway {

constexpr const char* kOptimizerSetting = "train.optimizer";
// Before the name of a setting, in the definition of the values that a search may give it.
constexpr std::string_view kRangePrefix = "search.";
constexpr const char* kTaskLogits = "task_logits";
constexpr const char* kTaskLoss = "task_loss";
// If true, a new translator gets symbols for what it has to copy (tasks/pairs/copying.h).
constexpr const char* kLearnsCopying = "learns_copying";

struct Architecture {
  std::string name;  // a preset's name, or a path
  std::vector<std::string> description{};
  std::vector<Definition> definitions{};
  std::vector<std::string> warnings{};
  Adapter adapter{};  // which is no part of its text

  [[nodiscard]] const Definition* find(std::string_view defined) const;
};

struct Preset {
  std::string name;
  std::string summary;
};

// The presets that are whole models.
std::vector<Preset> list_presets();
// The names of the others.
std::vector<std::string> list_libraries();

// A preset of that name, or else a file.
Architecture load_architecture(const std::string& name_or_path);

// The text of a file.
std::string read_architecture(const std::string& path);
// `name` stands for the file in errors, and paths after `extends` are relative to it.
Architecture parse_architecture(std::string_view text, const std::string& name);

// With a file that extends nothing laid over it, as `extends` would. What it had counts as a
// preset's, and not as from a file.
Architecture with_file(Architecture architecture, std::string_view text, const std::string& name);

// Whether it was written in a user's file, and not in a preset or a setting.
bool is_from_file(const Definition& definition);

// The name in "name=value", and whether any of several has that name.
std::string setting_name(std::string_view assignment);
bool sets(const std::vector<std::string>& assignments, std::string_view name);

// With the definitions in `text` added, or in place of those of the same names. Unlike a file's or
// a setting's, they cannot use what they replace.
Architecture with_definitions(Architecture architecture, std::string_view text);

// Of a preset that is not a model.
std::vector<Definition> definitions_of(const std::string& library);
// With those of them that it lacks.
Architecture with_library(Architecture architecture, const std::string& library);

// Replaces a definition, given "name=value". Where the old value is a text, the quotes are
// optional. The value may use the old one, so apply each setting to an architecture only once.
void apply_setting(Architecture& architecture, std::string_view assignment);
Architecture with_settings(Architecture architecture, const std::vector<std::string>& settings);

// The text of the architecture with nothing left to extend.
std::string to_string(const Architecture& architecture);

}  // namespace headway
