// GPT-2.
#include <fmt/format.h>

#include <array>

#include "model/formats/families/family.h"

namespace headway::formats {
namespace {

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

constexpr auto kGpt2Names = std::to_array<TensorName>({
    {"embedding", "wte.weight", Held::by_token},
    {"positions", "wpe.weight"},
    {"blocks.{s}", "h.{n}.ln_1", Held::norm},
    {"blocks.{s}.q", "h.{n}.attn.c_attn", Held::conv1d},
    {"blocks.{s}.k", "h.{n}.attn.c_attn", Held::conv1d},
    {"blocks.{s}.v", "h.{n}.attn.c_attn", Held::conv1d},
    {"blocks.{s}.out", "h.{n}.attn.c_proj", Held::conv1d},
    {"blocks.{f}", "h.{n}.ln_2", Held::norm},
    {"blocks.{f}.up", "h.{n}.mlp.c_fc", Held::conv1d},
    {"blocks.{f}.down", "h.{n}.mlp.c_proj", Held::conv1d},
    {"final", "ln_f", Held::norm},
    {"task_logits.weight", "score.weight", Held::transposed},
    {"task_logits.bias", "score.bias", Held::as_is, true},
});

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
  add_names(kGpt2Names, depth, 2, made);
  // The weights of queries, keys and values stand side by side.
  for (auto& [name, origin] : made.origins) {
    origin.is_part = origin.tensor.find("c_attn") != std::string::npos;
    if (origin.is_part)
      origin.first_column =
          width * static_cast<int64_t>(std::string_view("qkv").find(name[name.rfind('.') - 1]));
  }
  const std::string_view kind = kind_of(config, made.kind);
  if (kind != made.kind && kind != kClassifier) config.refuse_setting("architectures");
  return made;
}

nlohmann::json describe_gpt2(const ModelFacts& facts) {
  const double dropout = facts.number("dropout");
  return {{"architectures", classes_for(facts.kind, "GPT2", "LMHeadModel")},
          {"n_embd", facts.count("width")},
          {"n_head", facts.count("heads")},
          {"n_layer", facts.count("depth")},
          {"n_inner", facts.count("hidden")},
          {"n_positions", std::max(facts.positions, facts.context)},
          {"activation_function", facts.activation},
          {"layer_norm_epsilon", facts.epsilon},
          {"resid_pdrop", dropout},
          {"attn_pdrop", dropout},
          {"embd_pdrop", dropout}};
}

}  // namespace

std::vector<Family> gpt2_families() {
  return {{"gpt2", "transformer.", "byte-pairs", convert_gpt2, describe_gpt2, kGpt2Keys}};
}

}  // namespace headway::formats
