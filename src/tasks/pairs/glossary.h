// Terms whose translations are given.
#pragma once

#include <map>

#include "data/pairs.h"
#include "tasks/pairs/kept_spans.h"

namespace headway {

class Glossary {
 public:
  // Throws if a term has two translations, or a side is empty or has several lines. `name` is for
  // that message.
  Glossary(const std::vector<TextPair>& terms, const std::string& name);

  // Adds its terms to the `spans` of `text`, where they are whole words outside those. The longest
  // wins. A term in small letters is found in any case, and so is any term in capitals.
  void find_terms(std::string_view text, std::vector<KeptSpan>& spans) const;

 private:
  std::multimap<std::string, TextPair> by_words_;  // in lower case, each followed by a space
};

// From a table of two columns, with or without a header, or from JSON or TMX.
Glossary read_glossary(const std::string& file);

// Whether each of those terms' translations is in `translation` as whole words, and as often.
bool has_terms(std::string_view translation, const std::vector<KeptSpan>& spans);

}  // namespace headway
