// Prompt templates: the files in prompts/, or a user's own (docs/prompting.md).
#pragma once

#include <map>

#include "tasks/labelled/items.h"

namespace headway::labelled {

struct Template {
  std::string name;
  std::string instruction{};  // once, before the examples
  std::string prompt{};
  std::map<std::string, std::string> answers{};  // what follows the prompt, by label
  std::string choice = " {choice}";              // or by choice
  std::string separator = "\n\n";                // between examples
};

// One that is built in, or else a file.
Template load_template(const std::string& name_or_path);

// An item put into a template.
struct Question {
  std::string prompt;
  std::vector<std::string> continuations{};  // none if the answer is open
  std::vector<std::string> meanings{};       // the label or the choice that each stands for
  std::string solution{};                    // the right continuation
};

Question pose(const Template& form, const LabelledData& data, size_t item);

}  // namespace headway::labelled
