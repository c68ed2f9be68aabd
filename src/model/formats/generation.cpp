#include "model/formats/generation.h"

#include "model/formats/families.h"

namespace headway::formats {
namespace {

using nlohmann::json;

// Of both kinds of model that generate.
constexpr Keys kGeneration = {
    .honoured = "eos_token_id",
    // Records, padding, caches, what else is returned, and guessing ahead, which keeps the output.
    .inert =
        "_from_model_config _commit_hash transformers_version pad_token_id use_cache "
        "cache_implementation cache_config max_cache_len compile_config disable_compile "
        "continuous_batching_config low_memory prefill_chunk_size output_attentions "
        "output_hidden_states output_scores output_logits return_dict_in_generate "
        "remove_invalid_values num_assistant_tokens num_assistant_tokens_schedule "
        "assistant_confidence_threshold assistant_lookbehind target_lookbehind "
        "prompt_lookup_num_tokens max_matching_ngram_size",
    .fixed = R"({"min_length": 0, "min_new_tokens": 0, "typical_p": 1,
        "epsilon_cutoff": 0, "eta_cutoff": 0, "no_repeat_ngram_size": 0,
        "encoder_repetition_penalty": 1, "encoder_no_repeat_ngram_size": 0, "guidance_scale": 1,
        "penalty_alpha": 0, "num_beam_groups": 1, "diversity_penalty": 0,
        "num_return_sequences": 1})"};

constexpr Keys kContinuing = {
    .honoured =
        "bos_token_id do_sample temperature top_k top_p max_new_tokens max_length "
        "stop_strings min_p repetition_penalty",
    // They are for beams and for encoder-decoders.
    .inert = "early_stopping length_penalty renormalize_logits decoder_start_token_id",
    .fixed = R"({"num_beams": 1})"};

constexpr Keys kTranslating = {
    .honoured = "num_beams",
    // They are for sampling, or give way to decoder_start_token_id.
    .inert = "temperature top_k top_p min_p bos_token_id renormalize_logits",
    .fixed = R"({"do_sample": false, "decoder_start_token_id": 0, "length_penalty": 1,
        "repetition_penalty": 1})"};

// All that config.json had before there was a generation_config.json.
constexpr std::string_view kOlderKeys =
    "bos_token_id eos_token_id decoder_start_token_id max_length max_new_tokens min_length "
    "do_sample early_stopping num_beams num_beam_groups diversity_penalty temperature top_k top_p "
    "typical_p repetition_penalty length_penalty no_repeat_ngram_size "
    "encoder_no_repeat_ngram_size bad_words_ids num_return_sequences output_scores "
    "return_dict_in_generate forced_bos_token_id forced_eos_token_id remove_invalid_values "
    "exponential_decay_length_penalty suppress_tokens begin_suppress_tokens";

// Those versions wrote these into config.json although nobody had chosen them.
constexpr std::string_view kUnchosen = R"({"max_length": 20, "do_sample": false, "num_beams": 1,
    "temperature": 1, "top_k": 50, "top_p": 1, "repetition_penalty": 1})";

class GenerationFiles {
 public:
  GenerationFiles(const fs::path& folder, Config config)
      : own_(folder / "generation_config.json"), older_(std::move(config)) {
    const json unchosen = json::parse(kUnchosen);
    older_.keep([&](const std::string& key, const json& value) {
      return is_listed(kOlderKeys, key) && !own_.has(key) && unchosen.value(key, json()) != value;
    });
  }

  void check(const Keys& of_kind, const Keys& of_family = {}) const {
    own_.check({of_family, of_kind, kGeneration});
    older_.check({of_family, of_kind, kGeneration});
  }

  // The file that decides a key.
  [[nodiscard]] const Config& of(const std::string& key) const {
    return own_.has(key) ? own_ : older_;
  }
  [[nodiscard]] bool has(const std::string& key) const { return of(key).has(key); }
  [[nodiscard]] std::optional<int64_t> count(const std::string& key) const {
    return has(key) ? std::optional(of(key).count(key, 1)) : std::nullopt;
  }

  // For a key that holds one value or a list of them.
  [[nodiscard]] json each(const std::string& key) const {
    const json& found = of(key).at(key);
    return found.is_array() || found.is_null() ? found : json::array({found});
  }

  // A model with a small vocabulary often keeps GPT-2's id, which it can neither read nor give.
  [[nodiscard]] std::vector<TokenId> tokens(const std::string& key, int64_t vocab) const {
    std::vector<TokenId> ids;
    for (const json& id : each(key)) {
      if (!id.is_number_integer()) of(key).refuse_setting(key);
      if (id >= 0 && id < vocab) ids.push_back(id.get<TokenId>());
    }
    return ids;
  }

  [[nodiscard]] std::optional<double> real(const std::string& key, double most) const {
    const json& found = of(key).at(key);
    if (found.is_null()) return std::nullopt;
    if (!found.is_number() || found < 0 || found > most) of(key).refuse_setting(key);
    return found.get<double>();
  }

 private:
  Config own_;
  Config older_;
};

// A folder that says nothing of sampling leaves it to Headway. Any other gets what transformers
// does: it samples only if do_sample says so, and then by default from the likeliest 50.
void read_sampling(const GenerationFiles& files, GenerationDefaults& made) {
  constexpr int64_t kUsualTopK = 50;
  constexpr double kHottest = 100;
  constexpr double kNarrowest = 1e-9;  // a top_p of 0 keeps the likeliest token
  if (std::ranges::none_of(std::array{"do_sample", "temperature", "top_k", "top_p"},
                           [&](const char* key) { return files.has(key); }))
    return;
  const bool samples = files.of("do_sample").flag("do_sample", false);
  const double temperature = files.real("temperature", kHottest).value_or(1);
  made.temperature = samples ? temperature : 0;
  made.top_k = files.of("top_k").at("top_k") == 0 ? 0 : files.count("top_k");
  if (samples && !made.top_k) made.top_k = kUsualTopK;
  if (const auto share = files.real("top_p", 1)) made.top_p = std::max(*share, kNarrowest);
}

}  // namespace

Keys generation_keys() { return {.honoured = kOlderKeys}; }

GenerationDefaults read_generation(const fs::path& folder, const Config& config,
                                   std::string_view kind, const Tokenizer& tokenizer,
                                   std::optional<int64_t> start_token) {
  GenerationDefaults made;
  const GenerationFiles files(folder, config);
  if (start_token) {
    // Marian's. No output has the padding, and Headway has a limit on length of its own.
    const json padding = json::array({json::array({*start_token})});
    const std::string fixed =
        json{{"decoder_start_token_id", *start_token}, {"bad_words_ids", padding}}.dump();
    files.check(kTranslating, {.inert = "max_length forced_eos_token_id", .fixed = fixed});
  } else {
    files.check(kind == kTranslator ? kTranslating : kContinuing);
  }
  const TokenId end = tokenizer.end_of_document();
  made.ends = files.tokens("eos_token_id", tokenizer.size());
  std::erase(made.ends, end);

  if (kind == kTranslator) {
    constexpr int64_t kWidestBeam = 16;  // that the server searches
    if (!made.ends.empty()) {
      files.of("eos_token_id")
          .refuse_setting("eos_token_id", "a translation ends only at the tokenizer's eos_token");
    }
    if (const auto width = files.count("num_beams")) {
      if (*width > kWidestBeam) files.of("num_beams").refuse_setting("num_beams", "the most is 16");
      made.beam = static_cast<int>(*width);
    }
    return made;
  }

  const std::vector<TokenId> starts = files.tokens("bos_token_id", tokenizer.size());
  if (starts.size() > 1) files.of("bos_token_id").refuse_setting("bos_token_id");
  if (!starts.empty() && starts[0] != end) made.start = starts[0];
  made.tokens = files.count("max_new_tokens");
  made.total_tokens = files.count("max_length");
  read_sampling(files, made);
  made.min_p = files.real("min_p", 1);
  made.repetition_penalty = files.real("repetition_penalty", 100);
  if (made.repetition_penalty == 0)
    files.of("repetition_penalty").refuse_setting("repetition_penalty");
  for (const json& stop : files.each("stop_strings")) {
    if (!stop.is_string() || stop.get<std::string>().empty())
      files.of("stop_strings").refuse_setting("stop_strings");
    made.stops.push_back(stop.get<std::string>());
  }
  return made;
}

}  // namespace headway::formats
