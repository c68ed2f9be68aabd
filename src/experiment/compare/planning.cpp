#include "experiment/compare/planning.h"

#include <algorithm>

#include "base/fail.h"
#include "base/machine.h"
#include "base/words.h"
#include "decode/timing.h"
#include "experiment/compare/entrants.h"
#include "tasks/text/text_task.h"
#include "train/benchmark.h"

namespace headway {
namespace {

void match_to_baseline(Model& model, int64_t wanted, const std::string& label, Race& race) {
  const bool adjustable = match_parameters(model.architecture, model.sizes(1), wanted);
  const auto count = static_cast<double>(dense_parameters(model.architecture, model.sizes(1)));
  if (std::abs(count / static_cast<double>(wanted) - 1) > 0.02) {
    race.notes.push_back(fmt::format(
        "{} cannot match the baseline's {} parameters: {}", label, wanted,
        adjustable ? "'hidden' does not go low enough" : "it has no 'hidden' to adjust"));
  }
}

Race empty_race(const CompareOptions& options) {
  if (!options.train.from.empty())
    refuse("a race starts every entrant from scratch; leave out --from");
  if (!options.changes.empty() && !options.ablate) refuse("--change goes with --ablate");
  if (!options.sizes.empty() && !options.scaling) refuse("--size goes with --scaling");
  if (options.train.settings.epochs || sets(options.train.set, "train.epochs"))
    refuse("a race runs each budget in full; leave out --epochs");
  Race race;
  race.seeds = options.seeds.value_or(race.seeds);
  race.first_crossing = options.protocol == "first-crossing";
  if (race.first_crossing && options.scaling)
    refuse("--scaling needs the ladder of budgets; leave out --protocol");
  race.rungs = race.first_crossing ? 1 : options.rungs;
  race.sweep = options.sweep;
  race.scaling = options.scaling;
  // A race of encoders needs no --objective.
  TrainRequest first = options.train;
  if (!options.entrants.empty()) first.architecture = architecture_name(options.entrants[0]);
  race.kind = task_for(first).kind;
  race.composes = first.data.normalize == "nfc";
  race.text_fields = first.data.text_fields;
  race.test_files = absolute_paths(first.data.test_files);
  return race;
}

// The time, the seed and the validations are the race's, whatever the entrant's file says.
TrainSettings settings_of_entrant(const TrainRequest& request, const Architecture& architecture,
                                  const Task& task, const Sizes& sizes) {
  TrainSettings chosen = chosen_settings(request, task, architecture, sizes);
  for (const Setting& setting : all_settings()) {
    if (!belongs_to_file(setting) && !setting.given(request.settings) &&
        !sets(request.set, setting.definition()))
      setting.give(chosen, std::nullopt);
  }
  if (!chosen.steps && !chosen.time) chosen.time = kDefaultRaceSeconds;
  return chosen;
}

// As `train` would size an entrant for the full budget. The machine is measured once for them all.
Sizer sizer_for(Records& records, const Task& task, const Backend& backend, Logger& logger) {
  return [&, machine = std::optional<RunFacts>()](const Architecture& architecture,
                                                  const TrainRequest& request) mutable {
    const TrainSettings chosen =
        settings_of_entrant(request, unsized(architecture), task, kNominalSizes);
    if (!machine) {
      const Recipe recipe{.precision = choose_precision(chosen.precision, backend)};
      machine = measure_machine(backend, precision_of(recipe), chosen, Cluster::alone());
    }
    Sizing sizing = size_for_text(architecture, chosen, *machine, records, logger).second;
    if (chosen.tokenizer.value_or("bpe") != "bpe") sizing.settings.vocab.reset();
    for (const Setting& setting : all_settings()) {
      if (const std::optional<SettingValue> value = setting.given(sizing.settings))
        apply_setting(sizing.architecture, assignment(setting, *value));
    }
    return sizing.architecture;
  };
}

// Takes a step, and gives the sizes at which to time its decoding.
Decodable try_entrant(Entrant& entrant, const RunPlan& plan,
                      const std::shared_ptr<Backend>& backend) {
  entrant.facts = facts_of(plan.model, entrant.recipe);
  Sizes sizes = plan.dataset->batches(plan.model, entrant.recipe, 1)->usual;
  const Benchmark trial =
      benchmark_step(plan.model.architecture, {sizes, entrant.recipe}, 1, backend);
  entrant.parameters = trial.parameters;
  entrant.step_seconds = trial.step_seconds;
  sizes.batch = 1;
  return {plan.model.architecture, sizes};
}

}  // namespace

std::map<std::string, std::string> facts_of(const Model& model, const Recipe& recipe) {
  std::map<std::string, std::string> facts = {
      {"tokenizer", fmt::format("{} {}", model.tokenizer.kind(), model.tokenizer.size())},
      {"context", std::to_string(model.context)}};
  // The learning rate is reported as the sweep leaves it.
  for (const Setting& setting : all_settings()) {
    if (setting.scope == Scope::model || !is_entrants_own(setting) || setting.name == "lr")
      continue;
    const std::string value = to_string(setting.get(recipe));
    facts[std::string(setting.name)] = value.empty() || value == "-1" ? "none" : value;
  }
  if (recipe.epochs > 0) facts["epochs"] = fmt::format("{}", recipe.epochs);
  const auto settings = settings_of(model.architecture, model.sizes(1)).numbers;
  for (const char* name : {"width", "heads", "depth", "hidden", "dropout", "ensemble.size"}) {
    if (settings.contains(name) && (settings.at(name) != 1 || name != std::string("ensemble.size")))
      facts[name] = fmt::format("{}", settings.at(name));
  }
  // A memory lets a model see beyond the window that it is scored on.
  const Graph graph = lower(model.architecture, model.sizes(1), Mode::inference);
  for (const Input& input : graph.inputs()) {
    if (input.name.starts_with(kMemoryPrefix)) facts["memory"] = std::to_string(input.shape[kTime]);
  }
  return facts;
}

std::string describe_hardware(const Backend& backend) {
  return fmt::format("{}; {}", processor_name(), backend.description());
}

PlannedRace plan_race(const CompareOptions& options, const std::shared_ptr<Backend>& backend,
                      TrainObserver& observer) {
  Race race = empty_race(options);
  const Task& task = task_named(race.kind);
  // Faults in the entrants should not wait until the data has been read.
  std::vector<std::string> unheard;
  for (const Candidate& candidate : list_candidates(options, {}, {}, unheard))
    task.check_architecture(candidate.architecture, kNominalSizes);
  auto data = std::make_unique<RaceRecords>(race, options.train, observer);
  Records& records = data->records();
  const std::vector<Candidate> candidates = list_candidates(
      options, records.facts,
      task.form == kText ? sizer_for(records, task, *backend, observer) : Sizer(), race.notes);
  race.provenance = records.provenance;
  race.test_fingerprint = records.test_fingerprint;
  race.hardware = describe_hardware(*backend);

  std::vector<RunPlan> plans;
  std::vector<size_t> usual_order;  // the entrants that have no --passage
  int64_t passage = 1;              // one order for them all, so the longest that any needs
  for (const Candidate& candidate : candidates) {
    Entrant& entrant = race.entrants.emplace_back(candidate.entrant);
    TrainSettings chosen =
        settings_of_entrant(candidate.request, candidate.architecture, task, kNominalSizes);
    entrant.tokenizer = absolute_tokenizer(chosen.tokenizer.value_or(""));
    entrant.vocab = chosen.vocab.value_or(0);
    entrant.context = chosen.context.value_or(0);
    RunPlan& plan = plans.emplace_back(data->plan_for(entrant, candidate.architecture));
    Model& model = plan.model;
    if (options.match_parameters && &plans[entrant.baseline] != &plan) {
      const Model& baseline = plans[entrant.baseline].model;
      match_to_baseline(model, dense_parameters(baseline.architecture, baseline.sizes(1)),
                        entrant.label, race);
    }
    chosen = settings_of_entrant(candidate.request, model.architecture, task, model.sizes(1));
    chosen.patience = chosen.patience.value_or(0);
    entrant.recipe = settle(chosen);
    Logger quiet;
    plan.dataset->complete(entrant.recipe, chosen, model, 1, quiet);
    entrant.recipe.precision = choose_precision(chosen.precision, *backend);
    entrant.context = model.context;
    entrant.architecture = model.architecture.name;
    entrant.text = to_string(model.architecture);
    if (chosen.passage) continue;
    usual_order.push_back(plans.size() - 1);
    passage = std::max(passage, entrant.recipe.passage);
  }
  for (const size_t i : usual_order) race.entrants[i].recipe.passage = passage;

  std::vector<Decodable> decodable;
  decodable.reserve(plans.size());
  for (size_t i = 0; i < plans.size(); ++i)
    decodable.push_back(try_entrant(race.entrants[i], plans[i], backend));
  const std::vector<double> latencies = time_decoding_in_turns(decodable, backend);
  for (size_t i = 0; i < latencies.size(); ++i) race.entrants[i].decode_seconds = latencies[i];
  return {std::move(race), std::move(data)};
}

PlannedRace reopen_race(Race race, const CompareOptions& options, TrainObserver& observer) {
  check_same_task(options.train.data, task_named(race.kind), options.train.out);
  auto data = std::make_unique<RaceRecords>(race, options.train, observer);
  if (data->records().provenance.fingerprint != race.provenance.fingerprint ||
      data->records().test_fingerprint != race.test_fingerprint) {
    refuse(
        "the text has changed since the race in {} began, so it cannot be resumed; choose a new "
        "--out",
        options.train.out.string());
  }
  return {std::move(race), std::move(data)};
}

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
