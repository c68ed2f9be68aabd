#include "experiment/compare/planning.h"

#include <algorithm>

#include "base/fail.h"
#include "base/machine.h"
#include "base/words.h"
#include "decode/timing.h"
#include "experiment/compare/entrants.h"
#include "train/benchmark.h"
#include "train/defaults.h"
#include "train/pair_setup.h"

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

Race terms_of(const CompareOptions& options) {
  if (!options.train.from.empty())
    refuse("a race starts every entrant from scratch; leave out --from");
  if (!options.changes.empty() && !options.ablate) refuse("--change goes with --ablate");
  if (!options.sizes.empty() && !options.scaling) refuse("--size goes with --scaling");
  if (options.train.epochs) refuse("a race runs each budget in full; leave out --epochs");
  Race race;
  race.seeds = options.seeds;
  race.first_crossing = options.protocol == "first-crossing";
  if (race.first_crossing && options.scaling)
    refuse("--scaling needs the ladder of budgets; leave out --protocol");
  race.rungs = race.first_crossing ? 1 : options.rungs;
  race.sweep = options.sweep;
  race.scaling = options.scaling;
  race.kind = kind_wanted(options.train);
  race.composes = options.train.normalize == "nfc";
  race.text_fields = options.train.text_fields;
  race.test_files = absolute_paths(options.test_files);
  return race;
}

}  // namespace

std::unique_ptr<Material> read_material(const Race& race, const CompareOptions& options,
                                        TrainObserver& observer) {
  return learns_from_pairs(race.kind) ? read_race_pairs(race, options, observer)
                                      : read_race_text(race, options, observer);
}

std::map<std::string, std::string> facts_of(const Model& model, const Recipe& recipe) {
  std::map<std::string, std::string> facts = {
      {"tokenizer", fmt::format("{} {}", model.tokenizer.kind(), model.tokenizer.size())},
      {"context", std::to_string(model.context)},
      {"batch", recipe.batch_tokens > 0 ? describe_batch(recipe) : std::to_string(recipe.batch)},
      {"accumulate", std::to_string(recipe.micro_batches)},
      {"passage", std::to_string(recipe.passage)},
      {"precision", to_string(recipe.precision)},
      {"optimizer", recipe.optimizer.name},
      {"betas", fmt::format("{} {}", recipe.optimizer.beta1, recipe.optimizer.beta2)},
      {"weight_decay", fmt::format("{}", recipe.optimizer.weight_decay)},
      {"clip", fmt::format("{}", recipe.optimizer.clip)},
      {"schedule", fmt::format("{} to {}", recipe.schedule.decay, recipe.schedule.final_share)}};
  facts["warmup"] = describe_warmup(recipe.schedule);
  const auto settings = settings_of(model.architecture, model.sizes(1)).numbers;
  for (const char* name : {"width", "heads", "depth", "hidden", "dropout"}) {
    if (settings.contains(name)) facts[name] = fmt::format("{}", settings.at(name));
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
  Race race = terms_of(options);
  // Faults in the entrants should not wait until the data has been read.
  std::vector<std::string> unheard;
  const std::vector<Candidate> unsized = list_candidates(options, {}, unheard);
  if (race.kind == ModelKind::language && options.train.objective.empty() &&
      is_encoder(lower(unsized[0].architecture, kNominalSizes, Mode::inference)))
    race.kind = ModelKind::encoder;
  for (const Candidate& candidate : unsized)
    check_architecture_suits(candidate.architecture, kNominalSizes, race.kind);
  std::unique_ptr<Material> material = read_material(race, options, observer);
  std::vector<Candidate> candidates = list_candidates(options, material->settings(), race.notes);
  race.test_fingerprint = material->test_fingerprint();
  race.hardware = describe_hardware(*backend);

  int64_t passage = 1;  // one order for all, so the longest that any needs
  for (const Candidate& candidate : candidates)
    passage = std::max(passage, choose_recipe(candidate.architecture, kNominalSizes, {}).passage);
  std::vector<int64_t> dense;
  std::vector<Decodable> decodable;
  for (auto& [entrant, architecture, own] : candidates) {
    const bool is_file = fs::exists(own.tokenizer) && !is_tokenizer_kind(own.tokenizer);
    entrant.tokenizer = is_file ? fs::absolute(own.tokenizer).string() : own.tokenizer;
    entrant.vocab = own.vocab.value_or(0);
    entrant.context = material->context_for(entrant, own);
    RunSetup setup = material->setup_for(entrant, architecture);
    Model& model = setup.model;
    if (options.match_parameters && entrant.baseline < std::ssize(dense))
      match_to_baseline(model, dense[entrant.baseline], entrant.label, race);
    dense.push_back(dense_parameters(model.architecture, model.sizes(1)));

    if (!own.steps && !own.seconds) own.seconds = kDefaultRaceSeconds;
    if (!learns_from_pairs(race.kind)) own.passage = own.passage.value_or(passage);
    own.patience = own.patience.value_or(0);
    Recipe& recipe = entrant.recipe = material->recipe_for(setup, own);
    recipe.precision = choose_precision(own.precision, *backend);
    recipe.data_fingerprint = material->fingerprint();
    entrant.architecture = model.architecture.name;
    entrant.text = to_string(model.architecture);
    entrant.facts = facts_of(model, recipe);
    Sizes sizes = material->amounts(entrant).usual_batch;
    const Benchmark trial = benchmark_step(
        model.architecture, {sizes, recipe.micro_batches, recipe.optimizer, 0, recipe.precision}, 1,
        backend);
    entrant.parameters = trial.parameters;
    entrant.step_seconds = trial.step_seconds;
    race.entrants.push_back(entrant);
    sizes.batch = 1;
    decodable.push_back({model.architecture, sizes});
  }
  const std::vector<double> latencies = time_decoding_in_turns(decodable, backend);
  for (size_t i = 0; i < latencies.size(); ++i) race.entrants[i].decode_seconds = latencies[i];
  return {std::move(race), std::move(material)};
}

PlannedRace reopen_race(Race race, const CompareOptions& options, TrainObserver& observer) {
  check_same_kind(options.train, race.kind);
  std::unique_ptr<Material> material = read_material(race, options, observer);
  if (material->fingerprint() != race.entrants[0].recipe.data_fingerprint ||
      material->test_fingerprint() != race.test_fingerprint) {
    refuse(
        "the text has changed since the race in {} began, so it cannot be resumed; choose a new "
        "--out",
        options.train.out.string());
  }
  return {std::move(race), std::move(material)};
}

}  // namespace headway
