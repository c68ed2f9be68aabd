#include "helpers/training.h"

#include "backend/cpu/cpu.h"
#include "tasks/text/text_task.h"

namespace headway::testing {

TrainRequest TrainingTest::tiny(const std::string& out) const {
  TrainRequest options;
  options.data.files = {text_};
  options.out = path(out);
  options.data.cache_folder = path("cache");
  options.architecture = "primer-ez";
  options.set = {"width=16", "heads=2", "depth=1"};
  options.settings.tokenizer = "chars";
  options.settings.context = 16;
  options.settings.batch = 4;
  options.settings.steps = 30;
  return options;
}

TrainResult TrainingTest::run(const TrainRequest& options, int64_t interrupt_at) {
  last_ = {};
  last_.interrupt_at = interrupt_at;
  return train(options, make_cpu_backend({2}), last_);
}

Score TrainingTest::score(const std::string& model, const std::string& text,
                          const ScoreOptions& options, int64_t rows, int64_t context) const {
  StoredModel stored = open_model(path(model));
  if (context > 0) stored.model.context = context;
  Workspace workspace = stored.load_for_inference(make_cpu_backend({2}));
  Logger quiet;
  const std::shared_ptr<const Dataset> dataset =
      read_text_to_score(stored.model, {.files = {text}, .cache_folder = path("cache")}, 1, quiet);
  return dataset->scorer(stored.model, workspace, rows)->score(options).value_or(Score());
}

}  // namespace headway::testing
