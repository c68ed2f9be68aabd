#include "serve/generator.h"

#include <algorithm>

namespace headway::serve {

Generator::Generator(const Model& model, const Workspace& weights, int64_t decoders)
    : model_(model) {
  for (int64_t i = 0; i < decoders; ++i) slots_.emplace_back(model, weights).decoder.warm_up();
}

void Generator::move_on(Slot& slot, bool starts) {
  try {
    if (starts) {
      slot.continuation.emplace(model_, slot.part->input().options);
      slot.decoder.reset();
    } else {
      slot.continuation->advance([&](int64_t ignored) { return slot.decoder.logits(ignored); });
    }
    const bool done = slot.continuation->done();
    Increment added = slot.continuation->take_increment();
    if (done || added.tokens > 0 || !added.scored.empty())
      slot.part->post(std::move(added), done || slot.part->input().streams);
    if (done) return slot.part.reset();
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
    std::vector<PromptQueue::Part> parts = queue.take(slots_.size() - free);
    if (parts.empty() && free == slots_.size()) return;
    for (PromptQueue::Part& part : parts) {
      Slot& slot = *std::ranges::find_if(slots_, is_free);
      slot.part = std::move(part);
      move_on(slot, true);
    }
    step();
  }
}

}  // namespace headway::serve
