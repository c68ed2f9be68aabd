#include "model/formats/hub_folder.h"

#include "base/json.h"
#include "model/formats/tokenizer_writing.h"
#include "tokenize/imported/base64.h"

namespace headway::formats {
namespace {

using nlohmann::json;

json describe_ends(const Model& model) {
  std::vector<TokenId> ends = {model.tokenizer.end_of_document()};
  ends.insert(ends.end(), model.generation.ends.begin(), model.generation.ends.end());
  json ids = {{"eos_token_id", ends.size() == 1 ? json(ends[0]) : json(ends)}};
  if (model.kind == kTranslator) {
    const int64_t start =
        std::llround(number_of(model.architecture, "start_token", model.sizes(1)).value_or(0));
    ids.update({{"decoder_start_token_id", start}, {"pad_token_id", start}});
  } else {
    ids["bos_token_id"] = model.generation.start.value_or(model.start_token());
  }
  return ids;
}

json describe_generation(const Model& model) {
  const GenerationDefaults& own = model.generation;
  json made = describe_ends(model);
  const auto set = [&](const char* key, const auto& value) {
    if (value) made[key] = *value;
  };
  set("max_new_tokens", own.tokens);
  set("max_length", own.total_tokens);
  set("repetition_penalty", own.repetition_penalty);
  set("num_beams", own.beam);
  if (const Vocabulary* const imported = model.tokenizer.imported();
      imported != nullptr && imported->method == "two-sided")
    made.update({{"bad_words_ids", json::array({json::array({made["pad_token_id"]})})},
                 {"max_length", model.context}});
  if (!own.stops.empty()) made["stop_strings"] = own.stops;
  if (own.temperature) made["do_sample"] = *own.temperature > 0;
  if (own.temperature.value_or(0) == 0) return made;
  set("temperature", own.temperature);
  set("top_k", own.top_k);
  set("top_p", own.top_p);
  set("min_p", own.min_p);
  return made;
}

}  // namespace

void write_hub_folder(const Exported& exported, const fs::path& folder,
                      std::optional<Storage> storage) {
  const Model& model = exported.model;
  const Counterpart& counterpart = exported.counterpart;
  const auto write_json = [&](const char* name, const json& value, int indent) {
    write_file(folder / name, json_text(value, indent) + "\n");
  };
  const Vocabulary vocabulary = model.tokenizer.as_vocabulary();
  if (vocabulary.method == "two-sided") {
    write_json("vocab.json", numbered_tokens(vocabulary), -1);
    write_file(folder / "source.spm", from_base64(vocabulary.source_model));
    write_file(folder / "target.spm", from_base64(vocabulary.target_model));
  } else {
    write_json("tokenizer.json", describe_tokenizer(vocabulary), -1);
  }
  write_json("tokenizer_config.json",
             describe_tokenizer_settings(vocabulary, model, counterpart.family.type), 2);

  std::vector<PublicTensor> tensors = exported.tensors();
  Storage common = storage.value_or(tensors[0].declared.storage);
  for (PublicTensor& tensor : tensors) {
    tensor.declared.name = counterpart.full_name(tensor.declared.name);
    if (!storage && tensor.declared.storage != common) common = Storage::f32;
  }
  for (PublicTensor& tensor : tensors) tensor.declared.storage = common;
  write_safetensors(folder / "model.safetensors", tensors);

  json config = counterpart.config;
  config["vocab_size"] = model.vocab();
  config["torch_dtype"] = common == Storage::f32    ? "float32"
                          : common == Storage::bf16 ? "bfloat16"
                                                    : "float16";
  for (int number = 0; const std::string& label : model.field<std::vector<std::string>>("labels")) {
    config["id2label"][std::to_string(number)] = label;
    config["label2id"][label] = number++;
  }
  if (model.kind == kMultiLabel) config["problem_type"] = "multi_label_classification";
  if (model.kind == kRegressor) config["num_labels"] = 1;
  if (model.kind == kLanguageModel || model.kind == kTranslator) {
    config.update(describe_ends(model));
    write_json("generation_config.json", describe_generation(model), 2);
  }
  write_json("config.json", config, 2);
}

}  // namespace headway::formats
