// Continuing one prompt to its end.
#pragma once

#include <functional>
#include <string>

#include "decode/generator.h"

namespace headway {

struct Generation {
  std::string text{};  // what follows the prompt
  int64_t tokens = 0;
  int64_t prompt_tokens = 0;
  double prompt_seconds = 0;             // until the first token was chosen
  double tokens_per_second = 0;          // from then on
  std::string finish_reason = "length";  // or "stop" or "end_of_document"
};

// `show` is given the new text of each token, which may be none.
// `between_steps` is also called while the prompt is read, and may throw to end it.
Generation generate(Generator& generator, const GenerateOptions& options,
                    const std::function<void(std::string_view)>& show,
                    const std::function<void()>& between_steps = {});

}  // namespace headway
