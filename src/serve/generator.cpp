#include "serve/generator.h"

#include <algorithm>
#include <tuple>

namespace headway::serve {

Generator::Generator(const Model& model, const Workspace& weights, int64_t decoders)
    : model_(model) {
  for (int64_t i = 0; i < decoders; ++i) slots_.emplace_back(model, weights).decoder.warm_up();
}

void Generator::start(const PromptQueue::Part& part) {
  try {
    Continuation continuation(model_, part.input().options);
    Slot& slot = *std::ranges::max_element(slots_, {}, [&](const Slot& one) {
      // To share no more than a system message is not worth the loss of another chat.
      const int64_t known = one.decoder.known(continuation.next());
      return std::tuple(!one.part, 2 * known >= one.decoder.kept() ? known : 0, -one.last_start);
    });
    slot.continuation.emplace(std::move(continuation));
    slot.part = part;
    slot.last_start = ++starts_;
    move_on(slot, true);
  } catch (const std::exception&) {
    part.fail();
  }
}

void Generator::move_on(Slot& slot, bool starts) {
  try {
    if (!starts)
      slot.continuation->advance([&](int64_t ignored) { return slot.decoder.logits(ignored); });
    const bool done = slot.continuation->done();
    Increment added = slot.continuation->take_increment();
    if (done || added.tokens > 0 || !added.scored.empty())
      slot.part->post(std::move(added), done || slot.part->input().streams);
    if (done) return slot.part.reset();
    if (starts) return slot.decoder.start(slot.continuation->next());
    slot.decoder.take(slot.continuation->next());
  } catch (const std::exception&) {
    slot.part->fail();
    slot.part.reset();
  }
}

void Generator::step() {
  std::vector<Decoder*> decoders;
  for (Slot& slot : slots_) {
    if (slot.part) decoders.push_back(&slot.decoder);
  }
  try {
    Decoder::advance(decoders);
  } catch (const std::exception&) {
    for (Slot& slot : slots_) {
      if (slot.part) std::exchange(slot.part, std::nullopt)->fail();
    }
  }
  for (Slot& slot : slots_) {
    if (slot.part && slot.part->is_abandoned()) slot.part.reset();
    if (slot.part && slot.decoder.has_logits()) move_on(slot, false);
  }
}

void Generator::work(PromptQueue& queue) {
  const auto is_free = [](const Slot& slot) { return !slot.part; };
  while (true) {
    const size_t free = std::ranges::count_if(slots_, is_free);
    const std::vector<PromptQueue::Part> parts = queue.take(slots_.size() - free);
    if (parts.empty() && free == slots_.size()) return;
    for (const PromptQueue::Part& part : parts) start(part);
    step();
  }
}

}  // namespace headway::serve
