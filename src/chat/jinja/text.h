// A template's strings, which remember what a user typed, and Python's ways with them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace headway::jinja {

// Throws, saying that the template uses `what`.
[[noreturn]] void refuse_use(std::string_view what);
// Throws on what would be an error in Jinja too.
[[noreturn]] void refuse_error(std::string_view why);

struct Text {
  Text() = default;
  explicit Text(std::string own, bool is_typed = false)
      : bytes(std::move(own)), typed(bytes.size(), is_typed ? '\1' : '\0') {}

  [[nodiscard]] Text part(size_t from, size_t count = std::string::npos) const;
  void append(const Text& more);

  std::string bytes;  // valid UTF-8
  std::string typed;  // for each byte, 1 if it came from a message
};

// Where each character begins, and then where the last ends.
std::vector<size_t> character_starts(std::string_view text);

// How many bytes at that end are among `characters`, or without those, are white space.
size_t strippable_start(std::string_view text, std::optional<std::string_view> characters = {});
size_t strippable_end(std::string_view text, std::optional<std::string_view> characters = {});

// At most `most` cuts, unless that is negative. `separator` is not empty.
std::vector<Text> split(const Text& text, std::string_view separator, int64_t most = -1);
std::vector<Text> split_at_spaces(const Text& text);

// In quotation marks, with JSON's escapes.
Text quoted(const Text& text);

}  // namespace headway::jinja
