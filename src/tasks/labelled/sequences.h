// The items of a task as the aligned pairs that a fine-tuned model reads.
#pragma once

#include "base/logger.h"
#include "tasks/labelled/items.h"

namespace headway::labelled {

// The inputs that did not fit the model's context.
struct Overflow {
  int64_t count = 0;
  std::string first{};  // its place

  void add(const Row& row) {
    if (count++ == 0) first = row.place;
  }
  void add(const Overflow& later) {
    if (count == 0) first = later.first;
    count += later.count;
  }
  // Says what became of them, if there were any.
  void note(const LabelledData& data, std::string_view fate, Logger& logger) const;
};

// An item has one of these, or one for each choice, or one for each window on its passage.
struct Reading {
  size_t item = 0;
  size_t at = 0;                  // where the label or the answer's start is read
  size_t end_at = 0;              // and the answer's end
  size_t passage_at = 0;          // the first token of the window
  std::vector<Extent> extents{};  // of the window's tokens, in the passage
};

struct Sequences {
  std::vector<TokenPair> pairs;
  std::vector<Reading> readings;  // one for each pair
  Overflow cut;
  Overflow windowed;
};

// With targets where the data has truths. Those of a score or of several labels are 0, and only
// mark where the head is read.
Sequences encode_task(const Model& model, const LabelledData& data, size_t first_item = 0,
                      size_t most_items = SIZE_MAX);
void note_overflow(const LabelledData& data, const Overflow& cut, const Overflow& windowed,
                   Logger& logger);

// ReCoRD's query has a place for the choice. Any other text is followed by it.
std::string with_choice(const std::string& text, const std::string& choice);

}  // namespace headway::labelled
