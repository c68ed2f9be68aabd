#include "tokenize/imported/added_tokens.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "tokenize/imported/characters.h"

namespace headway {
namespace {

// `text` is valid and not empty.
Character last_character(std::string_view text) {
  return first_character(text.substr(character_boundary(text, text.size() - 1)));
}

// A regular expression's \w.
bool is_of_a_word(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return major_category(code) == 'L' || major_category(code) == 'M' ||
         category == UTF8PROC_CATEGORY_ND || category == UTF8PROC_CATEGORY_NL ||
         category == UTF8PROC_CATEGORY_PC || code == 0x200C || code == 0x200D;
}

bool touches_a_word(std::string_view text, Extent found) {
  return (found.begin > 0 && is_of_a_word(last_character(text.substr(0, found.begin)).code)) ||
         (found.end < text.size() && is_of_a_word(first_character(text.substr(found.end)).code));
}

size_t spaces_at_start(std::string_view text) {
  size_t length = 0;
  while (length < text.size() && is_strict_space(first_character(text.substr(length)).code))
    length += first_character(text.substr(length)).length;
  return length;
}

size_t spaces_at_end(std::string_view text) {
  std::string_view rest = text;
  while (!rest.empty() && is_strict_space(last_character(rest).code))
    rest.remove_suffix(last_character(rest).length);
  return text.size() - rest.size();
}

}  // namespace

AddedTokens::AddedTokens(const Vocabulary& vocabulary, const Segmenter& segmenter,
                         bool normalized) {
  const auto set_of = [](const std::vector<TokenId>& ids) {
    return std::set(ids.begin(), ids.end());
  };
  const std::set<TokenId> late = set_of(vocabulary.normalized);
  const std::set<TokenId> left = set_of(vocabulary.strips_left);
  const std::set<TokenId> right = set_of(vocabulary.strips_right);
  const std::set<TokenId> whole = set_of(vocabulary.whole_word);
  for (const TokenId id : vocabulary.special) {
    if (late.contains(id) != normalized) continue;
    const std::optional<NormalText> normal =
        normalized ? segmenter.normal_form(vocabulary.tokens[id]) : std::nullopt;
    const std::string& text = normal ? normal->text : vocabulary.tokens[id];
    if (text.empty()) continue;
    by_first_byte_[static_cast<uint8_t>(text[0])].push_back(
        {text, id, left.contains(id), right.contains(id), whole.contains(id)});
    empty_ = false;
  }
  for (std::vector<Entry>& entries : by_first_byte_)
    std::ranges::stable_sort(entries, std::greater(), [](const Entry& e) { return e.text.size(); });
}

void AddedTokens::split(std::string_view text, const IsText& is_text, const TakeToken& take,
                        const std::function<void(Extent)>& between) const {
  size_t done = 0;
  for (size_t at = 0; at < text.size();) {
    const std::string_view rest = text.substr(at);
    const size_t character = character_length(rest);
    if (character == 0) refuse("the text is not valid UTF-8");
    const std::vector<Entry>& entries = by_first_byte_[static_cast<uint8_t>(rest[0])];
    const auto entry = std::ranges::find_if(entries, [&](const Entry& e) {
      return rest.starts_with(e.text) && !(is_text && is_text(e.id, {at, at + e.text.size()}));
    });
    if (entry == entries.end()) {
      at += character;
      continue;
    }
    Extent found{at, at + entry->text.size()};
    at = found.end;
    if (entry->whole_word && touches_a_word(text, found)) continue;
    if (entry->strips_left && found.begin > done)
      found.begin -= spaces_at_end(text.substr(done, found.begin - done));
    if (entry->strips_right) found.end += spaces_at_start(text.substr(found.end));
    if (found.begin > done) between({done, found.begin});
    take(entry->id, found);
    done = found.end;
  }
  if (done < text.size()) between({done, text.size()});
}

}  // namespace headway
