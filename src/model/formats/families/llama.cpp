// Llama and its relatives: Mistral, Qwen2 and Qwen3.
#include <fmt/format.h>

#include <array>

#include "model/formats/families/family.h"

namespace headway::formats {
namespace {

// Caches and training grow with the context, so a longer one has to be asked for.
constexpr int64_t kUsualContext = 2048;

constexpr Keys kLlamaKeys = {
    .honoured =
        "hidden_size intermediate_size num_hidden_layers num_attention_heads num_key_value_heads "
        "head_dim hidden_act rms_norm_eps max_position_embeddings tie_word_embeddings "
        "attention_dropout "
        "rope_theta rope_scaling rope_parameters attention_bias mlp_bias sliding_window "
        "use_sliding_window "
        "max_window_layers layer_types",
    // How it was trained, and by what.
    .inert = "pretraining_tp is_llama_config",
    .fixed = R"({"partial_rotary_factor": 1})"};

constexpr auto kLlamaNames = std::to_array<TensorName>({
    {"embedding", "embed_tokens.weight", Held::by_token},
    {"blocks.{s}", "layers.{n}.input_layernorm", Held::norm},
    {"blocks.{s}.q", "layers.{n}.self_attn.q_proj", Held::linear},
    {"blocks.{s}.k", "layers.{n}.self_attn.k_proj", Held::linear},
    {"blocks.{s}.v", "layers.{n}.self_attn.v_proj", Held::linear},
    {"blocks.{s}.q.gain", "layers.{n}.self_attn.q_norm.weight"},
    {"blocks.{s}.k.gain", "layers.{n}.self_attn.k_norm.weight"},
    {"blocks.{s}.out", "layers.{n}.self_attn.o_proj", Held::linear},
    {"blocks.{f}", "layers.{n}.post_attention_layernorm", Held::norm},
    {"blocks.{f}.gate", "layers.{n}.mlp.gate_proj", Held::linear},
    {"blocks.{f}.up", "layers.{n}.mlp.up_proj", Held::linear},
    {"blocks.{f}.down", "layers.{n}.mlp.down_proj", Held::linear},
    {"final", "norm", Held::norm},
    {"output_embedding", "lm_head.weight", Held::by_token},
});

// What transformers takes for a key that is absent. 0 means that it follows from the others.
struct UsualSizes {
  int64_t hidden, key_heads, head_width, positions;
};

// Some keys mean one thing if they are absent, and another if they are null.
int64_t count_or(const Config& config, const std::string& key, int64_t if_absent, int64_t if_null) {
  if (config.has(key)) return config.count(key, 1);
  return config.all().contains(key) || if_absent == 0 ? if_null : if_absent;
}

// transformers 5 keeps all this in rope_parameters.
std::string rotary_definitions(const Config& config) {
  const bool is_older = config.has("rope_scaling");
  if (is_older) config.require("rope_parameters", config.at("rope_scaling"));
  const Config rope = config.part(is_older ? "rope_scaling" : "rope_parameters");
  const std::string key = rope.has("rope_type") ? "rope_type" : "type";
  const std::string type = rope.text(key, "default");
  if (!is_listed("default linear llama3", type)) rope.refuse_setting(key);
  rope.check(
      {{"rope_type type rope_theta factor low_freq_factor high_freq_factor "
        "original_max_position_embeddings",
        "", R"({"partial_rotary_factor": 1})"}});
  std::string text = fmt::format("rotary_base = {}\n",
                                 rope.positive("rope_theta", config.positive("rope_theta", 10000)));
  // These have no defaults, so 0 has each refused if it is absent.
  if (type != "default") text += fmt::format("rotary_factor = {}\n", rope.positive("factor", 0));
  if (type != "llama3") return text;
  const double low = rope.positive("low_freq_factor", 0);
  const double high = rope.positive("high_freq_factor", 0);
  if (high <= low) rope.refuse_setting("high_freq_factor");
  return text + fmt::format("rotary_length = {}\nrotary_low = {}\nrotary_high = {}\n",
                            rope.count("original_max_position_embeddings", 0), low, high);
}

// `own` are the family's other definitions.
Conversion convert_relative(const Config& config, const UsualSizes& usual, const std::string& own) {
  if (kind_of(config, kLanguageModel) != kLanguageModel) config.refuse_setting("architectures");
  const int64_t width = config.count("hidden_size", 4096);
  const int64_t heads = config.count("num_attention_heads", 32);
  const int64_t key_heads = count_or(config, "num_key_value_heads", usual.key_heads, heads);
  if (heads % key_heads != 0) config.refuse_setting("num_key_value_heads");
  const int64_t depth = layers_of(config, "num_hidden_layers", 32);
  const int64_t longest = config.count("max_position_embeddings", usual.positions);
  Conversion made{
      config.text("model_type", ""),
      fmt::format(
          "width = {}\nheads = {}\nkey_heads = {}\nhead_width = {}\ndepth = {}\nhidden = {}\n"
          "epsilon = {}\nattention_dropout = {}\ntied = {}\nlongest = {}\n{}{}{}",
          width, heads, key_heads, count_or(config, "head_dim", usual.head_width, width / heads),
          depth, config.count("intermediate_size", usual.hidden),
          config.share("rms_norm_eps", 1e-6), config.share("attention_dropout", 0),
          config.flag("tie_word_embeddings", false), longest, rotary_definitions(config),
          activation(config, "hidden_act", config.text("hidden_act", "silu")), own),
      kLanguageModel, std::min(longest, kUsualContext)};
  made.longest = longest;
  add_names(kLlamaNames, depth, 2, made);
  return made;
}

// A relative's key, which transformers would pass over in this family.
void refuse_if_set(const Config& config, std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    if (config.has(key) && config.at(key) != false)
      config.refuse_setting(key, "this type of model has no such setting");
  }
}

std::string attention_biases(const Config& config) {
  return fmt::format("qkv_bias = {0}\nout_bias = {0}\n", config.flag("attention_bias", false));
}

std::string qwen_window(const Config& config) {
  const int64_t window =
      config.flag("use_sliding_window", false) ? count_or(config, "sliding_window", 4096, 0) : 0;
  const int64_t first =
      config.at("max_window_layers") == 0 ? 0 : config.count("max_window_layers", 28);
  nlohmann::json types = nlohmann::json::array();
  for (int64_t layer = 0; layer < layers_of(config, "num_hidden_layers", 32); ++layer)
    types.push_back(window > 0 && layer >= first ? "sliding_attention" : "full_attention");
  if (config.has("layer_types") && config.at("layer_types") != types)
    config.refuse_setting("layer_types", "it must follow from max_window_layers");
  return window > 0 ? fmt::format("window = {}\nunwindowed = {}\n", window, first) : "";
}

Conversion convert_llama(const Config& config) {
  refuse_if_set(config, {"sliding_window", "use_sliding_window", "layer_types"});
  return convert_relative(config, {11008, 0, 0, 2048},
                          fmt::format("{}hidden_bias = {}\n", attention_biases(config),
                                      config.flag("mlp_bias", false)));
}

Conversion convert_mistral(const Config& config) {
  refuse_if_set(config, {"attention_bias", "mlp_bias", "use_sliding_window", "layer_types"});
  return convert_relative(
      config, {14336, 8, 0, 131072},
      fmt::format("window = {}\n", count_or(config, "sliding_window", 4096, 0)));
}

Conversion convert_qwen2(const Config& config) {
  refuse_if_set(config, {"mlp_bias"});
  return convert_relative(config, {22016, 32, 0, 32768}, qwen_window(config));
}

Conversion convert_qwen3(const Config& config) {
  refuse_if_set(config, {"mlp_bias"});
  return convert_relative(config, {22016, 32, 128, 32768},
                          attention_biases(config) + qwen_window(config));
}

nlohmann::json describe_rotary_scaling(const ModelFacts& facts) {
  const double factor = facts.number("rotary_factor", 1);
  if (!facts.flag("rotary_length"))
    return factor == 1 ? nlohmann::json()
                       : nlohmann::json{{"rope_type", "linear"}, {"factor", factor}};
  return {{"rope_type", "llama3"},
          {"factor", factor},
          {"low_freq_factor", facts.number("rotary_low")},
          {"high_freq_factor", facts.number("rotary_high")},
          {"original_max_position_embeddings", facts.count("rotary_length")}};
}

nlohmann::json describe_relative(const ModelFacts& facts) {
  std::string stem(facts.type);
  stem[0] = static_cast<char>(std::toupper(stem[0]));
  nlohmann::json config = {{"architectures", {stem + "ForCausalLM"}},
                           {"hidden_size", facts.count("width")},
                           {"intermediate_size", facts.count("hidden")},
                           {"num_hidden_layers", facts.count("depth")},
                           {"num_attention_heads", facts.count("heads")},
                           {"num_key_value_heads", facts.count("key_heads")},
                           {"head_dim", facts.count("head_width")},
                           {"hidden_act", facts.activation},
                           {"rms_norm_eps", facts.epsilon},
                           {"attention_dropout", facts.number("attention_dropout")},
                           {"max_position_embeddings", facts.count("longest")},
                           {"tie_word_embeddings", facts.flag("tied")},
                           {"rope_theta", facts.number("rotary_base")}};
  if (const nlohmann::json scaling = describe_rotary_scaling(facts); !scaling.is_null())
    config["rope_scaling"] = scaling;
  if (facts.type == "llama" || facts.type == "qwen3")
    config["attention_bias"] = facts.flag("qkv_bias");
  if (facts.type == "llama") {
    config["mlp_bias"] = facts.flag("hidden_bias");
    return config;
  }
  config["sliding_window"] =
      facts.flag("window") ? nlohmann::json(facts.count("window")) : nlohmann::json();
  if (facts.type != "mistral")
    config.update({{"use_sliding_window", facts.flag("window")},
                   {"max_window_layers", facts.count("unwindowed")}});
  return config;
}

}  // namespace

std::vector<Family> llama_families() {
  return {{"llama", "model.", "byte-pairs", convert_llama, describe_relative, kLlamaKeys},
          {"mistral", "model.", "byte-pairs", convert_mistral, describe_relative, kLlamaKeys},
          {"qwen2", "model.", "byte-pairs", convert_qwen2, describe_relative, kLlamaKeys},
          {"qwen3", "model.", "byte-pairs", convert_qwen3, describe_relative, kLlamaKeys}};
}

}  // namespace headway::formats
