#include "experiment/compare/race_records.h"

#include "base/machine.h"

namespace headway {

RaceRecords::RaceRecords(const Race& race, const TrainRequest& request, Logger& logger)
    : logger_(logger) {
  DataRequest data = request.data;
  const bool has_begun = !race.entrants.empty();
  data.text_fields = race.text_fields;
  data.normalize = race.composes ? "nfc" : "";
  if (has_begun) data.test_files = files_again(data.test_files, race.test_files);
  records_ = read_records(task_named(race.kind), data,
                          {.stored = has_begun ? &race.provenance : nullptr,
                           .out = request.out,
                           .threads = available_threads()},
                          logger);
}

RunPlan RaceRecords::plan_for(const Entrant& entrant, Architecture architecture) {
  const std::tuple key(entrant.tokenizer, entrant.vocab, entrant.context);
  if (!plans_.contains(key)) {
    TrainSettings chosen;
    if (!entrant.tokenizer.empty()) chosen.tokenizer = entrant.tokenizer;
    if (entrant.vocab > 0) chosen.vocab = entrant.vocab;
    if (entrant.context > 0) chosen.context = entrant.context;
    Model model{{}, choose_tokenizer(chosen, records_->usual_vocab, *records_, logger_)};
    records_->complete(model, chosen, logger_);
    const std::shared_ptr<const Dataset> dataset = records_->encode(model, logger_);
    for (const int64_t context : {entrant.context, model.context})
      plans_.try_emplace({entrant.tokenizer, entrant.vocab, context},
                         RunPlan{model, {}, records_->provenance, dataset});
  }
  RunPlan plan = plans_.at(key);
  plan.model.architecture = std::move(architecture);
  plan.recipe = entrant.recipe;
  return plan;
}

}  // namespace headway
