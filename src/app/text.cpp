#include "app/text.h"

#include <array>

#include "app/checks.h"
#include "app/pair_scores.h"
#include "base/json.h"
#include "data/reader.h"
#include "tasks/chats/chat_task.h"
#include "tasks/text/text_task.h"

namespace headway::app {
namespace {

// The scorer fills a whole batch of windows, which is slower than decoding up to so many tokens.
constexpr int64_t kLongestDecodedText = 256;

TextScore summary_of(const Score& score) {
  if (!std::isfinite(score.nats)) fail("the model's loss on this text is not finite");
  const Json json = {{"tokens", score.tokens},
                     {"bytes", score.bytes},
                     {"loss", score.loss()},
                     {"perplexity", score.perplexity()},
                     {"bits_per_byte", score.bits_per_byte()}};
  return {score.tokens,       score.bytes,           score.loss(),
          score.perplexity(), score.bits_per_byte(), json_line(json)};
}

}  // namespace

std::vector<TokenId> encode_as_file(const Tokenizer& tokenizer, std::string_view text,
                                    Observer& observer) {
  if (tokenizer.imported() != nullptr) return tokenizer.encode(text);
  std::vector<TokenId> tokens;
  for (size_t length = 0; !text.empty(); text.remove_prefix(length)) {
    length = first_piece_length(text, kLongestPiece);
    tokenizer.encode(text.substr(0, length), tokens);
    observer.progressed("tokenising", {});
  }
  return tokens;
}

TextScore evaluate_files(LoadedModel& loaded, const std::vector<std::string>& files,
                         const EvalSettings& settings, Observer& observer) {
  check_range("--stride", settings.stride, 1, kLargestSize);
  check_range("--batch", settings.batch, 1, kLargestSize);
  if (loaded.task().can(Use::translate)) return evaluate_pairs(loaded, files, settings, observer);
  require_use(loaded.stored(), Use::score_text);
  if (files.empty()) refuse("there is no text to score; name a file or a folder");
  const Model& model = loaded.model();
  const DataRequest request{.files = files,
                            .text_fields = settings.text_fields,
                            .include = settings.include,
                            .exclude = settings.exclude,
                            .encoding = settings.encoding,
                            .cache_folder = loaded.device().cache_folder,
                            .while_reading = [&] { observer.progressed("reading the text", {}); }};
  std::shared_ptr<const Dataset> text = read_chats_to_score(model, request, observer);
  if (!text)
    text = read_text_to_score(model, request, loaded.backend(observer)->host_threads(), observer);
  Workspace workspace = loaded.weights(observer);
  const std::unique_ptr<Scorer> scorer =
      text->scorer(model, workspace, settings.batch.value_or(default_batch(model.context, 1)));
  workspace.check_memory(scorer->plans());
  const ScoreOptions options{.stride = settings.stride.value_or(0),
                             .keep_going = observer.progress_of("scoring")};
  return summary_of(scorer->score(options).value());
}

TextScore evaluate_text(LoadedModel& loaded, std::string_view text, Observer& observer) {
  require_use(loaded.stored(), Use::generate);
  check_utf8("the text to score", text);
  const Model& model = loaded.model();
  const std::vector<TokenId> tokens = encode_as_file(model.tokenizer, text, observer);
  if (tokens.empty()) refuse("the text to score is empty");
  if (std::ssize(tokens) > std::min(model.context, kLongestDecodedText)) {
    const ScoreOptions options{.keep_going = observer.progress_of("scoring")};
    return summary_of(loaded.scorer(observer).score(tokens, options).value());
  }
  return summary_of({std::ssize(tokens), bytes_of(model.tokenizer, tokens),
                     -loaded.generator(observer).first_row().likelihoods(
                         std::array{model.start_token()}, {tokens})[0]});
}

}  // namespace headway::app
