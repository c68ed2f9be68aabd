#include "app/import.h"

#include "base/fail.h"
#include "base/json.h"
#include "model/formats/import.h"
#include "tasks/labelled/head.h"
#include "tasks/task.h"
#include "train/recipe.h"
#include "train/run_folder.h"

namespace headway::app {

ImportSummary import_folder(const ImportSettings& settings, const DeviceOptions& device,
                            Logger& logger) {
  if (settings.out.empty()) refuse("--out is required: the folder to write");
  std::error_code absent;
  if (fs::equivalent(settings.folder, settings.out, absent))
    refuse("--out is the folder to import, whose files would be lost; choose a new one");
  RunFolder folder(settings.out);
  folder.claim(settings.overwrite);

  Workspace workspace(make_backend(device, logger));
  const auto adopt = [](Model& model, std::string_view kind,
                        const std::vector<std::string>& labels) {
    task_named(kind).adopt(model, labels);
  };
  const auto [model, parameters] = importer::read_model(settings.folder, adopt, workspace, logger);
  Training training;
  training.provenance.from = fs::absolute(settings.folder).string();
  RunState state;
  state.stop_reason = "imported";
  state.finished = true;
  folder.start(model, to_json(training), workspace, parameters, state);
  folder.finish();

  const int64_t count = count_elements(parameters);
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
