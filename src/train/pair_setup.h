// Settles a run of a translator or a parser before its first step.
#pragma once

#include "train/pair_data.h"
#include "train/setup.h"

namespace headway {

// What the flags that name data ask for. Throws if they contradict one another.
ModelKind kind_wanted(const TrainOptions& options);
bool names_data(const TrainOptions& options);
// Throws if the options name another kind of data than that of the run in --out.
void check_same_kind(const TrainOptions& options, ModelKind stored);

PairFiles pair_files(const TrainOptions& options);
// Those of the options, or else the stored ones.
PairFiles pair_files_again(const TrainOptions& options, const Recipe& recipe);

int64_t usual_pair_context(ModelKind kind);
// Tells an architecture how many pairs there are.
std::string pairs_setting(const PairData& data);
// With its tokenizer, and no architecture yet.
Model new_pair_model(ModelKind kind, const TrainOptions& options, const PairData& data,
                     TrainObserver& observer);
// Encodes them, and tells the model its longest source.
std::shared_ptr<const PairCorpus> adopt_pairs(Model& model, const PairData& data,
                                              TrainObserver& observer);
Recipe pair_recipe(const TrainOptions& options, const PairFiles& files, const Model& model,
                   const PairCorpus& corpus, TrainObserver& observer);
BatchLimit batch_limit(const Recipe& recipe);

RunSetup set_up_pair_run(const TrainOptions& options, const Backend& backend,
                         TrainObserver& observer, const Cluster& ranks);

bool has_same_pairs(const TrainOptions& options, const StoredModel& stored);
// Throws if the data has changed.
RunSetup set_up_pairs_again(const TrainOptions& options, const StoredModel& stored);

}  // namespace headway
