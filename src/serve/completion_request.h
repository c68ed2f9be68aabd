// A request to /v1/completions, with the fields of OpenAI's API.
#pragma once

#include "serve/generator.h"
#include "serve/service.h"

namespace headway::serve {

struct CompletionRequest {
  std::vector<Prompt> choices;  // `n` for each prompt
  int64_t prompt_tokens = 0;
  bool echoes = false;
  bool streams = false;
  bool streams_usage = false;
};

CompletionRequest read_completion_request(const Json& body, const Served& served);

}  // namespace headway::serve
