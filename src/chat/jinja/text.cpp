#include "chat/jinja/text.h"

#include <algorithm>

#include "base/fail.h"
#include "base/unicode.h"

namespace headway::jinja {
namespace {

constexpr size_t kLongestText = 1U << 26U;

void add_part(Text part, std::vector<Text>& parts) {
  constexpr size_t kMostParts = 1U << 21U;
  if (parts.size() == kMostParts) refuse_use("too large a value");
  parts.push_back(std::move(part));
}

bool is_strippable(std::string_view character, std::optional<std::string_view> characters) {
  return characters ? characters->find(character) != std::string_view::npos
                    : is_white_space(code_points(character)[0]);
}

}  // namespace

void refuse_use(std::string_view what) {
  refuse("the model's chat template uses {}, which Headway cannot render", what);
}

void refuse_error(std::string_view why) { refuse("the model's chat template fails: {}", why); }

Text Text::part(size_t from, size_t count) const {
  Text made;
  made.bytes = bytes.substr(from, count);
  made.typed = typed.substr(from, count);
  return made;
}

void Text::append(const Text& more) {
  if (bytes.size() + more.bytes.size() > kLongestText) refuse_use("a text of over 64 MiB");
  bytes += more.bytes;
  typed += more.typed;
}

std::vector<size_t> character_starts(std::string_view text) {
  std::vector<size_t> starts = {0};
  while (starts.back() < text.size())
    starts.push_back(starts.back() + character_length(text.substr(starts.back())));
  return starts;
}

size_t strippable_start(std::string_view text, std::optional<std::string_view> characters) {
  size_t at = 0;
  while (at < text.size()) {
    const std::string_view character = text.substr(at, character_length(text.substr(at)));
    if (!is_strippable(character, characters)) break;
    at += character.size();
  }
  return at;
}

size_t strippable_end(std::string_view text, std::optional<std::string_view> characters) {
  std::string_view rest = text;
  while (!rest.empty()) {
    const std::string_view character = rest.substr(character_boundary(rest, rest.size() - 1));
    if (!is_strippable(character, characters)) break;
    rest.remove_suffix(character.size());
  }
  return text.size() - rest.size();
}

std::vector<Text> split(const Text& text, std::string_view separator, int64_t most) {
  std::vector<Text> parts;
  for (size_t at = 0; at <= text.bytes.size();) {
    const size_t found =
        std::ssize(parts) == most ? std::string::npos : text.bytes.find(separator, at);
    const size_t end = std::min(found, text.bytes.size());
    add_part(text.part(at, end - at), parts);
    at = end + separator.size();
  }
  return parts;
}

std::vector<Text> split_at_spaces(const Text& text) {
  const std::string_view all = text.bytes;
  std::vector<Text> parts;
  for (size_t at = strippable_start(all); at < all.size(); at += strippable_start(all.substr(at))) {
    const size_t start = at;
    while (at < all.size() && strippable_start(all.substr(at)) == 0)
      at += character_length(all.substr(at));
    add_part(text.part(start, at - start), parts);
  }
  return parts;
}

Text quoted(const Text& text) {
  constexpr std::string_view kEscaped = "\"\\\n\r\t\b\f";
  Text made("\"");
  for (size_t i = 0; i < text.bytes.size(); ++i) {
    const auto byte = static_cast<uint8_t>(text.bytes[i]);
    std::string spelt(1, text.bytes[i]);
    if (const size_t at = kEscaped.find(text.bytes[i]); at != std::string_view::npos) {
      spelt = {'\\', "\"\\nrtbf"[at]};
    } else if (byte < ' ') {
      spelt = fmt::format("\\u{:04x}", byte);
    }
    made.append(Text(spelt, text.typed[i] != 0));
  }
  made.append(Text("\""));
  return made;
}

}  // namespace headway::jinja
