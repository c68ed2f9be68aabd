#include "serve/prompt_queue.h"

namespace headway::serve {
namespace {

struct RunningPrompt {
  PromptQueue::Part part;
  std::shared_ptr<Generator::Text> text;
};

// Gives whether that was the last of it.
bool pass_on_increment(const RunningPrompt& prompt) {
  try {
    Increment added = prompt.text->take_increment();
    const bool ended = prompt.text->has_ended();
    if (ended || added.tokens > 0 || !added.scored.empty())
      prompt.part.post(std::move(added), ended || prompt.part.input().streams);
    return ended || prompt.part.is_abandoned();
  } catch (const std::exception&) {
    prompt.part.fail();
    return true;
  }
}

}  // namespace

void continue_prompts(PromptQueue& queue, Generator& generator) {
  std::vector<RunningPrompt> running;
  while (true) {
    const std::vector<PromptQueue::Part> parts = queue.take(running.size());
    if (parts.empty() && running.empty()) return;
    for (const PromptQueue::Part& part : parts) {
      try {
        running.push_back({part, generator.join(part.input().options)});
      } catch (const std::exception&) {
        part.fail();
      }
    }
    generator.step();
    std::erase_if(running, pass_on_increment);
  }
}

}  // namespace headway::serve
