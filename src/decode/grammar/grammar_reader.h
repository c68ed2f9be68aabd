// Follows a text through a grammar as it is written, and says what may come next.
#pragma once

#include <array>
#include <map>
#include <memory>

#include "decode/grammar/grammar.h"

namespace headway {

// Every token of the vocabulary is tried at every step. So each set of ways to read the text so far
// gets a number, and each step from it is worked out only once.
class GrammarReader {
 public:
  // This and the next two throw if a text can be read in too many ways.
  explicit GrammarReader(std::shared_ptr<const Grammar> grammar);

  bool allows(std::string_view bytes) { return after(bytes) != kRefused; }
  // `bytes` are allowed.
  void read(std::string_view bytes);

  [[nodiscard]] bool may_end() const { return places_[place_].ways.front() == kFinished; }
  [[nodiscard]] bool must_end() const { return may_end() && places_[place_].ways.size() == 1; }

 private:
  using Way = std::pair<int, int>;  // a state, and the number of a stack of calls

  struct Place {
    std::vector<Way> ways;  // in order; each is about to read a byte, or is finished
    std::array<int, 256> next;
  };

  static constexpr int kRefused = -1;
  static constexpr int kUnknown = -2;
  static constexpr Way kFinished = {Grammar::kEnd, 0};

  // Of all that `ways` reach without reading.
  int place_of(std::vector<Way> ways);
  int step(int place, uint8_t byte);
  int after(std::string_view bytes);

  std::shared_ptr<const Grammar> grammar_;
  // A stack is the way that its latest call returns to. Stack 0 is empty.
  std::vector<Way> stacks_ = {kFinished};
  std::map<Way, int> stack_numbers_;
  std::vector<Place> places_;
  std::map<std::vector<Way>, int> place_numbers_;
  size_t kept_ways_ = 0;
  int place_ = 0;
};

}  // namespace headway
