#include "compare/planning.h"

#include <algorithm>

#include "compare/entrants.h"
#include "decode/timing.h"
#include "support/fail.h"
#include "support/machine.h"
#include "support/words.h"
#include "train/benchmark.h"
#include "train/defaults.h"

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
  race.text_fields = options.train.text_fields;
  race.test_files = absolute_paths(options.test_files);
  return race;
}

}  // namespace

RaceText::RaceText(const CompareOptions& options, const TextFormat& format, TrainObserver& observer)
    : cache_(options.train.cache_folder),
      text_(read_text_files(options.train.files, options.train.valid_files, format, cache_,
                            options.train.out)),
      observer_(observer) {
  if (options.test_files.empty()) return;
  test_ = scan_text(open_text(options.test_files, format, cache_.folder(), options.train.out));
  if (test_->fingerprint == text_.train.fingerprint ||
      (text_.valid && test_->fingerprint == text_.valid->fingerprint))
    refuse(
        "the --test text is the same as the training or validation text; it has to be untouched");
}

const RaceText::Encoded& RaceText::encoded(const Entrant& entrant) {
  const std::pair key(entrant.tokenizer, entrant.vocab);
  if (const auto known = encoded_.find(key); known != encoded_.end()) return known->second;
  TrainOptions options;
  options.tokenizer = entrant.tokenizer;
  if (entrant.vocab > 0) options.vocab = entrant.vocab;
  Tokenizer tokenizer =
      choose_tokenizer(options, default_vocabulary(text_.train.bytes), text_, cache_, observer_);
  Corpus corpus = encode_corpus(text_, tokenizer, cache_, available_threads());
  describe_data(text_, corpus, tokenizer, observer_);
  std::optional<TokenFile> test =
      test_ ? std::optional(encode_text(*test_, tokenizer, cache_)) : std::nullopt;
  return encoded_.emplace(key, Encoded{std::move(tokenizer), std::move(corpus), std::move(test)})
      .first->second;
}

Model RaceText::model_of(const Entrant& entrant, Architecture architecture) {
  return {std::move(architecture), encoded(entrant).tokenizer, entrant.context,
          text_.train.records > 0, text_.train.text.format.fields};
}

std::map<std::string, std::string> facts_of(const Model& model, const Recipe& recipe) {
  std::map<std::string, std::string> facts = {
      {"tokenizer", fmt::format("{} {}", model.tokenizer.kind(), model.tokenizer.size())},
      {"context", std::to_string(model.context)},
      {"batch", std::to_string(recipe.batch)},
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
  std::vector<Candidate> candidates = list_candidates(options, race.notes);
  RaceText text(options, {race.text_fields, !race.text_fields.empty()}, observer);
  race.test_fingerprint = text.test_fingerprint();
  race.hardware = describe_hardware(*backend);

  int64_t passage = 1;  // one order for all, so the longest that any needs
  for (const Candidate& candidate : candidates) {
    constexpr Sizes kUsual{kDefaultVocabulary, kDefaultContext};
    check_architecture_suits(candidate.architecture, kUsual, ModelKind::language);
    passage = std::max(passage, choose_recipe(candidate.architecture, kUsual, {}).passage);
  }
  std::vector<int64_t> dense;
  std::vector<Decodable> decodable;
  for (auto& [entrant, architecture, own] : candidates) {
    const bool is_file = fs::exists(own.tokenizer) && !is_tokenizer_kind(own.tokenizer);
    entrant.tokenizer = is_file ? fs::absolute(own.tokenizer).string() : own.tokenizer;
    entrant.vocab = own.vocab.value_or(0);
    entrant.context = choose_context(own, text.encoded(entrant).corpus.train.size(), observer);
    Model model = text.model_of(entrant, architecture);
    if (options.match_parameters && entrant.baseline < std::ssize(dense))
      match_to_baseline(model, dense[entrant.baseline], entrant.label, race);
    dense.push_back(dense_parameters(model.architecture, model.sizes(1)));

    if (!own.steps && !own.seconds) own.seconds = kDefaultRaceSeconds;
    own.passage = own.passage.value_or(passage);
    own.patience = own.patience.value_or(0);
    Recipe& recipe = entrant.recipe = choose_recipe(model.architecture, model.sizes(1), own);
    recipe.precision = choose_precision(own.precision, *backend);
    recipe.files = absolute_paths(own.files);
    recipe.valid_files = absolute_paths(own.valid_files);
    recipe.expect_records = !race.text_fields.empty();
    recipe.data_fingerprint = text.fingerprint();
    recipe.holdout = text.holdout();
    entrant.architecture = model.architecture.name;
    entrant.text = to_string(model.architecture);
    entrant.facts = facts_of(model, recipe);
    const Benchmark trial = benchmark_step(
        model.architecture,
        {model.sizes(recipe.batch), recipe.micro_batches, recipe.optimizer, 0, recipe.precision}, 1,
        backend);
    entrant.parameters = trial.parameters;
    entrant.step_seconds = trial.step_seconds;
    race.entrants.push_back(entrant);
    decodable.push_back({model.architecture, model.sizes(1)});
  }
  const std::vector<double> latencies = time_decoding_in_turns(decodable, backend);
  for (size_t i = 0; i < latencies.size(); ++i) race.entrants[i].decode_seconds = latencies[i];
  return {std::move(race), std::move(text)};
}

PlannedRace reopen_race(Race race, CompareOptions options, TrainObserver& observer) {
  const Recipe& recipe = race.entrants[0].recipe;
  options.train.files = files_again(options.train.files, recipe.files);
  options.train.valid_files = files_again(options.train.valid_files, recipe.valid_files);
  options.test_files = files_again(options.test_files, race.test_files);
  RaceText text(options, {race.text_fields, recipe.expect_records}, observer);
  text.set_holdout(recipe.holdout);
  if (text.fingerprint() != recipe.data_fingerprint ||
      text.test_fingerprint() != race.test_fingerprint) {
    refuse(
        "the text has changed since the race in {} began, so it cannot be resumed; choose a new "
        "--out",
        options.train.out.string());
  }
  return {std::move(race), std::move(text)};
}

}  // namespace headway
