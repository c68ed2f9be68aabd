#include "app/loaded_model.h"

#include "app/checks.h"
#include "train/run_folder.h"

namespace headway::app {

LoadedModel::LoadedModel(const fs::path& folder, DeviceOptions device, Logger& logger,
                         const std::vector<std::string>& set, std::optional<int64_t> context)
    : stored_(open_for_inference(folder)), device_(std::move(device)) {
  check_range("--context", context, 1, kLargestSize);
  Model& own = stored_.model;
  task_of(own);  // throws if its kind needs a newer Headway
  note_if_unfinished(folder, logger);
  if (!set.empty()) {
    const int64_t before = count_elements(own.parameters(Mode::inference));
    own.architecture = with_settings(own.architecture, set);
    if (const int64_t after = count_elements(own.parameters(Mode::inference)); after < before)
      logger.note("note", fmt::format("--set leaves out {} of the model's {} weights",
                                      before - after, before));
  }
  own.context = context.value_or(own.context);
}

const std::shared_ptr<Backend>& LoadedModel::backend(Logger& logger) {
  if (!backend_) backend_ = make_backend(device_, logger);
  return backend_;
}

const Workspace& LoadedModel::weights(Logger& logger) {
  if (!weights_) weights_.emplace(stored_.load_for_inference(backend(logger)));
  return *weights_;
}

Generator& LoadedModel::generator(Logger& logger) {
  if (!generator_) generator_.emplace(model(), weights(logger), 1);
  return *generator_;
}

WindowScorer& LoadedModel::scorer(Logger& logger) {
  if (!scorer_) {
    scorer_.emplace(model(), scoring_.emplace(weights(logger)), default_batch(model().context, 1));
    scoring_->check_memory(scorer_->plans());
  }
  return *scorer_;
}

Translator& LoadedModel::translator(const BeamOptions& beam, int64_t batch, Logger& logger) {
  if (!translator_ || translator_->beam() != beam || translator_batch_ != batch) {
    translator_.emplace(model(), weights(logger), beam, batch);
    translator_batch_ = batch;
  }
  return *translator_;
}

}  // namespace headway::app
