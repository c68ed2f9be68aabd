// Continues several prompts at once. They join and leave between steps.
#pragma once

#include <exception>

#include "decode/continuation.h"
#include "decode/text_row.h"

namespace headway {

class Generator {
 public:
  // It holds a row until it ends, or until its owner drops it.
  struct Text {
    Continuation continuation;
    std::exception_ptr failure{};

    [[nodiscard]] bool has_ended() const { return failure || continuation.done(); }
    // Throws what it failed with.
    Increment take_increment();
  };

  // Keeps a reference to `model`. Refuses if so many `rows` do not fit in memory.
  Generator(const Model& model, Workspace weights, int64_t rows);

  // For other uses of the model, while no text is running.
  TextRow& first_row() { return seats_[0].row; }

  // In the free row that knows the most of its prompt, or else was used the longest ago. There has
  // to be one. Throws on options that cannot be used.
  std::shared_ptr<Text> join(GenerateOptions options);
  // Each text reads a chunk of its prompt, or gains a token, or both.
  void step();

 private:
  struct Seat {
    TextRow row;
    std::weak_ptr<Text> text{};
    int64_t last_start = 0;

    // Null if it is free.
    [[nodiscard]] std::shared_ptr<Text> running() const;
  };

  const Model& model_;
  std::vector<Seat> seats_;
  int64_t starts_ = 0;
};

}  // namespace headway
