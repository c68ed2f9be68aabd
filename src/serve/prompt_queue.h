// Prompts that wait for a generator. Each joins as soon as a row is free.
#pragma once

#include "decode/generator.h"
#include "serve/queue.h"

namespace headway::serve {

struct Prompt {
  GenerateOptions options;
  bool streams = false;
};

using PromptQueue = WorkQueue<Prompt, Increment>;

// Until the queue is closed. It has as many seats as the generator has rows.
void continue_prompts(PromptQueue& queue, Generator& generator);

}  // namespace headway::serve
