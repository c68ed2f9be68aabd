#include "tasks/labelled/prompting.h"

#include <numeric>

#include "base/fail.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "base/unicode.h"
#include "base/words.h"
#include "decode/sampling.h"

namespace headway::labelled {
namespace {

constexpr int64_t kLongestOpenAnswer = 24;  // in tokens
constexpr int64_t kSpareTokens = 4;  // that a generated answer may have beyond those on offer

// Greedily, up to the end of a line.
std::string generate_answer(const Model& model, TextRow& text_row, std::vector<TokenId> next,
                            int64_t most) {
  std::string text;
  text_row.reset();
  for (int64_t count = 0; count < most; ++count) {
    const std::span<const float> logits = text_row.feed(next);
    next = {static_cast<TokenId>(std::ranges::max_element(logits) - logits.begin())};
    if (model.ends_text(next[0])) break;
    text += model.tokenizer.piece(next[0]);
    if (text.find('\n', text.find_first_not_of(" \n")) != std::string::npos) break;
  }
  text = trim(replace_invalid_utf8(text));
  return std::string(trim(std::string_view(text).substr(0, text.find('\n'))));
}

// The longest answer on offer that the text starts with. A choice need only be the most alike.
std::string meaning_of(const std::string& text, const Question& question, bool is_choice) {
  double best = 0;
  std::string meaning;
  for (size_t i = 0; i < question.continuations.size(); ++i) {
    const std::string offered = normalise_answer(question.continuations[i]) + " ";
    const double merit = (normalise_answer(text) + " ").starts_with(offered)
                             ? 1 + static_cast<double>(offered.size())
                         : is_choice ? token_f1(text, question.continuations[i])
                                     : 0;
    if (merit <= best) continue;
    best = merit;
    meaning = question.meanings[i];
  }
  return meaning;
}

}  // namespace

std::string prompt_for(const Prompting& prompting, const LabelledData& data, size_t item) {
  const Template& form = prompting.form;
  const std::string own = pose(form, data, item).prompt;
  std::string text = form.instruction;
  if (prompting.shots == 0 || !prompting.examples) return text + own;
  const LabelledData& examples = *prompting.examples;
  std::vector<size_t> pool(examples.items.size());
  std::iota(pool.begin(), pool.end(), 0);
  std::erase_if(pool, [&](size_t i) { return examples.items[i].texts == data.items[item].texts; });
  if (std::ssize(pool) < prompting.shots)
    refuse("{} has only {} examples to draw {} shots from", examples.sheet.file, pool.size(),
           prompting.shots);
  // By the item's text, so that its shots do not depend on its place in the file.
  const uint64_t key = fold_in(prompting.seed, hash64(own));
  for (int64_t shot = 0; shot < prompting.shots; ++shot) {
    std::swap(pool[shot], pool[shot + fold_in(key, shot) % (pool.size() - shot)]);
    const Question solved = pose(form, examples, pool[shot]);
    text += solved.prompt + solved.solution + form.separator;
  }
  return text + own;
}

Prompted answer_prompts(const Model& model, TextRow& text_row, const Prompting& prompting,
                        const LabelledData& data, const std::function<void(double)>& progress) {
  Prompted result;
  for (size_t item = 0; item < data.items.size(); ++item) {
    progress(static_cast<double>(item) / static_cast<double>(data.items.size()));
    const Question question = pose(prompting.form, data, item);
    const bool open = question.continuations.empty();
    // Spaces at the end of a prompt belong to the token that follows.
    std::string text = prompt_for(prompting, data, item);
    const std::string spaces = text.substr(text.find_last_not_of(' ') + 1);
    text.resize(text.size() - spaces.size());
    std::vector<std::vector<TokenId>> continuations;
    int64_t room = open ? std::min(kLongestOpenAnswer, model.context / 2) : 0;
    for (const std::string& continuation : question.continuations)
      room = std::max(room, std::ssize(continuations.emplace_back(model.tokenizer.encode_with(
                                spaces + continuation, {.continues = true}))));
    if (prompting.generates && !open) room += kSpareTokens;
    if (room >= model.context)
      data.sheet.refuse_row(
          data.sheet.rows[item],
          fmt::format("an answer does not fit the model's context of {} tokens", model.context));

    std::vector<TokenId> prompt = model.with_start(model.tokenizer.encode(text));
    // An answer's last token is never read.
    if (const int64_t excess = std::ssize(prompt) + room - 1 - model.context; excess > 0) {
      const auto first = prompt.begin() + (model.tokenizer.start_of_text() >= 0 ? 1 : 0);
      prompt.erase(first, first + excess);
      result.cut.add(data.sheet.rows[item]);
    }
    if (open || prompting.generates) {
      const std::string answer = generate_answer(model, text_row, prompt, room);
      result.predictions.push_back(
          {open ? answer : meaning_of(answer, question, data.columns.output == Output::choice),
           NAN});
      result.unmatched += !open && result.predictions.back().text.empty() ? 1 : 0;
      continue;
    }
    const std::vector<float> likelihoods = text_row.likelihoods(prompt, continuations);
    const double total = log_sum_exp(likelihoods);
    if (!std::isfinite(total)) fail("the model's output is not finite");
    const size_t best = std::ranges::max_element(likelihoods) - likelihoods.begin();
    result.predictions.push_back({question.meanings[best], std::exp(likelihoods[best] - total)});
  }
  return result;
}

}  // namespace headway::labelled
