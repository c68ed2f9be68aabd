// Continues many prompts at once. A prompt joins as soon as a decoder is free.
#pragma once

#include <deque>

#include "decode/continuation.h"
#include "decode/decoder.h"
#include "serve/queue.h"

namespace headway::serve {

struct Prompt {
  GenerateOptions options;
  bool streams = false;
};

using PromptQueue = WorkQueue<Prompt, Increment>;

class Generator {
 public:
  // Keeps a reference to `model`. Refuses if so many decoders do not fit in memory.
  Generator(const Model& model, const Workspace& weights, int64_t decoders);

  // Until the queue is closed.
  void work(PromptQueue& queue);

 private:
  struct Slot {
    Slot(const Model& model, Workspace weights)
        : workspace(std::move(weights)), decoder(model.architecture, model.sizes(1), workspace) {
      decoder.use_counts(model);
    }

    Workspace workspace;  // the common weights, and caches of its own
    Decoder decoder;
    std::optional<PromptQueue::Part> part;  // while it is taken
    std::optional<Continuation> continuation;
    int64_t last_start = 0;
  };

  // In the free slot that knows the most of its prompt, or else was used the longest ago.
  void start(const PromptQueue::Part& part);
  // Takes its decoder's logits, unless it `starts`, and passes on what comes of that.
  void move_on(Slot& slot, bool starts);
  void step();

  const Model& model_;
  std::deque<Slot> slots_;
  int64_t starts_ = 0;
};

}  // namespace headway::serve
