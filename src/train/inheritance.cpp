#include "train/inheritance.h"

#include <algorithm>

#include "base/fail.h"
#include "model/stored_weights.h"
#include "train/run_folder.h"

namespace headway {
namespace {

constexpr int64_t kLargeModel = 50'000'000;  // parameters
constexpr int64_t kUsualRank = 16;
// With one alpha for every rank, the best rate hardly depends on the rank.
constexpr double kUsualAlpha = 16;
constexpr double kRateForAnAdapter = 10;  // over that for every weight

std::set<std::string> adaptable_matrices(const Model& model) {
  std::map<std::string, int> modes;
  for (const Mode mode : {Mode::training, Mode::inference}) {
    for (const auto& [name, matrix] :
         weight_matrices(lower(model.architecture, model.sizes(1), mode), model.vocab()))
      modes[name] += !matrix.by_token && !matrix.transposed && !is_head(name) ? 1 : 0;
  }
  std::set<std::string> names;
  for (const auto& [name, count] : modes) {
    if (count == 2) names.insert(name);
  }
  return names;
}

// Why the parent's weights cannot be frozen under the model, if they cannot.
std::string obstacle_to_adapter(const StoredModel& parent, const Model& model) {
  const std::vector<Input> inherited = parent.model.parameters(Mode::training);
  for (const Input& parameter :
       parameters_of(lower(model.architecture, model.sizes(1), Mode::training))) {
    if (!is_head(parameter.name) &&
        std::ranges::count(inherited, parameter.name, &Input::name) == 0)
      return fmt::format("{} lacks {}, which would be frozen untrained", parent.folder.string(),
                         parameter.name);
  }
  return adaptable_matrices(model).empty() ? "this model has no layer of 32 by 32 or more" : "";
}

}  // namespace

int64_t choose_rank(const TrainRequest& request, const StoredModel* parent, const Model& model,
                    TrainSettings& chosen) {
  if (chosen.lora == 0) return 0;
  if (parent == nullptr) {
    if (chosen.lora) refuse("--lora adapts a model that has already learned; name one with --from");
    return 0;
  }
  const Adapter& inherited = parent->model.architecture.adapter;
  if (inherited && chosen.lora.value_or(inherited.rank) != inherited.rank) {
    refuse(
        "{} has an adapter of rank {}; leave out --lora to train that further, or give --lora 0 to "
        "train every weight",
        parent->folder.string(), inherited.rank);
  }
  // These flags say which weights are to learn.
  const bool names_weights =
      !request.frozen.empty() || !request.architecture.empty() || request.settings.group;
  const bool is_large_import = model.tokenizer.imported() != nullptr &&
                               count_elements(model.parameters(Mode::training)) >= kLargeModel;
  if (!chosen.lora && (names_weights || (!inherited && !is_large_import))) return 0;
  if (const std::string obstacle = obstacle_to_adapter(*parent, model); !obstacle.empty()) {
    if (chosen.lora) refuse("--lora cannot be used: {}; give --lora 0", obstacle);
    return 0;
  }
  if (inherited) chosen.lora = inherited.rank;
  return chosen.lora.value_or(kUsualRank);
}

std::string imported_from(const StoredModel& stored) {
  const Provenance origin = parse_training(stored.training).provenance;
  return origin.files.empty() ? origin.from : "";
}

void add_adapter(const StoredModel& parent, bool rate_is_given, Model& model, Recipe& recipe) {
  if (recipe.lora == 0) return;
  // A model that was trained here has a rate for learning from nothing, which is high enough.
  if (!rate_is_given && model.tokenizer.imported() != nullptr) recipe.lr *= kRateForAnAdapter;

  model.architecture.adapter =
      parent.model.architecture.adapter
          ? parent.model.architecture.adapter
          : Adapter{recipe.lora, kUsualAlpha, adaptable_matrices(model), imported_from(parent)};
}

void load_frozen(const RunPlan& plan, const fs::path& source, Workspace& workspace) {
  const Model& model = plan.model;
  if (!model.architecture.adapter) return;
  const StoredWeights weights(open_for_inference(source));
  std::set<std::string> loaded;
  const auto is_wanted = [&](const std::string& name) {
    return !learns_in_adapter(name) && loaded.insert(name).second;
  };
  for (const Mode mode : {Mode::inference, Mode::training}) {
    weights.load_steady(
        lower(model.architecture, model.sizes(1), mode), model.vocab(), workspace, is_wanted,
        plan.recipe.frozen_weights == "q8" ? std::optional(Storage::q8) : std::nullopt);
  }
}

void copy_weights(const fs::path& parent, const fs::path& to) {
  write_file(to, MappedFile(folder_in_use(parent) / kWeightsFile).bytes());
}

void inherit_weights(const RunPlan& plan, Workspace& workspace,
                     const std::vector<Input>& parameters, Logger& logger) {
  const std::string& parent = plan.provenance.from;
  const StoredWeights weights(open_for_inference(parent));
  std::vector<std::string> fresh;
  for (const Input& parameter : parameters) {
    const std::string& name = parameter.name;
    if (!weights.contains(name) ||
        (!plan.fresh_prefix.empty() && name.starts_with(plan.fresh_prefix))) {
      if (!name.ends_with(kLoraA) && !name.ends_with(kLoraB)) fresh.push_back(name);
    } else if (weights.is_adapted(parameter)) {
      workspace.buffer(parameter).write(weights.merged(parameter));
    } else {
      weights.file_of(name).load(workspace, parameter);
    }
  }
  if (fresh.size() == parameters.size())
    refuse("{} has none of this architecture's parameters", parent);
  std::string text = parent;
  if (!fresh.empty()) text += "; what it lacks starts fresh: " + fresh[0];
  if (fresh.size() > 1) text += fmt::format(" and {} more", fresh.size() - 1);
  logger.note("from", text);
  note_if_unfinished(parent, logger);
}

}  // namespace headway
