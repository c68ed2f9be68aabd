#include "decode/grammar/grammar.h"

#include <utility>

#include "base/fail.h"

namespace headway {

int Grammar::add(State state) {
  constexpr size_t kLargestGrammar = 250'000;
  if (states_.size() == kLargestGrammar) refuse("the schema is too large");
  states_.push_back(std::move(state));
  return static_cast<int>(states_.size() - 1);
}

int Grammar::byte(int lowest, int highest, int next) {
  return add({static_cast<uint8_t>(lowest), static_cast<uint8_t>(highest), next});
}

int Grammar::text(std::string_view bytes, int next) {
  for (size_t i = bytes.size(); i-- > 0;) {
    const auto own = static_cast<uint8_t>(bytes[i]);
    next = byte(own, own, next);
  }
  return next;
}

int Grammar::call(int rule, int next) { return add({.rule = rule, .after_rule = next}); }

int Grammar::either(std::vector<int> choices) { return add({.choices = std::move(choices)}); }

int Grammar::repeat(int rule, int64_t least, int64_t most, int next, int between) {
  if (most == 0) return next;
  const auto again = [&](int then) {
    const int item = call(rule, then);
    return between == kNone ? item : call(between, item);
  };
  int state = next;  // after `count` of them
  if (most == kNone) {
    state = either({next});
    add_choice(state, again(state));
  }
  for (int64_t count = most == kNone ? least : most; count > 1; --count)
    state = count > least ? either({again(state), next}) : again(state);
  state = call(rule, state);
  return least == 0 ? either({state, next}) : state;
}

}  // namespace headway
