#include "decode/generate.h"

#include "base/machine.h"

namespace headway {

Generation generate(Generator& generator, const GenerateOptions& options,
                    const std::function<void(std::string_view)>& show,
                    const std::function<void()>& between_steps) {
  Stopwatch clock;
  const std::shared_ptr<Generator::Text> text = generator.join(options);
  Generation result{.prompt_tokens = text->continuation.prompt_tokens()};
  int64_t later_steps = 0;  // than the one that gave the first new token
  while (!text->has_ended()) {
    if (between_steps) between_steps();
    generator.step();
    const Increment added = text->take_increment();
    if (result.tokens == 0) {
      result.prompt_seconds += clock.lap();
    } else if (added.tokens > 0 || text->has_ended()) {
      ++later_steps;
    }
    result.text += added.text;
    result.tokens += added.tokens;
    result.finish_reason = added.finish_reason;
    if (added.tokens > 0 || !added.text.empty()) show(added.text);
  }
  // A lone token has only the prompt's time.
  if (result.tokens > 0)
    result.tokens_per_second = later_steps == 0
                                   ? 1 / result.prompt_seconds
                                   : static_cast<double>(later_steps) / clock.seconds();
  return result;
}

}  // namespace headway
