#include "tokenize/sentences.h"

#include <unicode/ubrk.h>
#include <unicode/utext.h>

#include "base/fail.h"

namespace headway {

std::vector<size_t> sentence_starts(std::string_view text) {
  UErrorCode status = U_ZERO_ERROR;
  thread_local const icu::LocalUBreakIteratorPointer kBreaks(
      ubrk_open(UBRK_SENTENCE, "en", nullptr, 0, &status));
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the length follows
  const icu::LocalUTextPointer own(utext_openUTF8(nullptr, text.data(), std::ssize(text), &status));
  UBreakIterator* const breaks = kBreaks.getAlias();
  if (breaks != nullptr) ubrk_setUText(breaks, own.getAlias(), &status);
  if (breaks == nullptr || U_FAILURE(status) != 0)
    fail("ICU cannot find sentences: {}", u_errorName(status));
  std::vector<size_t> starts;
  for (int32_t at = ubrk_next(breaks); at != UBRK_DONE && at < std::ssize(text);
       at = ubrk_next(breaks))
    starts.push_back(at);
  return starts;
}

}  // namespace headway
