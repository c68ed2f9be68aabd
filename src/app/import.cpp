#include "app/import.h"

#include "base/fail.h"
#include "base/json.h"
#include "model/formats/peft.h"
#include "tasks/labelled/head.h"
#include "tasks/task.h"
#include "train/inheritance.h"
#include "train/recipe.h"
#include "train/run_folder.h"

namespace headway::app {

namespace {

struct ToStore {
  formats::Imported imported;  // with an adapter, its parameters are that
  std::function<void(const fs::path&)> write_frozen{};
};

fs::path base_of_adapter(const ImportSettings& settings) {
  std::string named = formats::peft_base(settings.folder);
  if (!settings.base.empty()) return settings.base;
  if (!fs::is_directory(named))
    refuse("{} is an adapter for the model {:?}; name that model's folder with --base",
           settings.folder.string(), named);
  return named;
}

ToStore read_with_adapter(const ImportSettings& settings, const fs::path& base,
                          Workspace& workspace, Logger& logger) {
  std::optional<StoredModel> own;
  if (holds_own_model(base)) own = open_for_inference(base);
  if (own && own->model.architecture.adapter)
    refuse("{} has an adapter already; name the model that it was trained from", base.string());
  const formats::Imported frozen = own ? formats::Imported{own->model, {}}
                                       : formats::read_model(base, adopt_kind, workspace, logger);
  Model model = frozen.model;
  formats::read_peft_folder(settings.folder, adopt_kind, model, workspace);
  model.architecture.adapter.base = own ? imported_from(*own) : fs::absolute(base).string();
  std::vector<Input> learned = model.parameters(Mode::training);
  std::erase_if(learned, [](const Input& one) { return !learns_in_adapter(one.name); });
  if (!own)
    return {{model, learned}, [&workspace, all = frozen.parameters](const fs::path& file) {
              save_tensors(file, workspace, all);
            }};
  const StoredWeights weights(*own);
  for (const Input& one : learned) {
    if (is_head(one.name)) weights.file_of(one.name).load(workspace, one);
  }
  return {{model, learned}, [base](const fs::path& file) { copy_weights(base, file); }};
}

}  // namespace

void adopt_kind(Model& model, std::string_view kind, const std::vector<std::string>& labels) {
  task_named(kind).adopt(model, labels);
}

ImportSummary import_folder(const ImportSettings& settings, const DeviceOptions& device,
                            Logger& logger) {
  if (settings.out.empty()) refuse("--out is required: the folder to write");
  const bool is_adapter = fs::exists(settings.folder / formats::kPeftConfig);
  if (!is_adapter && !settings.base.empty())
    refuse("--base is for a PEFT adapter, and {} has no {}", settings.folder.string(),
           formats::kPeftConfig);
  const fs::path base = is_adapter ? base_of_adapter(settings) : settings.folder;
  std::error_code absent;
  if (fs::equivalent(settings.folder, settings.out, absent) ||
      fs::equivalent(base, settings.out, absent))
    refuse("--out is the folder to import, whose files would be lost; choose a new one");
  RunFolder folder(settings.out);
  folder.claim(settings.overwrite);

  Workspace workspace(make_backend(device, logger));
  const ToStore read = is_adapter
                           ? read_with_adapter(settings, base, workspace, logger)
                           : ToStore{formats::read_model(base, adopt_kind, workspace, logger)};
  const auto& [model, parameters] = read.imported;
  Training training;
  training.provenance.from = fs::absolute(settings.folder).string();
  RunState state;
  state.stop_reason = "imported";
  state.finished = true;
  folder.start(model, to_json(training), workspace, parameters, state, read.write_frozen);
  folder.finish();

  const int64_t count = count_elements(is_adapter ? model.parameters(Mode::training) : parameters);
  return {model.kind, count, model.context,
          json_line({{"kind", model.kind},
                     {"architecture", model.architecture.name},
                     {"parameters", count},
                     {"vocab", model.vocab()},
                     {"context", model.context},
                     {"chat", model.chat.has_value()},
                     {"labels", labelled::names_in(model, labelled::kLabels)},
                     {"out", settings.out.string()}})};
}

}  // namespace headway::app
