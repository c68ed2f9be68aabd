#include "model/formats/peft.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/fail.h"
#include "base/json.h"
#include "model/formats/checkpoint.h"

namespace headway::formats {
namespace {

// The tensors show which layers it adapts, so the keys that chose those are inert.
constexpr Keys kPeftKeys = {
    .honoured = "r lora_alpha use_rslora base_model_name_or_path init_lora_weights",
    .inert =
        "task_type target_modules exclude_modules layers_to_transform layers_pattern "
        "fan_in_fan_out "
        "inference_mode lora_dropout revision auto_mapping peft_version megatron_core "
        "qalora_group_size eva_config",
    .fixed = R"({"peft_type": "LORA", "bias": "none"})"};

std::string module_of(const std::string& tensor) { return tensor.substr(0, tensor.rfind('.')); }

// GPT-2's queries, keys and values are one module. Each takes a third of its rank.
struct PeftModule {
  std::vector<Input> matrices{};
  int64_t outputs = 0;
};

std::vector<float> peft_factor(const Exported& exported, const PeftModule& module, int64_t rank,
                               bool is_b) {
  const int64_t own_rank = exported.model.architecture.adapter.rank;
  const int64_t width = is_b ? module.outputs : module.matrices[0].shape.rows();
  std::vector<float> by_rank(rank * width);
  for (int64_t first = 0; const Input& matrix : module.matrices) {
    const Input factor = adapter_factors(matrix, own_rank)[is_b ? 1 : 0];
    const std::vector<float> stored = exported.weights.merged(factor);
    const std::vector<float> own = is_b ? stored : transpose(stored, own_rank);
    const int64_t columns = std::ssize(own) / own_rank;
    const int64_t start = is_b ? exported.counterpart.origins.at(matrix.name).first_column : 0;
    for (int64_t row = 0; row < own_rank; ++row)
      std::copy_n(&own[row * columns], columns, &by_rank[(first + row) * width + start]);
    first += own_rank;
  }
  return is_b ? transpose(by_rank, width) : by_rank;
}

nlohmann::json peft_task(std::string_view kind) {
  const std::map<std::string_view, const char*> tasks = {
      {kLanguageModel, "CAUSAL_LM"}, {kTranslator, "SEQ_2_SEQ_LM"}, {kClassifier, "SEQ_CLS"},
      {kRegressor, "SEQ_CLS"},       {kMultiLabel, "SEQ_CLS"},      {kAnswerer, "QUESTION_ANS"}};
  return tasks.contains(kind) ? nlohmann::json(tasks.at(kind)) : nlohmann::json();
}

Config read_peft_config(const fs::path& folder) {
  Config config(folder / kPeftConfig);
  config.check({kPeftKeys});
  // The others change the weights that the adapter goes on.
  if (const nlohmann::json& start = config.at("init_lora_weights");
      start.is_string() && !is_listed("gaussian eva orthogonal", start.get<std::string>()))
    config.refuse_setting("init_lora_weights");
  return config;
}

}  // namespace

void write_peft_folder(const Exported& exported, const fs::path& folder) {
  const Adapter& adapter = exported.model.architecture.adapter;
  const Counterpart& counterpart = exported.counterpart;
  std::map<std::string, PeftModule> modules;
  int64_t rank = 0;
  for (const Input& matrix : exported.parameters) {
    if (!exported.weights.is_adapted(matrix)) continue;
    const Origin& origin = counterpart.origins.at(matrix.name);
    PeftModule& module = modules[counterpart.full_name(module_of(origin.tensor))];
    module.matrices.push_back(matrix);
    module.outputs = matrix.shape.width() * (origin.is_part ? 3 : 1);
    rank = std::max(rank, adapter.rank * std::ssize(module.matrices));
  }

  std::vector<PublicTensor> tensors = exported.tensors(
      [&](const std::string& name) { return is_head(name) && exported.model.kind != kEncoder; });
  std::set<std::string> heads;
  for (PublicTensor& tensor : tensors) {
    const std::string name = counterpart.full_name(tensor.declared.name);
    heads.insert(module_of(name));
    tensor.declared.name = std::string(kPeftPrefix) + name;
  }
  std::vector<std::string> targets;
  for (const auto& named : modules) {
    const PeftModule& module = named.second;
    const std::string stem = std::string(kPeftPrefix) + targets.emplace_back(named.first);
    tensors.push_back({{stem + ".lora_A.weight", {rank, module.matrices[0].shape.rows()}},
                       [&] { return peft_factor(exported, module, rank, false); }});
    tensors.push_back({{stem + ".lora_B.weight", {module.outputs, rank}},
                       [&] { return peft_factor(exported, module, rank, true); }});
  }
  write_safetensors(folder / kPeftWeights, tensors);
  const Json config = {
      {"peft_type", "LORA"},
      {"task_type", peft_task(exported.model.kind)},
      {"base_model_name_or_path", adapter.base.empty() ? Json() : Json(adapter.base)},
      {"r", rank},
      {"lora_alpha", adapter.scale() * static_cast<double>(rank)},
      {"lora_dropout", 0.0},
      {"bias", "none"},
      {"fan_in_fan_out", counterpart.family.type == "gpt2"},
      {"inference_mode", true},
      {"modules_to_save", heads.empty() ? Json() : Json(heads)},
      {"target_modules", targets}};
  write_file(folder / kPeftConfig, json_text(config, 2) + "\n");
}

std::string peft_base(const fs::path& folder) {
  return read_peft_config(folder).text("base_model_name_or_path", "");
}

void read_peft_folder(const fs::path& folder, const Adopt& adopt, Model& model,
                      Workspace& workspace) {
  const Config config = read_peft_config(folder);
  if (!fs::exists(folder / kPeftWeights))
    refuse(
        "{} has no {}. Headway does not read pickled weights; save the adapter again with "
        "safetensors",
        folder.string(), kPeftWeights);
  const Counterpart counterpart = find_counterpart(model, adopt);
  const Checkpoint checkpoint(folder, std::string(counterpart.family.prefix), kPeftWeights);
  Adapter adapter{config.count("r", 8), config.positive("lora_alpha", 8)};
  if (config.flag("use_rslora", false))
    adapter.alpha *= std::sqrt(static_cast<double>(adapter.rank));

  std::set<std::string> used;
  const auto read = [&](const std::string& name, const std::vector<int64_t>& dims) {
    if (checkpoint.dims(name) != dims) {
      refuse("the adapter's {} has the shape {}, but its rank and the base model call for {}", name,
             checkpoint.dims(name), dims);
    }
    used.insert(name);
    return checkpoint.read(name).values;
  };
  for (const Input& matrix :
       parameters_of(lower(model.architecture, model.sizes(1), Mode::inference))) {
    const Origin& origin = counterpart.origins.at(matrix.name);
    const std::string module = module_of(origin.tensor);
    if (matrix.rank != 2 || origin.by_token || is_head(matrix.name) ||
        !checkpoint.contains(module + ".lora_A.weight"))
      continue;
    const int64_t outputs = matrix.shape.width();
    const std::vector<float> a =
        read(module + ".lora_A.weight", {adapter.rank, matrix.shape.rows()});
    const std::vector<float> b =
        read(module + ".lora_B.weight", {outputs * (origin.is_part ? 3 : 1), adapter.rank});
    const auto [ours_a, ours_b] = adapter_factors(matrix, adapter.rank);
    workspace.buffer(ours_a).write(transpose(a, matrix.shape.rows()));
    workspace.buffer(ours_b).write(
        transpose(std::span(b).subspan(origin.first_column * adapter.rank, outputs * adapter.rank),
                  adapter.rank));
    adapter.matrices.insert(matrix.name);
  }
  for (const std::string& name : checkpoint.names()) {
    if (!used.contains(name))
      refuse(
          "the adapter has the tensor {}, which is of no layer of the base model that Headway "
          "adapts; embeddings and heads are not",
          name);
  }
  if (used.empty()) refuse("{} holds no tensors", (folder / kPeftWeights).string());
  model.architecture.adapter = std::move(adapter);
}

}  // namespace headway::formats
