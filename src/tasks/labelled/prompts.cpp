#include "tasks/labelled/prompts.h"

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/unicode.h"
#include "base/words.h"
#include "tasks/labelled/sequences.h"

namespace headway::labelled {
namespace {

constexpr uint64_t kLargestTemplate = 1U << 20U;

const std::map<std::string, std::string_view>& template_texts() {
  static const std::map<std::string, std::string_view> texts = {
#include "prompts.inc"
  };
  return texts;
}

Template parse_template(std::string_view text, const std::string& name) {
  Template form{name};
  try {
    const auto stored = nlohmann::json::parse(text);
    if (stored.at("version") != 1)
      refuse("{} is not of version 1, which is what this Headway reads", name);
    const std::map<std::string, std::string*> texts = {{"instruction", &form.instruction},
                                                       {"prompt", &form.prompt},
                                                       {"choice", &form.choice},
                                                       {"separator", &form.separator}};
    for (const auto& [key, value] : stored.items()) {
      if (texts.contains(key)) {
        value.get_to(*texts.at(key));
      } else if (key == "answers") {
        value.get_to(form.answers);
      } else if (key != "version") {
        refuse(
            "{} has the key '{}'; a template has version, instruction, prompt, answers, choice and "
            "separator",
            name, key);
      }
    }
  } catch (const nlohmann::json::exception& error) {
    refuse("{} is not a template: {}", name, error.what());
  }
  if (form.prompt.empty()) refuse("{} has no prompt", name);
  return form;
}

// A choice that continues a sentence. "I" keeps its capital.
std::string with_small_initial(std::string choice) {
  if (choice[0] >= 'A' && choice[0] <= 'Z' && !choice.starts_with("I ")) choice[0] += 'a' - 'A';
  return choice;
}

// Replaces each {name}. Two braces stand for one.
std::string fill_in(std::string_view pattern, const Template& form, const LabelledData& data,
                    size_t item, const std::string& choice) {
  const std::vector<std::string>& texts = data.items[item].texts;
  const auto value_of = [&](const std::string& name) {
    if (name == "choice" && !choice.empty()) return choice;
    if (name == "choice_lower" && !choice.empty()) return with_small_initial(choice);
    if (name == "filled" && !choice.empty()) return with_choice(texts.back(), choice);
    if (name.size() == 1 && static_cast<size_t>(name[0] - '1') < texts.size())
      return texts[name[0] - '1'];
    const std::optional<size_t> column = data.sheet.find(name);
    if (!column)
      refuse("{} uses {{{}}}, and the columns of {} are {}", form.name, name, data.sheet.file,
             join(data.sheet.columns));
    if (column == data.columns.truth)
      refuse("{} uses {{{}}}, which gives the answer away", form.name, name);
    return join(data.sheet.rows[item].cells[*column]);
  };
  std::string text;
  for (size_t at = 0; at < pattern.size(); ++at) {
    const std::string_view rest = pattern.substr(at);
    if (rest.starts_with("{{") || rest.starts_with("}}")) {
      text += pattern[at++];
    } else if (rest.starts_with('{')) {
      const size_t end = rest.find('}');
      if (end == std::string_view::npos)
        refuse("{} has a {{ that is never closed; write {{{{ for a brace", form.name);
      text += trim(value_of(std::string(rest.substr(1, end - 1))));
      at += end;
    } else {
      text += rest[0];
    }
  }
  return text;
}

}  // namespace

Template load_template(const std::string& name_or_path) {
  if (const auto known = template_texts().find(name_or_path); known != template_texts().end())
    return parse_template(known->second, "the template " + name_or_path);
  return parse_template(to_utf8(read_file(name_or_path, kLargestTemplate), name_or_path),
                        name_or_path);
}

Question pose(const Template& form, const LabelledData& data, size_t item) {
  const Item& own = data.items[item];
  Question question{fill_in(form.prompt, form, data, item, "")};
  question.solution = " " + own.truths[0];
  const auto offer = [&](const std::string& meaning, const std::string& continuation) {
    if (trim(continuation).empty()) refuse("{} has an empty answer for '{}'", form.name, meaning);
    question.meanings.push_back(meaning);
    question.continuations.push_back(continuation);
    if (meaning == own.truths[0]) question.solution = continuation;
  };
  for (const std::string& choice : own.choices)
    offer(choice, fill_in(form.choice, form, data, item, choice));
  if (data.columns.output != Output::label) return question;

  // Without answers of its own, a template is continued by the labels themselves.
  std::map<std::string, std::string> answers = form.answers;
  for (const std::string& label : form.answers.empty() ? data.labels : std::vector<std::string>())
    answers[label] = " " + label;
  std::vector<std::string> labels;
  labels.reserve(answers.size());
  for (const auto& [label, answer] : answers) labels.push_back(label);
  const std::vector<int32_t> numbers = match_labels(data, labels, "in " + form.name);
  for (int32_t i = 0; i < std::ssize(labels); ++i) {
    const size_t known = std::ranges::find(numbers, i) - numbers.begin();
    offer(known < numbers.size() ? data.labels[known] : labels[i],
          fill_in(answers[labels[i]], form, data, item, ""));
  }
  return question;
}

}  // namespace headway::labelled
