#include "decode/generate.h"

#include "base/machine.h"

namespace headway {

Generation generate(const Model& model, Decoder& decoder, const GenerateOptions& options,
                    const std::function<void(std::string_view)>& show,
                    const std::function<void()>& between_steps) {
  const Stopwatch clock;
  Continuation continuation(model, options);
  Generation result;
  decoder.reset();
  while (!continuation.done()) {
    for (decoder.take(continuation.next()); !decoder.has_logits();) {
      if (between_steps) between_steps();
      Decoder::advance(std::array{&decoder});
    }
    continuation.advance([&](int64_t ignored) { return decoder.logits(ignored); });
    const Increment added = continuation.take_increment();
    result.text += added.text;
    result.tokens += added.tokens;
    result.finish_reason = added.finish_reason;
    if (added.tokens > 0 || !added.text.empty()) show(added.text);
  }
  result.seconds = clock.seconds();
  return result;
}

}  // namespace headway
