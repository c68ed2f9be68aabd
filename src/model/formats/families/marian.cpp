// Marian's translators, as OPUS-MT publishes them.
#include <fmt/format.h>

#include <array>

#include "model/formats/families/family.h"

namespace headway::formats {
namespace {

constexpr Keys kMarianKeys = {
    .honoured =
        "d_model encoder_layers decoder_layers encoder_attention_heads decoder_attention_heads "
        "encoder_ffn_dim decoder_ffn_dim activation_function dropout attention_dropout "
        "activation_dropout scale_embedding max_position_embeddings decoder_vocab_size",
    // Left from BART's configuration, or used only in training there.
    .inert =
        "init_std num_hidden_layers classif_dropout encoder_layerdrop decoder_layerdrop "
        "extra_pos_embeddings static_position_embeddings",
    .fixed = R"({"is_encoder_decoder": true, "share_encoder_decoder_embeddings": true,
        "tie_word_embeddings": true})"};

constexpr auto kMarianEncoderNames = std::to_array<TensorName>({
    {"embedding", "shared.weight", Held::by_token},
    {"token_bias", "final_logits_bias", Held::as_is, true},
    {"encoder.{s}.q", "encoder.layers.{n}.self_attn.q_proj", Held::linear},
    {"encoder.{s}.k", "encoder.layers.{n}.self_attn.k_proj", Held::linear},
    {"encoder.{s}.v", "encoder.layers.{n}.self_attn.v_proj", Held::linear},
    {"encoder.{s}.out", "encoder.layers.{n}.self_attn.out_proj", Held::linear},
    {"encoder.{s}", "encoder.layers.{n}.self_attn_layer_norm", Held::norm},
    {"encoder.{f}.up", "encoder.layers.{n}.fc1", Held::linear},
    {"encoder.{f}.down", "encoder.layers.{n}.fc2", Held::linear},
    {"encoder.{f}", "encoder.layers.{n}.final_layer_norm", Held::norm},
});

constexpr auto kMarianDecoderNames = std::to_array<TensorName>({
    {"decoder.{s}.q", "decoder.layers.{n}.self_attn.q_proj", Held::linear},
    {"decoder.{s}.k", "decoder.layers.{n}.self_attn.k_proj", Held::linear},
    {"decoder.{s}.v", "decoder.layers.{n}.self_attn.v_proj", Held::linear},
    {"decoder.{s}.out", "decoder.layers.{n}.self_attn.out_proj", Held::linear},
    {"decoder.{s}", "decoder.layers.{n}.self_attn_layer_norm", Held::norm},
    {"decoder.{c}.q", "decoder.layers.{n}.encoder_attn.q_proj", Held::linear},
    {"decoder.{c}.k", "decoder.layers.{n}.encoder_attn.k_proj", Held::linear},
    {"decoder.{c}.v", "decoder.layers.{n}.encoder_attn.v_proj", Held::linear},
    {"decoder.{c}.out", "decoder.layers.{n}.encoder_attn.out_proj", Held::linear},
    {"decoder.{c}", "decoder.layers.{n}.encoder_attn_layer_norm", Held::norm},
    {"decoder.{f}.up", "decoder.layers.{n}.fc1", Held::linear},
    {"decoder.{f}.down", "decoder.layers.{n}.fc2", Held::linear},
    {"decoder.{f}", "decoder.layers.{n}.final_layer_norm", Held::norm},
});

// Each of our definitions that is a count, its key, and transformers' default.
constexpr auto kMarianSizes = std::to_array<std::tuple<const char*, const char*, int64_t>>({
    {"width", "d_model", 1024},
    {"depth", "encoder_layers", 12},
    {"decoder_depth", "decoder_layers", 12},
    {"heads", "encoder_attention_heads", 16},
    {"decoder_heads", "decoder_attention_heads", 16},
    {"hidden", "encoder_ffn_dim", 4096},
    {"decoder_hidden", "decoder_ffn_dim", 4096},
});
constexpr auto kMarianDropouts = std::to_array<std::pair<const char*, double>>(
    {{"dropout", 0.1}, {"attention_dropout", 0}, {"activation_dropout", 0}});

Conversion convert_marian(const Config& config) {
  if (kind_of(config, kTranslator) != kTranslator) config.refuse_setting("architectures");
  if (config.count("d_model", 2) % 2 != 0) config.refuse_setting("d_model", "it must be even");
  config.require("decoder_vocab_size", config.count("vocab_size", 58101));
  const int64_t start =
      config.at("decoder_start_token_id") == 0 ? 0 : config.count("decoder_start_token_id", 58100);
  Conversion made{
      .preset = "marian",
      .definitions =
          fmt::format("start_token = {}\nembedding_scale = {}\n", start,
                      config.flag("scale_embedding", false) ? "sqrt(width)" : "1") +
          activation(config, "activation_function", config.text("activation_function", "gelu")),
      .kind = kTranslator,
      .context = config.count("max_position_embeddings", 1024),
      .start_token = start,
      .habits = {"sentences", "spans", "case"}};
  for (const auto& [name, key, usual] : kMarianSizes)
    made.definitions += fmt::format("{} = {}\n", name, config.count(key, usual));
  for (const auto& [key, usual] : kMarianDropouts)
    made.definitions += fmt::format("{} = {}\n", key, config.share(key, usual));
  add_names(kMarianEncoderNames, layers_of(config, "encoder_layers", 12), 2, made);
  add_names(kMarianDecoderNames, layers_of(config, "decoder_layers", 12), 3, made);
  made.origins["embedding"].aliases = {"encoder.embed_tokens.weight", "decoder.embed_tokens.weight",
                                       "lm_head.weight"};
  return made;
}

nlohmann::json describe_marian(const ModelFacts& facts) {
  nlohmann::json config = {{"architectures", {"MarianMTModel"}},
                           {"activation_function", facts.activation},
                           {"scale_embedding", facts.number("embedding_scale") != 1},
                           {"max_position_embeddings", facts.context},
                           {"decoder_start_token_id", facts.count("start_token")},
                           {"is_encoder_decoder", true}};
  for (const auto& [name, key, usual] : kMarianSizes) config[key] = facts.count(name);
  for (const auto& [key, usual] : kMarianDropouts) config[key] = facts.number(key);
  return config;
}

}  // namespace

std::vector<Family> marian_families() {
  return {{"marian", "model.", "two-sided", convert_marian, describe_marian, kMarianKeys}};
}

}  // namespace headway::formats
