#include "imported.h"

#include <nlohmann/json.hpp>

#include "backend/cpu/cpu.h"
#include "base/hash.h"
#include "model/batch_input.h"
#include "model/model.h"

namespace headway {

void dump_imported(const fs::path& folder, const fs::path& model_folder) {
  const StoredModel stored = open_model(model_folder);
  const Model& model = stored.model;
  const auto request = nlohmann::json::parse(read_file(folder / "request.json"));
  auto ids = nlohmann::json::array();
  for (const std::string text : request.at("texts"))
    ids.push_back(
        model.tokenizer.encode_with(text, {.is_target = request.value("is_target", false)}));
  // A chat gives its text, or a list with the reason why it has none.
  for (const auto& chat : request.value("chats", nlohmann::json::array())) {
    std::vector<ChatMessage> messages;
    for (const auto& one : chat.at("messages"))
      messages.push_back({one.at("role"), one.at("content")});
    try {
      ids.push_back(render_chat({chat.at("template"), model.chat->tokens}, messages).bytes);
    } catch (const InputError& error) {
      ids.push_back(nlohmann::json::array({error.what()}));
    }
  }
  write_file(folder / "ids.json", ids.dump());
  if (!request.contains("tokens")) return;

  Batch batch(1, std::ssize(request["tokens"]));
  request["tokens"].get_to(batch.tokens);
  request.at("source").get_to(batch.source);
  batch.source_lengths = {static_cast<int32_t>(batch.source.size())};
  const Sizes sizes = model.sizes({1, std::ssize(batch.source), std::ssize(batch.tokens)});
  const Graph graph =
      keep_output(lower(model.architecture, sizes, Mode::inference), kLogitsOutput, false);
  const std::map<std::string, Storage> types = {
      {"f32", Storage::f32}, {"bf16", Storage::bf16}, {"q8", Storage::q8}, {"q4", Storage::q4}};
  CpuOptions options;
  if (request.contains("weights")) options.weights = types.at(request["weights"]);
  Workspace workspace = stored.load_for_inference(make_cpu_backend(options));
  Program program = workspace.load(make_plan(workspace.tune(graph)));
  write_batch(program, batch);
  program.run();
  std::vector<float> logits(graph[graph.output(kLogitsOutput)].shape.size());
  program.read(kLogitsOutput, logits);
  write_file(folder / "logits.f32", bytes_of(logits));
}

}  // namespace headway
