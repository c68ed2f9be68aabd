// What a translator's training pairs show about the text that it is given, and so what may be done
// to a line before the model sees it. A model that adds numbers, say, must get them as they are.
#pragma once

#include <set>

#include "data/pairs.h"
#include "model/model.h"

namespace headway {

struct Habits {
  bool splits_sentences = false;  // it learned from single sentences
  bool keeps_spans = false;       // numbers, and lines without words, come through unchanged
  bool restores_case = false;     // it seldom saw text in capitals
  // In lower case with 0 for each number, and without the full stop that ends no sentence there.
  std::set<std::string, std::less<>> abbreviations{};
  std::set<std::string, std::less<>> capitalised{};  // words of the source, in lower case
};

Habits learn_habits(std::span<const TextPair> all, const Tokenizer& tokenizer);
void store_habits(const Habits& habits, Model& model);
// One that has none stored is taken to translate sentences. If it is imported, and so may follow
// any `instruction`, that has to say so.
Habits habits_of(const Model& model, std::string_view instruction);

// As sentence_starts, but not after an initial or an abbreviation, and also in a text that has no
// capital letters.
std::vector<size_t> sentence_starts(std::string_view text, const Habits& habits);

bool is_in_capitals(std::string_view text);
// With each word that is in capitals as the model knows it best.
std::string in_usual_case(std::string_view sentence, const Habits& habits,
                          const Tokenizer& tokenizer);

}  // namespace headway
