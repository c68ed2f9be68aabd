// Scoring a model on text.
#pragma once

#include "app/loaded_model.h"
#include "app/observer.h"

namespace headway::app {

TextScore evaluate_files(LoadedModel& loaded, const std::vector<std::string>& files,
                         const EvalSettings& settings, Observer& observer);
// As if it were a file, for a language model.
TextScore evaluate_text(LoadedModel& loaded, std::string_view text, Observer& observer);

// In the pieces that a file would be read in. An imported token may span two lines.
std::vector<TokenId> encode_as_file(const Tokenizer& tokenizer, std::string_view text,
                                    Observer& observer);

}  // namespace headway::app
