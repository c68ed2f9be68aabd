// A request to /v1/completions or /v1/chat/completions, with the fields of OpenAI's API.
#pragma once

#include "serve/prompt_queue.h"
#include "serve/service.h"

namespace headway::serve {

struct CompletionRequest {
  std::vector<Prompt> choices;  // `n` for each prompt
  int64_t prompt_tokens = 0;
  bool echoes = false;
  bool streams = false;
  bool streams_usage = false;
  bool is_chat = false;
};

CompletionRequest read_completion_request(const Json& body, const Served& served);
// The model has a chat template.
CompletionRequest read_chat_request(const Json& body, const Served& served);

// What the two have in common.
constexpr int64_t kMostChoices = 64;
constexpr int64_t kMostAlternatives = 20;

std::vector<std::string> with_common_fields(std::vector<std::string> own);
// With no choices yet.
CompletionRequest read_streaming(const Fields& fields);
// The sampling, the penalties, the stops and the `response_format`.
GenerateOptions read_common_options(const Fields& fields, const Served& served);
// `n` of them, each with the next seed.
void add_choices(const Fields& fields, const GenerateOptions& options, int64_t prompt_tokens,
                 CompletionRequest& request);
// Refuses a reply that would be too large, with so many tokens of prompts scored too.
void check_log_probabilities(const CompletionRequest& request, int64_t of_prompts = 0);

}  // namespace headway::serve
