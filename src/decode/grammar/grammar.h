// A set of texts, as a network of states that read bytes and call one another.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace headway {

// It is built from the end backwards: each function gives a state that reads something, and then
// goes on to `next`. A rule is any state that leads to `kEnd`.
class Grammar {
 public:
  static constexpr int kEnd = 0;
  static constexpr int kNone = -1;

  struct State {
    uint8_t lowest = 0;  // a byte in this range leads to `after_byte`
    uint8_t highest = 0;
    int after_byte = kNone;
    int rule = kNone;  // is read in full, which leads to `after_rule`
    int after_rule = kNone;
    std::vector<int> choices{};  // are reached without reading
  };

  // Each throws if the grammar has grown too large.
  int byte(int lowest, int highest, int next);
  int text(std::string_view bytes, int next);
  int call(int rule, int next);
  int either(std::vector<int> choices);
  // For a loop, whose start has to exist before its body.
  void add_choice(int state, int choice) { states_[state].choices.push_back(choice); }
  // `most` may be kNone, for no limit. `between` is a rule too.
  int repeat(int rule, int64_t least, int64_t most, int next, int between = kNone);

  [[nodiscard]] const State& operator[](int state) const { return states_[state]; }

  int start = kEnd;

 private:
  int add(State state);

  std::vector<State> states_ = std::vector<State>(1);
};

}  // namespace headway
