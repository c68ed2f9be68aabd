#include "serve/generator.h"

#include <algorithm>

namespace headway::serve {

Generator::Generator(const Model& model, const Workspace& weights, int64_t decoders)
    : model_(model) {
  for (int64_t i = 0; i < decoders; ++i) seats_.emplace_back(model, weights).decoder.warm_up();
}

void Generator::move_on(Seat& seat, bool starts) {
  try {
    if (starts) {
      seat.continuation.emplace(model_, seat.part->input().options);
      seat.decoder.reset();
    } else {
      seat.continuation->advance(seat.decoder.logits());
    }
    const bool done = seat.continuation->done();
    Increment added = seat.continuation->take_increment();
    if (done || added.tokens > 0 || !added.scored.empty())
      seat.part->post(std::move(added), done || seat.part->input().streams);
    if (done) return seat.part.reset();
    seat.decoder.take(seat.continuation->next());
  } catch (const std::exception&) {
    seat.part->fail();
    seat.part.reset();
  }
}

void Generator::step() {
  std::vector<Decoder*> decoders;
  for (Seat& seat : seats_) {
    if (seat.part) decoders.push_back(&seat.decoder);
  }
  try {
    Decoder::advance(decoders);
  } catch (const std::exception&) {
    for (Seat& seat : seats_) {
      if (seat.part) std::exchange(seat.part, std::nullopt)->fail();
    }
  }
  for (Seat& seat : seats_) {
    if (seat.part && seat.part->is_abandoned()) seat.part.reset();
    if (seat.part && !seat.decoder.logits().empty()) move_on(seat, false);
  }
}

void Generator::work(PromptQueue& queue) {
  const auto is_free = [](const Seat& seat) { return !seat.part; };
  while (true) {
    const size_t free = std::ranges::count_if(seats_, is_free);
    std::vector<PromptQueue::Part> parts = queue.take(seats_.size() - free);
    if (parts.empty() && free == seats_.size()) return;
    for (PromptQueue::Part& part : parts) {
      Seat& seat = *std::ranges::find_if(seats_, is_free);
      seat.part = std::move(part);
      move_on(seat, true);
    }
    step();
  }
}

}  // namespace headway::serve
