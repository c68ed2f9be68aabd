// Continuing a prompt with one decoder.
#pragma once

#include <functional>
#include <string>

#include "decode/continuation.h"
#include "decode/decoder.h"

namespace headway {

struct Generation {
  std::string text;  // what follows the prompt
  int64_t tokens = 0;
  double seconds = 0;
  std::string finish_reason = "length";  // or "stop" or "end_of_document"
};

// `show` is given the new text of each token, which may be none.
// `between_steps` is also called while the prompt is read, and may throw to end it.
Generation generate(const Model& model, Decoder& decoder, const GenerateOptions& options,
                    const std::function<void(std::string_view)>& show,
                    const std::function<void()>& between_steps = {});

}  // namespace headway
