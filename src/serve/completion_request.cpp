#include "serve/completion_request.h"

#include <charconv>
#include <random>

#include "base/unicode.h"
#include "decode/grammar/json_schema.h"

namespace headway::serve {
namespace {

constexpr size_t kMostStops = 16;
constexpr size_t kLongestStop = 256;
constexpr int64_t kMostLogProbabilities = 250'000;  // in one reply
constexpr int64_t kMostPromptTokens = 1 << 20;      // of all the choices, as each holds its own
constexpr int64_t kUsualTokens = 16;                // OpenAI's
constexpr int64_t kAnyLength = std::numeric_limits<int64_t>::max();

std::map<TokenId, float> read_biases(const Json* biases, int64_t vocab) {
  std::map<TokenId, float> read;
  if (biases == nullptr) return read;
  for (const auto& [key, bias] : biases->items()) {
    TokenId id = -1;
    const char* const end = std::from_chars(key.data(), key.data() + key.size(), id).ptr;
    if (!biases->is_object() || end != key.data() + key.size() || id < 0 || id >= vocab ||
        !bias.is_number() || bias < -100 || bias > 100) {
      refuse_field("logit_bias",
                   fmt::format("must map token ids below {} to numbers from -100 to 100", vocab));
    }
    read[id] = bias.get<float>();
  }
  return read;
}

std::shared_ptr<const Grammar> read_format(const Json* format) {
  if (format == nullptr) return nullptr;
  if (!format->is_object()) refuse_field("response_format", "must be an object");
  const Fields fields(*format, {"type", "json_schema"});
  const std::string type = fields.text("type").value_or("");
  if (type == "text") return nullptr;
  if (type == "json_object") return grammar_of_schema(R"({"type": "object"})");
  const Json* const named = fields.find("json_schema");
  if (type != "json_schema" || named == nullptr || !named->contains("schema"))
    refuse_field(
        "response_format",
        "must have the type text or json_object, or else json_schema with json_schema.schema");
  try {
    return grammar_of_schema(to_text(named->at("schema")));
  } catch (const InputError& error) {
    refuse_field("response_format", fmt::format("cannot be kept to: {}", error.what()));
  }
}

// All but the prompt, and the number of tokens, which may depend on that.
GenerateOptions read_generate_options(const Fields& fields, const Served& served) {
  GenerateOptions options = read_common_options(fields, served);
  options.alternatives = fields.integer("logprobs", 0, kMostAlternatives);
  options.scores_prompt = fields.flag("echo") && options.alternatives;
  // By default, unless the request speaks of the prompt's own tokens.
  const bool is_by_token = options.alternatives || !options.biases.empty();
  options.opens_prompt =
      fields.find("token_healing") == nullptr ? !is_by_token : fields.flag("token_healing");
  if (options.opens_prompt && is_by_token)
    refuse_field("token_healing", "does not go with 'logprobs' or 'logit_bias'");
  return options;
}

std::vector<const Json*> prompts_in(const Fields& fields) {
  static const Json kEmptyPrompt = "";
  const Json* const prompt = fields.find("prompt");
  if (prompt == nullptr) return {&kEmptyPrompt};
  const bool is_one = prompt->is_array() && (prompt->empty() || prompt->front().is_number());
  return is_one ? std::vector{prompt} : fields.each("prompt", kMostChoices);
}

// Gives its length in tokens.
int64_t read_one_prompt(const Json& prompt, const Served& served, GenerateOptions& options) {
  const Model& model = served.model;
  options.prompt_ids.clear();
  if (prompt.is_string()) {
    options.prompt = prompt.get<std::string>();
    return served.count_tokens("prompt", options.prompt, kAnyLength);
  }
  const auto is_token = [&](const Json& id) {
    return id.is_number_unsigned() && id.get<uint64_t>() < uint64_t(model.tokenizer.size());
  };
  if (!prompt.is_array() || prompt.empty() || !std::ranges::all_of(prompt, is_token)) {
    refuse_field("prompt",
                 fmt::format("must be a string, a list of token ids below {}, or a list of either",
                             model.tokenizer.size()));
  }
  served.check_length("prompt", std::ssize(prompt), kAnyLength);
  options.prompt_ids = prompt.get<std::vector<TokenId>>();
  options.prompt = replace_invalid_utf8(model.tokenizer.decode(options.prompt_ids));
  return std::ssize(prompt);
}

}  // namespace

std::vector<std::string> with_common_fields(std::vector<std::string> own) {
  own.insert(own.end(),
             {"model", "max_tokens", "temperature", "top_p", "top_k", "min_p", "n", "seed", "stop",
              "logprobs", "stream", "stream_options", "presence_penalty", "frequency_penalty",
              "repetition_penalty", "logit_bias", "response_format", "user"});
  return own;
}

CompletionRequest read_streaming(const Fields& fields) {
  CompletionRequest request{.choices = {}, .streams = fields.flag("stream")};
  if (const Json* const streaming = fields.find("stream_options")) {
    if (!streaming->is_object()) refuse_field("stream_options", "must be an object");
    request.streams_usage =
        Fields(*streaming, {"include_usage", "include_obfuscation"}).flag("include_usage");
  }
  return request;
}

GenerateOptions read_common_options(const Fields& fields, const Served& served) {
  using Whole = std::numeric_limits<int64_t>;
  GenerateOptions options = usual_options(served.model, {.temperature = 1});
  Sampling& sampling = options.sampling;
  sampling = {fields.real("temperature", 0, 100).value_or(sampling.temperature),
              fields.integer("top_k", -1, Whole::max()).value_or(sampling.top_k),
              // Clients use 0 for "only the likeliest".
              std::max(fields.real("top_p", 0, 1).value_or(sampling.top_p), 1e-9),
              fields.real("min_p", 0, 1).value_or(sampling.min_p)};
  const std::optional<int64_t> seed = fields.integer("seed", Whole::min(), Whole::max());
  options.seed = seed ? static_cast<uint64_t>(*seed) : std::random_device()();
  options.presence_penalty = fields.real("presence_penalty", -2, 2).value_or(0);
  options.frequency_penalty = fields.real("frequency_penalty", -2, 2).value_or(0);
  options.repetition_penalty =
      fields.real("repetition_penalty", 0.01, 100).value_or(options.repetition_penalty);
  options.biases = read_biases(fields.find("logit_bias"), served.model.tokenizer.size());
  options.grammar = read_format(fields.find("response_format"));
  const std::vector<std::string> stops = fields.texts("stop", kMostStops);
  for (const std::string& stop : stops) {
    if (stop.empty() || stop.size() > kLongestStop)
      refuse_field("stop", fmt::format("must have strings of 1 to {} bytes", kLongestStop));
  }
  if (!stops.empty() || options.grammar) options.stops = stops;
  check_options(options);
  return options;
}

void add_choices(const Fields& fields, const GenerateOptions& options, int64_t prompt_tokens,
                 CompletionRequest& request) {
  const int64_t copies = fields.integer("n", 1, kMostChoices).value_or(1);
  request.prompt_tokens += prompt_tokens;
  if (copies > 1 && copies * request.prompt_tokens > kMostPromptTokens)
    refuse_field("n",
                 fmt::format("times the prompts' tokens may be {} at most", kMostPromptTokens));
  for (int64_t copy = 0; copy < copies; ++copy) {
    request.choices.push_back({options, request.streams});
    request.choices.back().options.seed += copy;
  }
}

void check_log_probabilities(const CompletionRequest& request, int64_t of_prompts) {
  int64_t scored = of_prompts;
  for (const Prompt& choice : request.choices) scored += choice.options.tokens;
  if (const std::optional<int64_t> each = request.choices.at(0).options.alternatives;
      each && scored * (*each + 1) > kMostLogProbabilities) {
    refuse_field("logprobs", fmt::format("would give more than {} log-probabilities; ask for fewer",
                                         kMostLogProbabilities));
  }
}

CompletionRequest read_completion_request(const Json& body, const Served& served) {
  const Fields fields(body,
                      with_common_fields({"prompt", "echo", "best_of", "suffix", "token_healing"}));
  const int64_t copies = fields.integer("n", 1, kMostChoices).value_or(1);
  if (fields.integer("best_of", 1, kMostChoices).value_or(1) > copies)
    refuse_field("best_of", "above 'n' is not supported; ask for 'n' choices with 'logprobs'");
  if (!fields.text("suffix").value_or("").empty())
    refuse_field("suffix", "is not supported, as the model can only continue a text");

  CompletionRequest request = read_streaming(fields);
  request.echoes = fields.flag("echo");
  const std::vector<const Json*> prompts = prompts_in(fields);
  if (std::ssize(prompts) * copies > kMostChoices)
    refuse_field("n", fmt::format("times the number of prompts may be {} at most", kMostChoices));

  GenerateOptions options = read_generate_options(fields, served);
  const int64_t most_tokens = served.options.generated_tokens;
  const std::optional<int64_t> asked = fields.integer("max_tokens", 0, most_tokens);
  for (const Json* const prompt : prompts) {
    if (fields.flag("token_healing") && prompt->is_array())
      refuse_field("token_healing", "is for a prompt that is a string");
    const int64_t length = read_one_prompt(*prompt, served, options);
    options.tokens =
        asked ? *asked
              : std::min(served.model.generation.tokens_after(length).value_or(kUsualTokens),
                         most_tokens);
    add_choices(fields, options, length, request);
  }
  check_log_probabilities(request, options.scores_prompt ? copies * request.prompt_tokens : 0);
  return request;
}

}  // namespace headway::serve
