// Translating and parsing: texts in memory, or a file of any length.
#pragma once

#include "app/loaded_model.h"
#include "app/observer.h"

namespace headway::app {

// With a translator or a parser. Each text keeps its lines.
std::vector<TranslatedText> translate_texts(LoadedModel& loaded, std::span<const std::string> texts,
                                            const TranslateSettings& settings, Observer& observer);

struct TranslateFileRequest {
  std::string file = "-";
  TranslateSettings settings{};
  std::optional<int> n_best{};
  std::string prefix_file{};  // the start of each output, line by line
  std::string text_field{};   // if the file is a table or JSON
  std::string encoding{};
};

// Given the translations of some more lines, and the number of the first, from 1.
using OnTranslations = std::function<void(size_t first_line, std::span<const Translation>)>;

// `use` is `translate` or `parse`. Standard input is answered as its lines arrive.
void translate_file(LoadedModel& loaded, Use use, const TranslateFileRequest& request,
                    const OnTranslations& on_translations, Observer& observer);

std::string translations_json(std::span<const Translation> translations);

}  // namespace headway::app
