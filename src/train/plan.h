// Settles everything about a run before its first step: request -> records -> plan.
#pragma once

#include "tasks/task.h"
#include "train/recipe.h"
#include "train/sizing.h"

namespace headway {

// What a user asks of a run. Whatever is absent or empty is chosen.
struct TrainRequest {
  DataRequest data{};
  fs::path out{};
  fs::path from{};  // a model to start from
  fs::path tensorboard{};
  bool resume = false;
  bool overwrite = false;

  std::string architecture{};
  std::vector<std::string> set{};  // name=value, for the architecture
  // Each is a number of layers from the bottom, "all", or a pattern of parameters' names.
  std::vector<std::string> frozen{};
  TrainSettings settings{};  // these beat the architecture's `train.` definitions
};

struct RunPlan {
  Model model;
  Recipe recipe;
  Provenance provenance;
  std::shared_ptr<const Dataset> dataset;
  double expected_tokens = 0;  // if the architecture sized itself
  std::string fresh_prefix{};  // see Records
  bool decodes = true;         // pairs in validation, for their BLEU or F1
};

// Every one of the `ranks` makes this call.
RunPlan plan_run(const TrainRequest& request, Backend& backend, Logger& logger,
                 const Cluster& ranks = Cluster::alone());

// The most that a run counts. Under a budget of time, that takes about a tenth of it.
constexpr double kCountedTokensPerThreadSecond = 12.5e6;
int64_t counted_tokens(const Recipe& recipe, int threads);
// Before the first step.
void add_counts(RunPlan& plan, int threads, const Cluster& ranks = Cluster::alone());

// The rest are its parts, which races and searches use too.

// As `plan_run`, with the records, which can then be encoded for other models too.
std::pair<RunPlan, std::unique_ptr<Records>> read_and_plan(const TrainRequest& request,
                                                           Backend& backend, Logger& logger,
                                                           const Cluster& ranks = Cluster::alone());
// For an architecture that sizes itself, and whose vocabulary may be one of those sizes.
std::pair<Tokenizer, Sizing> size_for_text(const Architecture& architecture,
                                           const TrainSettings& chosen, RunFacts machine,
                                           Records& records, Logger& logger,
                                           const StepTimer& timer = {});
// Throws if a setting is out of range, or is one that the task has no use for.
const Task& task_for(const TrainRequest& request);
// The architecture's `train.` definitions, under those of --set, under the request's own.
TrainSettings chosen_settings(const TrainRequest& request, const Task& task,
                              const Architecture& architecture, const Sizes& sizes);
// `usual_vocab` is for subwords, if no size was chosen.
Tokenizer choose_tokenizer(const TrainSettings& chosen, int64_t usual_vocab, const Records& records,
                           Logger& logger);
// The name of a kind as it is, and that of a file as an absolute path.
std::string absolute_tokenizer(const std::string& name);
// Null if they are no longer what that run learned from.
std::unique_ptr<Records> read_same_records(const TrainRequest& request, const StoredModel& stored,
                                           int threads = 1,
                                           const Cluster& ranks = Cluster::alone());

}  // namespace headway
