#include "tokenize/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/fail.h"

namespace headway {

Regex::Regex(std::string_view pattern) {
  int error = 0;
  size_t place = 0;
  pcre2_code* const code =
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(),
                    PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE, &error, &place, nullptr);
  if (code == nullptr) refuse("the pattern {:.200} is not a regular expression", pattern);
  code_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);  // where that fails, it is interpreted
}

void Regex::find_all(std::string_view text, const std::function<void(Extent)>& take) const {
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const size_t* const found = pcre2_get_ovector_pointer(match.get());
  for (size_t at = 0; at < text.size(); at = found[1]) {
    // To check the rest of the text again for each match would take quadratic time.
    const int result = pcre2_match(static_cast<const pcre2_code*>(code_.get()),
                                   reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), at,
                                   PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match.get(), nullptr);
    if (result == PCRE2_ERROR_NOMATCH) return;
    if (result < 0) refuse("a pattern cannot cut this text: PCRE2's error {}", result);
    take({found[0], found[1]});
  }
}

}  // namespace headway
