// A regular expression over valid UTF-8, in PCRE2's syntax with Unicode's classes.
#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "tokenize/imported/vocabulary.h"

namespace headway {

class Regex {
 public:
  // Throws if it is none.
  explicit Regex(std::string_view pattern);

  // Gives each match that is not empty, in order.
  void find_all(std::string_view text, const std::function<void(Extent)>& take) const;

 private:
  std::shared_ptr<void> code_;
};

}  // namespace headway
