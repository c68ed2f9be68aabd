// BERT, DistilBERT, RoBERTa and XLM-R, which differ in little but their names for things.
#include <fmt/format.h>

#include <array>

#include "model/formats/families/family.h"

namespace headway::formats {
namespace {

constexpr Keys kBertKeys = {
    .honoured =
        "hidden_size num_attention_heads num_hidden_layers intermediate_size hidden_act "
        "max_position_embeddings type_vocab_size layer_norm_eps hidden_dropout_prob "
        "attention_probs_dropout_prob",
    // Left from Google's own files, and never read.
    .inert =
        "directionality pooler_fc_size pooler_num_attention_heads pooler_num_fc_layers "
        "pooler_size_per_head pooler_type",
    .fixed = R"({"position_embedding_type": "absolute", "tie_word_embeddings": true})"};

constexpr Keys kDistilBertKeys = {
    .honoured =
        "dim n_heads n_layers hidden_dim activation max_position_embeddings dropout "
        "attention_dropout",
    // Sinusoids are among the weights, as learned positions would be.
    .inert = "sinusoidal_pos_embds tie_weights_ qa_dropout seq_classif_dropout",
    .fixed = R"({"tie_word_embeddings": true})"};

constexpr auto kEncoderNames = std::to_array<TensorName>({
    {"embedding", "embeddings.word_embeddings.weight", Held::by_token},
    {"positions", "embeddings.position_embeddings.weight"},
    {"segment_embedding", "embeddings.token_type_embeddings.weight"},
    {"embedded", "embeddings.LayerNorm", Held::norm},
    {"task_logits", "classifier", Held::linear},
    // Its bias is the same for every token, so it changes no answer.
    {"task_logits.ends", "qa_outputs.weight"},
});

constexpr auto kBertNames = std::to_array<TensorName>({
    {"encoder.{s}.q", "encoder.layer.{n}.attention.self.query", Held::linear},
    {"encoder.{s}.k", "encoder.layer.{n}.attention.self.key", Held::linear},
    {"encoder.{s}.v", "encoder.layer.{n}.attention.self.value", Held::linear},
    {"encoder.{s}.out", "encoder.layer.{n}.attention.output.dense", Held::linear},
    {"encoder.{s}", "encoder.layer.{n}.attention.output.LayerNorm", Held::norm},
    {"encoder.{f}.up", "encoder.layer.{n}.intermediate.dense", Held::linear},
    {"encoder.{f}.down", "encoder.layer.{n}.output.dense", Held::linear},
    {"encoder.{f}", "encoder.layer.{n}.output.LayerNorm", Held::norm},
    {"pooled", "pooler.dense", Held::linear},
    {"transformed", "cls.predictions.transform.dense", Held::linear, true},
    {"restored", "cls.predictions.transform.LayerNorm", Held::norm, true},
    {"token_bias", "cls.predictions.bias", Held::by_token, true},
});

constexpr auto kDistilBertNames = std::to_array<TensorName>({
    {"encoder.{s}.q", "transformer.layer.{n}.attention.q_lin", Held::linear},
    {"encoder.{s}.k", "transformer.layer.{n}.attention.k_lin", Held::linear},
    {"encoder.{s}.v", "transformer.layer.{n}.attention.v_lin", Held::linear},
    {"encoder.{s}.out", "transformer.layer.{n}.attention.out_lin", Held::linear},
    {"encoder.{s}", "transformer.layer.{n}.sa_layer_norm", Held::norm},
    {"encoder.{f}.up", "transformer.layer.{n}.ffn.lin1", Held::linear},
    {"encoder.{f}.down", "transformer.layer.{n}.ffn.lin2", Held::linear},
    {"encoder.{f}", "transformer.layer.{n}.output_layer_norm", Held::norm},
    {"pooled", "pre_classifier", Held::linear},
    {"transformed", "vocab_transform", Held::linear, true},
    {"restored", "vocab_layer_norm", Held::norm, true},
    {"token_bias", "vocab_projector.bias", Held::by_token, true},
});

// In place of BERT's.
constexpr auto kRobertaNames = std::to_array<TensorName>({
    {"transformed", "lm_head.dense", Held::linear, true},
    {"restored", "lm_head.layer_norm", Held::norm, true},
    {"token_bias", "lm_head.bias", Held::by_token, true},
});
constexpr auto kRobertaClassifierNames = std::to_array<TensorName>({
    {"pooled", "classifier.dense", Held::linear},
    {"task_logits", "classifier.out_proj", Held::linear},
});

struct EncoderKeys {
  const char *width, *heads, *depth, *hidden, *activation, *dropout, *attention_dropout;
};

constexpr EncoderKeys kBertSizes = {
    "hidden_size", "num_attention_heads", "num_hidden_layers",           "intermediate_size",
    "hidden_act",  "hidden_dropout_prob", "attention_probs_dropout_prob"};
constexpr EncoderKeys kDistilBertSizes = {"dim",        "n_heads", "n_layers",         "hidden_dim",
                                          "activation", "dropout", "attention_dropout"};

Conversion convert_encoder(const Config& config, const EncoderKeys& keys,
                           std::span<const TensorName> names, int64_t usual_depth,
                           const std::string& own) {
  const int64_t depth = layers_of(config, keys.depth, usual_depth);
  const int64_t context = config.count("max_position_embeddings", 512);
  Conversion made{"bert",
                  fmt::format("width = {}\nheads = {}\ndepth = {}\nhidden = {}\ndropout = "
                              "{}\nattention_dropout = {}\nrotary = false\nlongest = {}\n{}",
                              config.count(keys.width, 768), config.count(keys.heads, 12), depth,
                              config.count(keys.hidden, 3072), config.share(keys.dropout, 0.1),
                              config.share(keys.attention_dropout, 0.1), context, own) +
                      activation(config, keys.activation, config.text(keys.activation, "gelu")),
                  kEncoder, context};
  add_names(kEncoderNames, 1, 2, made);
  add_names(names, depth, 2, made);
  const std::string_view kind = kind_of(config, made.kind);
  for (const std::string part : {".weight", ".bias"}) {
    made.origins["pooled" + part].optional = kind == kEncoder;
    // Their one score for a choice is ours for "right", against 0 for "wrong".
    made.origins["task_logits" + part].first_column = kind == kChooser ? -1 : 0;
  }
  return made;
}

Conversion convert_bert(const Config& config) {
  return convert_encoder(
      config, kBertSizes, kBertNames, 12,
      fmt::format("segments = {}\nepsilon = {}\n", config.count("type_vocab_size", 2),
                  config.share("layer_norm_eps", 1e-12)));
}

// Its positions count on from the padding token's id.
Conversion convert_roberta(const Config& config) {
  constexpr int64_t kFirstPosition = 2;
  config.require("pad_token_id", kFirstPosition - 1);
  Conversion made = convert_bert(config);
  made.definitions += fmt::format("first_position = {}\n", kFirstPosition);
  made.context -= kFirstPosition;
  if (made.context < 1) config.refuse_setting("max_position_embeddings");
  add_names(kRobertaNames, 1, 2, made);
  if (classifies(kind_of(config, made.kind))) add_names(kRobertaClassifierNames, 1, 2, made);
  return made;
}

Conversion convert_distilbert(const Config& config) {
  return convert_encoder(config, kDistilBertSizes, kDistilBertNames, 6,
                         "segments = 0\npooled = relu(dense(final, width))\n");
}

nlohmann::json describe_encoder(const ModelFacts& facts) {
  const std::map<std::string_view, std::string> stems = {{"bert", "Bert"},
                                                         {"distilbert", "DistilBert"},
                                                         {"roberta", "Roberta"},
                                                         {"xlm-roberta", "XLMRoberta"}};
  const bool is_bert = facts.type != "distilbert";
  const EncoderKeys& keys = is_bert ? kBertSizes : kDistilBertSizes;
  nlohmann::json config = {
      {"architectures", classes_for(facts.kind, stems.at(facts.type), "ForMaskedLM")},
      {keys.width, facts.count("width")},
      {keys.heads, facts.count("heads")},
      {keys.depth, facts.count("depth")},
      {keys.hidden, facts.count("hidden")},
      {keys.activation, facts.activation},
      {keys.dropout, facts.number("dropout")},
      {keys.attention_dropout, facts.number("attention_dropout")},
      {"max_position_embeddings", std::max(facts.positions, facts.context)}};
  if (is_bert)
    config.update(
        {{"type_vocab_size", facts.count("segments")}, {"layer_norm_eps", facts.epsilon}});
  return config;
}

}  // namespace

std::vector<Family> bert_families() {
  return {{"bert", "bert.", "word-pieces", convert_bert, describe_encoder, kBertKeys},
          {"distilbert", "distilbert.", "word-pieces", convert_distilbert, describe_encoder,
           kDistilBertKeys},
          {"roberta", "roberta.", "byte-pairs", convert_roberta, describe_encoder, kBertKeys},
          {"xlm-roberta", "roberta.", "unigram", convert_roberta, describe_encoder, kBertKeys}};
}

}  // namespace headway::formats
