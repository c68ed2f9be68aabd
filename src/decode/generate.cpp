#include "decode/generate.h"

#include "base/machine.h"

namespace headway {

Generation generate(const Model& model, Decoder& decoder, const GenerateOptions& options,
                    const std::function<void(std::string_view)>& show,
                    const std::function<void()>& between_steps) {
  Stopwatch clock;
  Continuation continuation(model, options);
  Generation result{.prompt_tokens = continuation.prompt_tokens()};
  int64_t later_steps = 0;  // than the one that gave the first new token
  for (bool starts = true; !continuation.done(); starts = false) {
    if (starts) {
      decoder.start(continuation.next());
    } else {
      decoder.take(continuation.next());
    }
    while (!decoder.has_logits()) {
      if (between_steps) between_steps();
      Decoder::advance(std::array{&decoder});
    }
    if (result.tokens == 0) {
      result.prompt_seconds += clock.lap();
    } else {
      ++later_steps;
    }
    continuation.advance([&](int64_t ignored) { return decoder.logits(ignored); });
    const Increment added = continuation.take_increment();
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
