#include "helpers/training.h"

#include "backend/cpu/cpu.h"
#include "data/corpus.h"

namespace headway::testing {

TrainOptions TrainingTest::tiny(const std::string& out) const {
  TrainOptions options;
  options.files = {text_};
  options.out = path(out);
  options.cache_folder = path("cache");
  options.architecture = "primer-ez";
  options.settings = {"width=16", "heads=2", "depth=1"};
  options.tokenizer = "chars";
  options.context = 16;
  options.batch = 4;
  options.steps = 30;
  return options;
}

TrainResult TrainingTest::run(const TrainOptions& options, int64_t interrupt_at) {
  last_ = {};
  last_.interrupt_at = interrupt_at;
  return train(options, make_cpu_backend({2}), last_);
}

Score TrainingTest::score(const std::string& model, const std::string& text,
                          const ScoreOptions& options, int64_t rows, int64_t context) const {
  StoredModel stored = open_model(path(model));
  if (context > 0) stored.model.context = context;
  Workspace workspace(make_cpu_backend({2}));
  const ScoringPlans plans = plan_scoring(stored.model, workspace, rows);
  stored.load_weights(workspace, plans.parameters);
  const TokenFile tokens = encode_text(scan_text(open_text({text}, {}, path(""))),
                                       stored.model.tokenizer, Cache(path("cache")));
  return Scorer(stored.model, workspace, plans).score(tokens, options);
}

}  // namespace headway::testing
