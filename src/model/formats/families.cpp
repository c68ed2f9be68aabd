#include "model/formats/families.h"

#include "base/fail.h"
#include "base/words.h"
#include "model/formats/generation.h"

namespace headway::formats {
namespace {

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
        "sep_token_id task_specific_params transformers.js_config unsloth_fixed unsloth_version "
        "sentence_transformers sbert_ce_default_activation_function"};

}  // namespace

std::vector<Family> all_families() {
  std::vector<Family> all;
  for (const auto& group :
       {llama_families(), gpt2_families(), t5_families(), marian_families(), bert_families()})
    all.insert(all.end(), group.begin(), group.end());
  return all;
}

Family family_of(const Config& config) {
  if (config.text("format", "") == "headway-model")
    refuse("this is a Headway model already, and needs no import");
  const std::string type = config.text("model_type", "");
  std::vector<std::string> types;
  for (const Family& family : all_families()) {
    if (types.emplace_back(family.type) != type) continue;
    config.check({family.keys, kEveryFamily, generation_keys()});
    return family;
  }
  refuse("this model's type is '{}', and Headway imports only {}", type, join(types));
}

}  // namespace headway::formats
