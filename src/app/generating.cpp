#include "app/generating.h"

#include <random>

#include "app/checks.h"
#include "base/json.h"
#include "decode/generate.h"
#include "decode/grammar/json_schema.h"

namespace headway::app {
namespace {

// All but the prompt and the number of tokens.
GenerateOptions options_from(const Model& model, const GenerateSettings& settings) {
  if (settings.tokens.value_or(0) < 0 || settings.top_k.value_or(0) < 0)
    refuse("--tokens and --top-k cannot be negative");
  GenerateOptions options = usual_options(model);
  Sampling& sampling = options.sampling;
  sampling = {settings.temperature.value_or(sampling.temperature),
              settings.top_k.value_or(sampling.top_k), settings.top_p.value_or(sampling.top_p),
              settings.min_p.value_or(sampling.min_p)};
  options.repetition_penalty = settings.repetition_penalty.value_or(options.repetition_penalty);
  options.seed = settings.seed ? *settings.seed : std::random_device()();
  if (!settings.schema.empty()) options.grammar = grammar_of_schema(settings.schema);
  // The model's own would cut the JSON short.
  if (!settings.stop.empty() || options.grammar) options.stops = settings.stop;
  check_options(options);
  return options;
}

// `json` has what the result begins with.
GeneratedText run_generation(LoadedModel& loaded, const GenerateOptions& options, Json json,
                             const OnText& on_text, Observer& observer) {
  Generator& generator = loaded.generator(observer);
  on_text("");
  const Generation made = headway::generate(generator, options, on_text,
                                            [&] { observer.progressed("generating", {}); });
  if (options.grammar && made.finish_reason == "length")
    observer.note("warning",
                  fmt::format("the JSON was cut off after {}", plural(made.tokens, "token")));
  json.update({{"text", made.text},
               {"tokens", made.tokens},
               {"tokens_per_second", made.tokens_per_second},
               {"prompt_tokens", made.prompt_tokens},
               {"prompt_seconds", made.prompt_seconds},
               {"finish_reason", made.finish_reason},
               {"seed", options.seed}});
  return {made.text, made.tokens, made.finish_reason, options.seed, json_line(json)};
}

const ChatTemplate& template_of(const LoadedModel& loaded) {
  require_use(loaded.stored(), Use::generate);
  if (!loaded.model().chat) {
    refuse(
        "{} has no chat template, so it can only continue a text; use 'headway generate', or "
        "teach it chats with 'headway train'",
        loaded.stored().folder.string());
  }
  return *loaded.model().chat;
}

// As much as fits in `room`, from a turn of the user's on, with what stands before their first.
// If nothing does, it is their last turn.
std::vector<TokenId> encode_latest(const LoadedModel& loaded,
                                   const std::vector<ChatMessage>& messages, int64_t room,
                                   Logger& logger) {
  const ChatTemplate& format = template_of(loaded);
  const Tokenizer& tokenizer = loaded.model().tokenizer;
  std::vector<TokenId> whole = encode_chat(format, tokenizer, messages);
  std::vector<int64_t> turns;
  for (int64_t i = 0; i < std::ssize(messages); ++i) {
    if (messages[i].role == "user") turns.push_back(i);
  }
  if (std::ssize(whole) <= room || turns.size() < 2) return whole;
  const auto encode_from = [&](int64_t turn) {
    std::vector<ChatMessage> kept(messages.begin(), messages.begin() + turns[0]);
    kept.insert(kept.end(), messages.begin() + turn, messages.end());
    return encode_chat(format, tokenizer, kept);
  };
  const int64_t first =
      *std::partition_point(turns.begin() + 1, turns.end() - 1,
                            [&](int64_t turn) { return std::ssize(encode_from(turn)) > room; });
  logger.note("warning",
              fmt::format("the model no longer sees {}; a larger --context would hold more",
                          plural(first - turns[0], "early message")));
  return encode_from(first);
}

}  // namespace

GeneratedText generate(LoadedModel& loaded, std::string_view prompt,
                       const GenerateSettings& settings, const OnText& on_text,
                       Observer& observer) {
  const Model& model = loaded.model();
  GenerateOptions options = options_from(model, settings);
  check_utf8("the prompt", prompt);
  options.prompt = prompt;
  require_use(loaded.stored(), Use::generate);
  const int64_t length = std::ssize(model.tokenizer.encode(prompt));
  options.tokens = settings.tokens ? *settings.tokens
                                   : model.generation.tokens_after(length).value_or(options.tokens);
  if (!has_memory(loaded.generator(observer).first_row().graph()) && length > model.context) {
    observer.note("note", fmt::format("the {} sees only the last {} tokens of this prompt",
                                      counts_wanted(model).cache_tokens > 0 ? "network" : "model",
                                      model.context));
  }
  return run_generation(loaded, options, Json::object({{"prompt", options.prompt}}), on_text,
                        observer);
}

void check_chat(const LoadedModel& loaded, const GenerateSettings& settings) {
  options_from(loaded.model(), settings);
  render_chat(template_of(loaded), std::array{ChatMessage{"user", "Hello"}});
}

GeneratedText chat(LoadedModel& loaded, const std::vector<ChatMessage>& messages,
                   const GenerateSettings& settings, const OnText& on_text, Observer& observer) {
  const Model& model = loaded.model();
  GenerateOptions options = options_from(model, settings);
  const int64_t for_reply = std::clamp<int64_t>(settings.tokens.value_or(model.context), 1,
                                                std::max<int64_t>(model.context / 4, 1));
  ask_for_reply(model, encode_latest(loaded, messages, model.context - for_reply, observer),
                settings.tokens, options);
  return run_generation(loaded, options, Json::object(), on_text, observer);
}

}  // namespace headway::app
