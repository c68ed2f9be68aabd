// T5, T5 1.1 and FLAN-T5.
#include <fmt/format.h>

#include <array>

#include "base/words.h"
#include "model/formats/families/family.h"

namespace headway::formats {
namespace {

constexpr Keys kT5Keys = {
    .honoured =
        "d_model d_kv d_ff num_heads num_layers num_decoder_layers feed_forward_proj "
        "dense_act_fn is_gated_act layer_norm_epsilon dropout_rate tie_word_embeddings "
        "scale_decoder_outputs",
    .inert = "n_positions initializer_factor",
    .fixed = R"({"relative_attention_num_buckets": 32, "relative_attention_max_distance": 128,
        "is_encoder_decoder": true, "decoder_start_token_id": 0})"};

constexpr auto kT5EncoderNames = std::to_array<TensorName>({
    {"embedding", "shared.weight", Held::by_token},
    {"encoder.{s}", "encoder.block.{n}.layer.0.layer_norm", Held::norm},
    {"encoder.{s}.q", "encoder.block.{n}.layer.0.SelfAttention.q", Held::linear},
    {"encoder.{s}.k", "encoder.block.{n}.layer.0.SelfAttention.k", Held::linear},
    {"encoder.{s}.v", "encoder.block.{n}.layer.0.SelfAttention.v", Held::linear},
    {"encoder.{s}.out", "encoder.block.{n}.layer.0.SelfAttention.o", Held::linear},
    {"encoder.{f}", "encoder.block.{n}.layer.1.layer_norm", Held::norm},
    {"encoder.{f}.up", "encoder.block.{n}.layer.1.DenseReluDense.wi", Held::linear},
    {"encoder.{f}.scale", "encoder.block.{n}.layer.1.DenseReluDense.wi_1", Held::linear},
    {"encoder.{f}.down", "encoder.block.{n}.layer.1.DenseReluDense.wo", Held::linear},
    {"encoded", "encoder.final_layer_norm", Held::norm},
    {"source_bias", "encoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight",
     Held::transposed},
});

constexpr auto kT5DecoderNames = std::to_array<TensorName>({
    {"decoder.{s}", "decoder.block.{n}.layer.0.layer_norm", Held::norm},
    {"decoder.{s}.q", "decoder.block.{n}.layer.0.SelfAttention.q", Held::linear},
    {"decoder.{s}.k", "decoder.block.{n}.layer.0.SelfAttention.k", Held::linear},
    {"decoder.{s}.v", "decoder.block.{n}.layer.0.SelfAttention.v", Held::linear},
    {"decoder.{s}.out", "decoder.block.{n}.layer.0.SelfAttention.o", Held::linear},
    {"decoder.{c}", "decoder.block.{n}.layer.1.layer_norm", Held::norm},
    {"decoder.{c}.q", "decoder.block.{n}.layer.1.EncDecAttention.q", Held::linear},
    {"decoder.{c}.k", "decoder.block.{n}.layer.1.EncDecAttention.k", Held::linear},
    {"decoder.{c}.v", "decoder.block.{n}.layer.1.EncDecAttention.v", Held::linear},
    {"decoder.{c}.out", "decoder.block.{n}.layer.1.EncDecAttention.o", Held::linear},
    {"decoder.{f}", "decoder.block.{n}.layer.2.layer_norm", Held::norm},
    {"decoder.{f}.up", "decoder.block.{n}.layer.2.DenseReluDense.wi", Held::linear},
    {"decoder.{f}.scale", "decoder.block.{n}.layer.2.DenseReluDense.wi_1", Held::linear},
    {"decoder.{f}.down", "decoder.block.{n}.layer.2.DenseReluDense.wo", Held::linear},
    {"final", "decoder.final_layer_norm", Held::norm},
    {"target_bias", "decoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight",
     Held::transposed},
    {"output_embedding", "lm_head.weight", Held::by_token},
});

Conversion convert_t5(const Config& config) {
  constexpr int64_t kUsualLength = 512;
  if (kind_of(config, kTranslator) != kTranslator) config.refuse_setting("architectures");
  const std::string projection = config.text("feed_forward_proj", "relu");
  const bool gated = projection.starts_with("gated-");
  const std::string function =
      projection == "gated-gelu" ? "gelu_new" : projection.substr(projection.find('-') + 1);
  // transformers writes these out as it derives them, but would obey others.
  config.require("is_gated_act", gated);
  config.require("dense_act_fn", function);
  const bool tied = config.flag("scale_decoder_outputs", config.flag("tie_word_embeddings", true));
  const int64_t depth = layers_of(config, "num_layers", 6);
  const int64_t decoder_depth = layers_of(config, "num_decoder_layers", depth);
  Conversion made{
      "t5",
      fmt::format(
          "width = {}\nheads = {}\ndepth = {}\ndecoder_depth = {}\nhidden = {}\nkey_width = {}\n"
          "dropout = {}\nepsilon = {}\ngated = {}\ntied = {}\n",
          config.count("d_model", 512), config.count("num_heads", 8), depth, decoder_depth,
          config.count("d_ff", 2048), config.count("d_kv", 64), config.share("dropout_rate", 0.1),
          config.share("layer_norm_epsilon", 1e-6), gated, tied) +
          activation(config, "feed_forward_proj", function),
      kTranslator, kUsualLength};
  add_names(kT5EncoderNames, depth, 2, made);
  add_names(kT5DecoderNames, decoder_depth, 3, made);
  for (auto& [name, origin] : made.origins) {
    if (gated) origin.tensor = replace_all(origin.tensor, ".wi.", ".wi_0.");
  }
  return made;
}

nlohmann::json describe_t5(const ModelFacts& facts) {
  const bool gated = facts.flag("gated");
  return {{"architectures", {"T5ForConditionalGeneration"}},
          {"d_model", facts.count("width")},
          {"d_kv", facts.count("key_width")},
          {"d_ff", facts.count("hidden")},
          {"num_heads", facts.count("heads")},
          {"num_layers", facts.count("depth")},
          {"num_decoder_layers", facts.count("decoder_depth")},
          {"feed_forward_proj",
           gated ? "gated-" + replace_all(facts.activation, "_new", "") : facts.activation},
          {"layer_norm_epsilon", facts.epsilon},
          {"dropout_rate", facts.number("dropout")},
          {"tie_word_embeddings", facts.flag("tied")},
          {"is_encoder_decoder", true},
          {"decoder_start_token_id", 0}};
}

}  // namespace

std::vector<Family> t5_families() {
  return {{"t5", "", "unigram", convert_t5, describe_t5, kT5Keys}};
}

}  // namespace headway::formats
