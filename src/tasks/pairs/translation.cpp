#include "tasks/pairs/translation.h"

#include <algorithm>

#include "base/fail.h"
#include "base/unicode.h"
#include "tasks/pairs/copying.h"
#include "tasks/pairs/sentence_tokens.h"
#include "tasks/pairs/tree_sequences.h"
#include "tasks/task.h"

namespace headway {
namespace {

void append_text(std::string_view between, const ScoredText& part, ScoredText& whole) {
  whole.text.append(between).append(part.text);
  whole.score += part.score;
  whole.log_probability += part.log_probability;
}

// Only one part can keep its other hypotheses.
void append_part(std::string_view between, Translation part, Translation& whole) {
  whole.cut = whole.cut || part.cut;
  whole.is_too_long = whole.is_too_long || part.is_too_long;
  whole.parts += part.parts;
  if (whole.best.empty()) {
    whole.best = std::move(part.best);
    for (ScoredText& one : whole.best) one.text.insert(0, between);
  } else {
    whole.best.resize(1);
    append_text(between, part.best[0], whole.best[0]);
  }
}

template <typename Spell>
Translation translation_of(const std::vector<Hypothesis>& hypotheses, const Spell& spell) {
  Translation translation{.cut = !hypotheses[0].ended};
  for (const Hypothesis& one : hypotheses)
    translation.best.push_back({spell(one.tokens), one.score, one.log_probability});
  return translation;
}

// The later parts of a long line go under the first one's root.
std::vector<Translation> parse_lines(const Model& model, OutputSearch& search,
                                     std::span<const std::string> lines,
                                     const std::function<void()>& between_steps) {
  std::vector<SearchJob> jobs;
  std::vector<std::pair<size_t, Words>> parts;
  std::vector<Translation> trees(lines.size(), {.parts = 0});
  for (size_t line = 0; line < lines.size(); ++line) {
    const Words all = treebank_words(lines[line]);
    if (all.empty()) trees[line] = {{{lines[line]}}};
    for (size_t next = 0; next < all.size();) {
      Words words;
      for (size_t tokens = 0; next < all.size(); words.push_back(all[next++])) {
        tokens += tokens_of_word(model, all[next]).size();
        if (tokens > search.longest_part() && !words.empty()) break;
      }
      auto [source, constraint] = parsing_task(model, words);
      jobs.push_back({std::move(source), std::move(constraint)});
      parts.emplace_back(line, std::move(words));
    }
  }
  const std::vector<std::vector<Hypothesis>> results = search.run(jobs, between_steps);
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (!results[i][0].ended) fail("the model's output is not finite");
    Translation part = translation_of(results[i], [&](std::span<const TokenId> tokens) {
      return to_string(decode_tree(model, tokens, parts[i].second));
    });
    Translation& whole = trees[parts[i].first];
    part.is_too_long = whole.parts > 0;
    if (part.is_too_long) {
      whole.best[0].text.pop_back();
      part.best[0].text.erase(0, part.best[0].text.find(' '));
    }
    append_part("", std::move(part), whole);
  }
  return trees;
}

// How much of a sentence's spans the model sees. It goes on to the next if the output lacks one.
enum class Hiding : uint8_t {
  but_terms,  // as it inflects the rest better round a term that it has chosen itself
  all,
  left_out,  // for a model that has no symbols, and cannot copy a number either
};

struct Attempt {
  const Sentence* sentence = nullptr;
  std::string_view prefix{};
  std::string_view instruction{};
  Hiding hiding = Hiding::all;
  Translation result{};
  bool is_done = false;
};

// A model without symbols gets numbers, which are what it has learned to copy.
StandIns stand_ins_for(const Model& model, const Attempt& attempt) {
  constexpr std::array<std::string_view, 2 * kMostKeptSpans> kNumbers = {
      "47", "83", "29", "61", "53", "97", "38", "74",
      "43", "87", "26", "67", "59", "94", "34", "79"};
  const std::vector<KeptSpan>& spans = attempt.sentence->spans;
  const auto is_taken = [&](std::string_view number) {
    return std::ranges::count(spans, number, &KeptSpan::text);
  };
  const auto* spare = kNumbers.begin();
  StandIns stand_ins;
  for (const KeptSpan& span : spans) {
    const bool is_plain_number =
        span.text.size() <= 4 && span.text.find_first_not_of("0123456789") == std::string::npos;
    if ((span.is_term && attempt.hiding == Hiding::but_terms) ||
        (!span.is_ordered && attempt.prefix.find(span.text) != std::string_view::npos)) {
      stand_ins.emplace_back();
    } else if (attempt.hiding == Hiding::left_out) {
      stand_ins.emplace_back("");
    } else if (has_copy_symbols(model)) {
      stand_ins.emplace_back(mark_of(stand_ins.size()));
    } else if (is_plain_number && is_taken(span.text) == 1) {
      stand_ins.emplace_back(span.text);
    } else {
      spare = std::find_if_not(spare, kNumbers.end(), is_taken);
      stand_ins.emplace_back(*spare++);
    }
  }
  return stand_ins;
}

// The search for one attempt.
struct Trial {
  Attempt* attempt = nullptr;
  StandIns stand_ins{};
  bool in_capitals = false;
  size_t jobs = 0;
};

void conclude(const Model& model, const Trial& trial,
              std::span<const std::vector<Hypothesis>> results) {
  Attempt& attempt = *trial.attempt;
  Translation made{.parts = 0, .is_too_long = results.size() > 1};
  for (const std::vector<Hypothesis>& part : results) {
    append_part(
        made.parts > 0 ? " " : "",
        translation_of(
            part, [&](std::span<const TokenId> tokens) { return spell_sentence(model, tokens); }),
        made);
  }
  if (made.best.empty()) made.best.emplace_back();  // the tokenizer made nothing of it
  std::vector<KeptSpan> spans = attempt.sentence->spans;
  for (KeptSpan& span : spans)
    span.text = span.is_term && trial.in_capitals ? upper_case(span.text) : span.text;
  bool lacks_any = false;
  for (ScoredText& one : made.best) {
    if (trial.in_capitals) one.text = upper_case(one.text);
    Restored restored = restore_spans(one.text, attempt.sentence->text, spans, trial.stand_ins);
    lacks_any = lacks_any || restored.lacked_any;
    one.text = std::move(restored.text);
  }
  const auto has_its_terms = [&](const ScoredText& one) { return has_terms(one.text, spans); };
  if (attempt.hiding == Hiding::but_terms && !std::ranges::all_of(made.best, has_its_terms)) {
    attempt.hiding = Hiding::all;
  } else if (lacks_any && attempt.hiding != Hiding::left_out && !has_copy_symbols(model)) {
    attempt.hiding = Hiding::left_out;
  } else {
    attempt.result = std::move(made);
    attempt.is_done = true;
  }
}

void translate_sentences(const Model& model, const Habits& habits, OutputSearch& search,
                         std::span<Attempt> attempts, const std::function<void()>& between_steps) {
  while (!std::ranges::all_of(attempts, &Attempt::is_done)) {
    std::vector<Trial> trials;
    std::vector<SearchJob> jobs;
    for (Attempt& attempt : attempts) {
      if (attempt.is_done) continue;
      Trial& trial = trials.emplace_back(Trial{&attempt, stand_ins_for(model, attempt)});
      std::string text =
          with_stand_ins(attempt.sentence->text, attempt.sentence->spans, trial.stand_ins);
      if (habits.restores_case) {
        trial.in_capitals = is_in_capitals(text) && attempt.prefix.empty();
        text = in_usual_case(text, habits, model.tokenizer);
      }
      std::vector<SearchJob> own = search.jobs_for(text, attempt.prefix, attempt.instruction);
      trial.jobs = own.size();
      std::ranges::move(own, std::back_inserter(jobs));
    }
    const std::vector<std::vector<Hypothesis>> results = search.run(jobs, between_steps);
    std::span rest(results);
    for (const Trial& trial : trials) {
      conclude(model, trial, rest.first(trial.jobs));
      rest = rest.subspan(trial.jobs);
    }
  }
}

// Such as >>fra<<, by which an imported model is told the language. Each sentence needs it.
std::string_view language_tag(const Model& model, std::string_view line) {
  const std::string_view tag = line.substr(0, line.starts_with(">>") ? line.find("<<") + 2 : 0);
  return tag.ends_with("<<") && model.tokenizer.imported() != nullptr &&
                 encode_sentence(model, tag).size() == 2
             ? tag
             : "";
}

LineParts parts_of(std::string_view line, std::string_view prefix, const Habits& habits,
                   const LineOptions& options) {
  if (trim(line).empty()) return {{}, std::string(line)};
  const auto whole = [&] { return LineParts{{{"", std::string(trim(line))}}}; };
  if (options.raw) return whole();
  LineParts parts = split_line(line, habits, options.glossary);
  if (trim(prefix).empty()) return parts;
  if (parts.sentences.empty()) return whole();
  // Nothing may stand before a prefix, so any bullet or tag is left to the model.
  return trim(std::exchange(parts.sentences[0].before, {})).empty() ? parts : whole();
}

}  // namespace

std::vector<Translation> Translator::translate(std::span<const std::string> lines,
                                               const LineOptions& options,
                                               const std::function<void()>& between_steps) {
  if (task_of(model_).can(Use::parse)) return parse_lines(model_, search_, lines, between_steps);
  const Habits habits = options.raw ? Habits() : habits_of(model_, options.instruction);
  std::vector<LineParts> parts(lines.size());
  std::vector<Attempt> attempts;
  for (size_t i = 0; i < lines.size(); ++i) {
    const std::string_view tag = language_tag(model_, lines[i]);
    const std::string_view line =
        tag.empty() ? lines[i] : trim(std::string_view(lines[i]).substr(tag.size()));
    std::string_view prefix = i < options.prefixes.size() ? trim(options.prefixes[i]) : "";
    parts[i] = parts_of(line, prefix, habits, options);
    for (const Sentence& sentence : parts[i].sentences) {
      const bool has_any_term = std::ranges::any_of(sentence.spans, &KeptSpan::is_term);
      attempts.push_back({&sentence, std::exchange(prefix, {}),
                          tag.empty() ? options.instruction : tag,
                          has_any_term ? Hiding::but_terms : Hiding::all});
    }
  }
  translate_sentences(model_, habits, search_, attempts, between_steps);

  std::vector<Translation> translations;
  auto next = attempts.begin();
  for (const auto& [sentences, after] : parts) {
    Translation& whole = translations.emplace_back(Translation{.parts = 0});
    for (const Sentence& sentence : sentences) {
      // The source's script may need no space after a sentence, where the target's does.
      const bool needs_space =
          sentence.before.empty() && !whole.best.empty() &&
          whole.best[0].text.find_last_of(".!?") + 1 == whole.best[0].text.size();
      append_part(needs_space ? " " : sentence.before, std::move((next++)->result), whole);
    }
    if (whole.best.empty()) whole.best.emplace_back();
    for (ScoredText& one : whole.best) one.text += after;
    whole.parts = std::max(whole.parts, 1);
  }
  return translations;
}

LinesOfTexts split_into_lines(std::span<const std::string> texts) {
  LinesOfTexts all;
  for (const std::string& text : texts) {
    for (size_t start = 0; start <= text.size(); start += all.lines.back().size() + 1) {
      all.lines.push_back(text.substr(start, text.find('\n', start) - start));
      all.owners.push_back(&text - texts.data());
    }
  }
  return all;
}

std::vector<Translation> join_lines(std::span<const Translation> by_line,
                                    std::span<const size_t> owners) {
  std::vector<Translation> by_text;
  for (size_t i = 0; i < by_line.size(); ++i) {
    if (owners[i] == by_text.size()) by_text.push_back({.best = {{}}, .parts = 0});
    append_part(by_text.back().parts > 0 ? "\n" : "", by_line[i], by_text.back());
  }
  return by_text;
}

}  // namespace headway
