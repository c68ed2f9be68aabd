#include "model/formats/families.h"

#include "base/fail.h"
#include "model/formats/generation.h"

namespace headway::importer {
namespace {

using Origins = std::map<std::string, Origin>;

constexpr int64_t kMostLayers = 256;

int64_t layers_of(const Config& config, const std::string& key, int64_t usual) {
  if (config.count(key, usual) > kMostLayers) config.refuse_setting(key);
  return config.count(key, usual);
}

std::string activation(const Config& config, const std::string& key, const std::string& name) {
  static const std::map<std::string, std::string> known = {
      {"gelu", "x * (0.5 + 0.5 * erf(x * sqrt(0.5)))"},
      {"gelu_new", "gelu(x)"},
      {"gelu_pytorch_tanh", "gelu(x)"},
      {"relu", "relu(x)"},
      {"silu", "swish(x)"},
      {"swish", "swish(x)"}};
  if (!known.contains(name)) config.refuse_setting(key);
  return "fn activate(x) = " + known.at(name) + "\n";
}

// PyTorch keeps a linear layer's weight as [out, in].
void add_dense(const std::string& ours, const std::string& theirs, Origins& origins,
               bool optional = false) {
  origins[ours + ".weight"] = {
      .tensor = theirs + ".weight", .transposed = true, .optional = optional};
  origins[ours + ".bias"] = {.tensor = theirs + ".bias", .optional = optional};
}

void add_norm(const std::string& ours, const std::string& theirs, Origins& origins,
              bool optional = false) {
  origins[ours + ".gain"] = {.tensor = theirs + ".weight", .optional = optional};
  origins[ours + ".bias"] = {.tensor = theirs + ".bias", .optional = optional};
}

Conversion convert_gpt2(const Config& config) {
  const int64_t width = config.count("n_embd", 768);
  const int64_t depth = layers_of(config, "n_layer", 12);
  const int64_t context = config.count("n_positions", 1024);
  Conversion made{
      "gpt2",
      fmt::format("width = {}\nheads = {}\ndepth = {}\nhidden = {}\ndropout = {}\n"
                  "fn norm(x) = layer_norm(x, {})\n"
                  "fn learned_positions(count) {{\n"
                  "  require(context <= count, \"the context is longer than the positions that "
                  "this model has learned\")\n"
                  "  param([count, width], std = 0.02)\n}}\npositions = learned_positions({})\n",
                  width, config.count("n_head", 12), depth, config.count("n_inner", 4 * width),
                  config.share("resid_pdrop", 0.1), config.share("layer_norm_epsilon", 1e-5),
                  context) +
          activation(config, "activation_function", config.text("activation_function", "gelu_new")),
      kLanguageModel, context};
  Origins& origins = made.origins;
  origins["embedding"] = {.tensor = "wte.weight", .by_token = true};
  origins["positions"] = {"wpe.weight"};
  for (int64_t layer = 0; layer < depth; ++layer) {
    const std::string theirs = fmt::format("h.{}.", layer);
    const std::string s = fmt::format("blocks.{}", 2 * layer);
    const std::string f = fmt::format("blocks.{}", 2 * layer + 1);
    add_norm(s, theirs + "ln_1", origins);
    add_norm(f, theirs + "ln_2", origins);
    // GPT-2 keeps its weights as [in, out], and those of queries, keys and values side by side.
    for (const char* part : {"weight", "bias"}) {
      const auto add = [&](const std::string& block, std::string_view ours,
                           std::string_view name) -> Origin& {
        return origins[fmt::format("{}.{}.{}", block, ours, part)] = {
                   fmt::format("{}{}.{}", theirs, name, part)};
      };
      for (int64_t i = 0; i < 3; ++i) {
        Origin& third = add(s, std::string_view("qkv").substr(i, 1), "attn.c_attn");
        third.first_column = i * width;
        third.is_part = true;
      }
      add(s, "out", "attn.c_proj");
      add(f, "up", "mlp.c_fc");
      add(f, "down", "mlp.c_proj");
    }
  }
  add_norm("final", "ln_f", origins);
  origins["task_logits.weight"] = {.tensor = "score.weight", .transposed = true};
  origins["task_logits.bias"] = {.tensor = "score.bias", .optional = true};
  const std::string_view kind = kind_of(config, made.kind);
  if (kind != made.kind && kind != kClassifier) config.refuse_setting("architectures");
  return made;
}

// BERT and DistilBERT differ in little but their names for things.
struct EncoderNames {
  std::string width, heads, depth, hidden, activation, dropout, attention_dropout;
  std::string layer;
  std::array<std::string, 4> attention;  // q, k, v and out
  std::string attention_norm, up, down, feed_forward_norm;
  std::string pooler, transform, transform_norm, token_bias;
};

Conversion convert_encoder(const Config& config, const EncoderNames& names, int64_t usual_depth,
                           const std::string& own) {
  const int64_t depth = layers_of(config, names.depth, usual_depth);
  const int64_t context = config.count("max_position_embeddings", 512);
  Conversion made{"bert",
                  fmt::format("width = {}\nheads = {}\ndepth = {}\nhidden = {}\ndropout = "
                              "{}\nattention_dropout = {}\nrotary = false\nlongest = {}\n{}",
                              config.count(names.width, 768), config.count(names.heads, 12), depth,
                              config.count(names.hidden, 3072), config.share(names.dropout, 0.1),
                              config.share(names.attention_dropout, 0.1), context, own) +
                      activation(config, names.activation, config.text(names.activation, "gelu")),
                  kEncoder, context};
  Origins& origins = made.origins;
  origins["embedding"] = {.tensor = "embeddings.word_embeddings.weight", .by_token = true};
  origins["positions"] = {"embeddings.position_embeddings.weight"};
  origins["segment_embedding"] = {"embeddings.token_type_embeddings.weight"};
  add_norm("embedded", "embeddings.LayerNorm", origins);
  for (int64_t layer = 0; layer < depth; ++layer) {
    const std::string theirs = fmt::format("{}.{}.", names.layer, layer);
    const std::string s = fmt::format("encoder.{}", 2 * layer);
    const std::string f = fmt::format("encoder.{}", 2 * layer + 1);
    for (size_t i = 0; i < names.attention.size(); ++i)
      add_dense(s + std::array{".q", ".k", ".v", ".out"}[i], theirs + names.attention[i], origins);
    add_norm(s, theirs + names.attention_norm, origins);
    add_dense(f + ".up", theirs + names.up, origins);
    add_dense(f + ".down", theirs + names.down, origins);
    add_norm(f, theirs + names.feed_forward_norm, origins);
  }
  const std::string_view kind = kind_of(config, made.kind);
  add_dense("pooled", names.pooler, origins, kind == kEncoder);
  add_dense("transformed", names.transform, origins, true);
  add_norm("restored", names.transform_norm, origins, true);
  origins["token_bias"] = {.tensor = names.token_bias, .by_token = true, .optional = true};
  add_dense("task_logits", "classifier", origins);
  // Their one score for a choice is ours for "right", against 0 for "wrong".
  for (const char* name : {"task_logits.weight", "task_logits.bias"})
    origins[name].first_column = kind == kChooser ? -1 : 0;
  // Its bias is the same for every token, so it changes no answer.
  origins["task_logits.ends"] = {"qa_outputs.weight"};
  return made;
}

Conversion convert_bert(const Config& config) {
  return convert_encoder(
      config,
      {"hidden_size",
       "num_attention_heads",
       "num_hidden_layers",
       "intermediate_size",
       "hidden_act",
       "hidden_dropout_prob",
       "attention_probs_dropout_prob",
       "encoder.layer",
       {"attention.self.query", "attention.self.key", "attention.self.value",
        "attention.output.dense"},
       "attention.output.LayerNorm",
       "intermediate.dense",
       "output.dense",
       "output.LayerNorm",
       "pooler.dense",
       "cls.predictions.transform.dense",
       "cls.predictions.transform.LayerNorm",
       "cls.predictions.bias"},
      12,
      fmt::format("segments = {}\nepsilon = {}\n", config.count("type_vocab_size", 2),
                  config.share("layer_norm_eps", 1e-12)));
}

Conversion convert_distilbert(const Config& config) {
  return convert_encoder(
      config,
      {"dim",
       "n_heads",
       "n_layers",
       "hidden_dim",
       "activation",
       "dropout",
       "attention_dropout",
       "transformer.layer",
       {"attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin"},
       "sa_layer_norm",
       "ffn.lin1",
       "ffn.lin2",
       "output_layer_norm",
       "pre_classifier",
       "vocab_transform",
       "vocab_layer_norm",
       "vocab_projector.bias"},
      6, "segments = 0\npooled = relu(dense(final, width))\n");
}

// `blocks` has the name of each kind of block in a layer.
void add_t5_stack(const std::string& stack, int64_t depth, const std::vector<std::string>& blocks,
                  bool gated, Origins& origins) {
  const std::map<std::string, std::string> attention = {
      {"q", "q"}, {"k", "k"}, {"v", "v"}, {"out", "o"}};
  const std::map<std::string, std::string> feed_forward = {
      {"up", gated ? "wi_0" : "wi"}, {"scale", "wi_1"}, {"down", "wo"}};
  const int64_t each = std::ssize(blocks);
  for (int64_t i = 0; i < depth * each; ++i) {
    const std::string theirs = fmt::format("{}.block.{}.layer.{}", stack, i / each, i % each);
    origins[fmt::format("{}.{}.gain", stack, i)] = {theirs + ".layer_norm.weight"};
    for (const auto& [ours, name] : i % each == each - 1 ? feed_forward : attention)
      origins[fmt::format("{}.{}.{}.weight", stack, i, ours)] = {
          fmt::format("{}.{}.{}.weight", theirs, blocks[i % each], name), true};
  }
  const bool encodes = stack == "encoder";
  origins[encodes ? "encoded.gain" : "final.gain"] = {stack + ".final_layer_norm.weight"};
  origins[encodes ? "source_bias" : "target_bias"] = {
      stack + ".block.0.layer.0.SelfAttention.relative_attention_bias.weight", true};
}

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
  made.origins["embedding"] = {.tensor = "shared.weight", .by_token = true};
  made.origins["output_embedding"] = {.tensor = "lm_head.weight", .by_token = true};
  add_t5_stack("encoder", depth, {"SelfAttention", "DenseReluDense"}, gated, made.origins);
  add_t5_stack("decoder", decoder_depth, {"SelfAttention", "EncDecAttention", "DenseReluDense"},
               gated, made.origins);
  return made;
}

constexpr Keys kEveryFamily = {
    .honoured =
        "model_type architectures vocab_size id2label num_labels problem_type tokenizer_class",
    // Records; how PyTorch is to run it; how weights start and a new head trains; padding, which
    // Headway finds by position; and the settings of pipelines, which the model does not read.
    .inert =
        "_name_or_path name_or_path _commit_hash transformers_version finetuning_task label2id "
        "_num_labels dtype torch_dtype use_bfloat16 use_cache return_dict output_past "
        "output_attentions output_hidden_states torchscript tf_legacy_loss gradient_checkpointing "
        "chunk_size_feed_forward attn_implementation _attn_implementation "
        "_attn_implementation_autoset initializer_range classifier_dropout pad_token_id "
        "sep_token_id task_specific_params transformers.js_config"};

constexpr Keys kGpt2Keys = {
    .honoured =
        "n_embd n_head n_layer n_inner n_positions activation_function layer_norm_epsilon "
        "resid_pdrop",
    // Training takes resid_pdrop for every dropout. The summary is a head that is not imported.
    .inert =
        "attn_pdrop embd_pdrop n_ctx n_special predict_special_tokens reorder_and_upcast_attn "
        "summary_type summary_use_proj summary_activation summary_proj_to_labels "
        "summary_first_dropout",
    .fixed = R"({"scale_attn_weights": true, "tie_word_embeddings": true})"};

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

constexpr Keys kT5Keys = {
    .honoured =
        "d_model d_kv d_ff num_heads num_layers num_decoder_layers feed_forward_proj "
        "dense_act_fn is_gated_act layer_norm_epsilon dropout_rate tie_word_embeddings "
        "scale_decoder_outputs",
    .inert = "n_positions initializer_factor",
    .fixed = R"({"relative_attention_num_buckets": 32, "relative_attention_max_distance": 128,
        "is_encoder_decoder": true, "decoder_start_token_id": 0})"};

constexpr std::array<Family, 4> kFamilies = {
    {{"gpt2", "transformer.", "byte-pairs", convert_gpt2, kGpt2Keys},
     {"bert", "bert.", "word-pieces", convert_bert, kBertKeys},
     {"distilbert", "distilbert.", "word-pieces", convert_distilbert, kDistilBertKeys},
     {"t5", "", "unigram", convert_t5, kT5Keys}}};

}  // namespace

const Family& family_of(const Config& config) {
  const std::string type = config.text("model_type", "");
  const auto* const found = std::ranges::find(kFamilies, type, &Family::type);
  if (config.text("format", "") == "headway-model")
    refuse("this is a Headway model already, and needs no import");
  if (found == kFamilies.end())
    refuse("Headway imports GPT-2, T5, BERT and DistilBERT, and this model's type is '{}'", type);
  config.check({found->keys, kEveryFamily, generation_keys()});
  return *found;
}

std::string_view kind_of(const Config& config, std::string_view base) {
  const nlohmann::json classes = config.all().value("architectures", nlohmann::json());
  if (classes.empty()) return base;
  const std::string name = classes.is_array() && classes[0].is_string() ? classes[0] : "";
  if (name.ends_with("ForQuestionAnswering")) return kAnswerer;
  if (name.ends_with("ForMultipleChoice")) return kChooser;
  if (name.ends_with("ForSequenceClassification")) {
    config.require("problem_type", "single_label_classification");
    return kClassifier;
  }
  const bool plain = name.ends_with("Model") && !name.ends_with("EncoderModel");
  if (!plain && !name.ends_with("ForMaskedLM") && !name.ends_with("ForPreTraining") &&
      !name.ends_with("ForConditionalGeneration"))
    config.refuse_setting("architectures");
  return base;
}

}  // namespace headway::importer
