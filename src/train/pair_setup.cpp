#include "train/pair_setup.h"

#include <algorithm>

#include "base/fail.h"
#include "base/numbers.h"
#include "tasks/tree_sequences.h"
#include "tokenize/tokenizer_training.h"
#include "train/defaults.h"
#include "train/replicas.h"

namespace headway {
namespace {

using Files = std::vector<std::string>;

constexpr int64_t kLongestSentence = 256;
constexpr int64_t kLongestTree = 512;
constexpr int64_t kPairBatchTokens = 1024;
constexpr int64_t kPairSampleBytes = 16'000'000;
// A run without a budget goes on until validation stops improving, or for so many epochs.
constexpr double kOpenEndedEpochs = 100;
constexpr int64_t kOpenEndedAverage = 5;

Files both_or_neither(const std::string& source, const std::string& target, std::string_view flag) {
  if (source.empty() != target.empty())
    refuse("--{0}source and --{0}target go together; give both", flag);
  return source.empty() ? Files() : Files{source, target};
}

Files training_files(const TrainOptions& options) {
  Files files = both_or_neither(options.source, options.target, "");
  for (const std::string& file : {options.pairs, options.trees}) {
    if (!file.empty()) files.push_back(file);
  }
  return files;
}

Files validation_files(const TrainOptions& options) {
  const Files two = both_or_neither(options.valid_source, options.valid_target, "valid-");
  if (options.valid_files.size() > (two.empty() ? 1 : 0))
    refuse("give one --valid that holds both sides, or else --valid-source and --valid-target");
  return two.empty() ? options.valid_files : two;
}

// Few pairs can teach only few tokens.
int64_t usual_pair_vocabulary(size_t pairs) {
  return std::clamp<int64_t>(round_up(std::llround(24 * std::sqrt(pairs)), 256), 512, 32768);
}

Tokenizer joint_tokenizer(const TrainOptions& options, const PairData& data, bool composed,
                          TrainObserver& observer) {
  const auto fit = [&](const std::string& kind, int64_t vocab) {
    const std::vector<std::string> sample = sample_sentences(data, composed, kPairSampleBytes);
    return train_tokenizer(sample, kind, vocab, std::ssize(sample));
  };
  return choose_tokenizer(options, usual_pair_vocabulary(data.train.pairs.size()), fit, observer);
}

// A denoiser's window need not limit the sentences, unless its weights depend on it.
void make_translator(Model& model) {
  model.kind = ModelKind::translator;
  model.ends_documents = true;
  const auto weights = [&](int64_t context) {
    return count_elements(
        parameters_of(lower(model.architecture, {model.vocab(), context}, Mode::training)));
  };
  if (model.context < kLongestSentence && weights(model.context) == weights(kLongestSentence))
    model.context = kLongestSentence;
}

// Masking is all that an encoder can learn from, so it needs no --objective.
bool starts_from_encoder(const TrainOptions& options) {
  if (options.resume && fs::exists(options.out / kConfigFile))
    return open_model(options.out).model.bidirectional;
  if (options.architecture.empty())
    return !options.from.empty() && open_model(options.from).model.bidirectional;
  try {
    return is_encoder(
        lower(load_architecture(options.architecture), kNominalSizes, Mode::inference));
  } catch (const InputError&) {
    return false;  // it may need its --set; if not, the fault is reported when it is loaded again
  }
}

PairData read_pairs_again(const TrainOptions& options, const StoredModel& stored) {
  TrainObserver quiet;
  return read_pair_data(stored.model.kind, pair_files_again(options, parse_recipe(stored.training)),
                        stored.model.text_fields, quiet);
}

}  // namespace

PairFiles pair_files(const TrainOptions& options) {
  return {training_files(options), validation_files(options)};
}

PairFiles pair_files_again(const TrainOptions& options, const Recipe& recipe) {
  return {files_again(training_files(options), recipe.files),
          files_again(validation_files(options), recipe.valid_files)};
}

int64_t usual_pair_context(ModelKind kind) {
  return kind == ModelKind::parser ? kLongestTree : kLongestSentence;
}

std::string pairs_setting(const PairData& data) {
  return fmt::format("pairs={}", data.train.pairs.size());
}

Model new_pair_model(ModelKind kind, const TrainOptions& options, const PairData& data,
                     TrainObserver& observer) {
  const bool composes = options.normalize == "nfc";
  Model model{{}, joint_tokenizer(options, data, composes, observer), usual_pair_context(kind)};
  model.kind = kind;
  model.ends_documents = true;
  model.composes = composes;
  add_symbols(data.train.trees, model.symbols);
  add_symbols(data.valid.trees, model.symbols);
  return model;
}

std::shared_ptr<const PairCorpus> adopt_pairs(Model& model, const PairData& data,
                                              TrainObserver& observer) {
  observer.note("tokenizer",
                fmt::format("{}, vocabulary {}", model.tokenizer.kind(), model.vocab()));
  auto corpus = std::make_shared<PairCorpus>(encode_pairs(model, data, observer));
  for (const TokenPair& pair : corpus->train)
    model.longest_source = std::max(model.longest_source, std::ssize(pair.source));
  return corpus;
}

Recipe pair_recipe(const TrainOptions& options, const PairFiles& files, const Model& model,
                   const PairCorpus& corpus, TrainObserver& observer) {
  Recipe recipe = choose_recipe(model.architecture, model.sizes(1), options);
  recipe.files = absolute_paths(files.train);
  recipe.valid_files = absolute_paths(files.valid);
  recipe.batch = options.batch.value_or(0);
  if (!options.batch_tokens && (options.batch || recipe.batch_tokens == 0))
    recipe.batch_tokens = options.batch ? 0 : kPairBatchTokens;
  const PairBatches batches(corpus.train, batch_limit(recipe));
  double padded = 0;
  double real = 0;
  for (int64_t i = 0; i < batches.size(); ++i) {
    const PairShape shape = batches.in_order(i).shape;
    padded += static_cast<double>(shape.rows * (shape.source + shape.target));
  }
  for (const auto& [source, target] : corpus.train)
    real += static_cast<double>(source.size() + target.size());
  observer.note("batches", fmt::format("{} in an epoch, with {:.0f}% padding", batches.size(),
                                       100 * (1 - real / padded)));
  if (options.steps || options.seconds) return recipe;

  const auto epoch = static_cast<double>(batches.size());
  const double epochs = recipe.epochs > 0 ? recipe.epochs : kOpenEndedEpochs;
  recipe.steps = std::llround(std::min(std::ceil(epochs * epoch), 1e15));
  recipe.seconds = 0;
  if (recipe.epochs > 0) return recipe;
  // With no end to decay towards, averaging takes the noise out of the weights.
  if (!options.decay && recipe.schedule.decay == "linear") recipe.schedule.decay = "inverse-root";
  if (!recipe.schedule.warmup_steps)
    recipe.schedule.warmup_steps = std::clamp<int64_t>(2 * batches.size(), 100, 4000);
  if (!options.average && recipe.average == 1) recipe.average = kOpenEndedAverage;
  observer.note("note",
                "with no --time, --steps or --epochs, it stops when validation does not improve");
  return recipe;
}

ModelKind kind_wanted(const TrainOptions& options) {
  const Files files = training_files(options);
  if (files.size() + (options.files.empty() ? 0 : 1) > (options.source.empty() ? 1 : 2))
    refuse("train on one kind of data: FILE, or --source and --target, or --pairs, or --trees");
  if (!options.trees.empty() && !options.valid_source.empty())
    refuse("give the validation trees with --valid");
  const bool spans = options.objective == "spans";
  if ((spans || options.objective == "masked") && !files.empty())
    refuse("--objective {} is for plain text, and not for pairs", options.objective);
  if (options.passage && !files.empty()) refuse("--passage is for plain text, and not for pairs");
  if (!files.empty()) return options.trees.empty() ? ModelKind::translator : ModelKind::parser;
  if (!options.files.empty() && (!options.valid_source.empty() || !options.valid_target.empty() ||
                                 options.batch_tokens || !options.normalize.empty())) {
    refuse(
        "--valid-source, --valid-target, --batch-tokens and --normalize are for pairs, and FILE "
        "is plain text; for a file of pairs, use --pairs");
  }
  if (options.objective == "masked" || (options.objective.empty() && starts_from_encoder(options)))
    return ModelKind::encoder;
  return spans ? ModelKind::denoiser : ModelKind::language;
}

bool names_data(const TrainOptions& options) {
  return learns_from_pairs(kind_wanted(options)) || !options.files.empty();
}

void check_same_kind(const TrainOptions& options, ModelKind stored) {
  const ModelKind wanted = kind_wanted(options);
  if (!names_data(options) || wanted == stored) return;
  const bool both_text = !learns_from_pairs(wanted) && !learns_from_pairs(stored);
  if (both_text && options.objective.empty()) return;
  refuse("{} began with another {}; choose a new --out", options.out.string(),
         both_text ? "--objective" : "kind of data");
}

BatchLimit batch_limit(const Recipe& recipe) {
  return {recipe.batch_tokens, recipe.batch, recipe.micro_batches};
}

RunSetup set_up_pair_run(const TrainOptions& options, const Backend& backend,
                         TrainObserver& observer, const Cluster& ranks) {
  const ModelKind kind = kind_wanted(options);
  const Precision precision = agree_on_precision(ranks, options.precision, backend);
  const std::optional<StoredModel> parent = open_parent(options, kind);
  if (parent && !options.normalize.empty())
    refuse("--from keeps the model's own normalisation; leave out --normalize");
  const Architecture architecture =
      with_optimizer(with_settings(base_architecture(options, parent, kDefaultEncoderArchitecture),
                                   options.settings),
                     options.optimizer);
  // Faults in the architecture and the flags should not wait until the data has been read.
  check_architecture_suits(architecture, kNominalSizes, kind);
  choose_recipe(architecture, kNominalSizes, options);
  for (const std::string& warning : architecture.warnings) observer.note("warning", warning);

  const PairFiles files = pair_files(options);
  const PairData data = read_pair_data(kind, files, options.text_fields, observer);
  Model model = parent ? parent->model : new_pair_model(kind, options, data, observer);
  model.architecture = architecture;
  if (!parent && architecture.find("pairs") != nullptr && !sets(options.settings, "pairs"))
    apply_setting(model.architecture, pairs_setting(data));
  if (model.kind == ModelKind::denoiser) make_translator(model);
  model.text_fields = options.text_fields;
  model.context = options.context.value_or(model.context);
  if (!model.composes) check_normal_form(data, observer);
  const std::shared_ptr<const PairCorpus> corpus = adopt_pairs(model, data, observer);

  Recipe recipe = pair_recipe(options, files, model, *corpus, observer);
  recipe.precision = precision;
  recipe.data_fingerprint = data.fingerprint;
  if (parent) {
    recipe.from = fs::absolute(options.from).string();
    recipe.from_competes = parent->model.kind == kind &&
                           (!data.held_out || parse_recipe(parent->training).files.empty() ||
                            parse_recipe(parent->training).data_fingerprint == data.fingerprint);
  }
  return {std::move(model), recipe, {}, options.checkpoint_seconds, 0, corpus};
}

bool has_same_pairs(const TrainOptions& options, const StoredModel& stored) {
  return read_pairs_again(options, stored).fingerprint ==
         parse_recipe(stored.training).data_fingerprint;
}

RunSetup set_up_pairs_again(const TrainOptions& options, const StoredModel& stored) {
  const Recipe recipe = parse_recipe(stored.training);
  const PairData data = read_pairs_again(options, stored);
  TrainObserver quiet;
  if (data.fingerprint != recipe.data_fingerprint) refuse_changed_text(stored);
  const auto corpus = std::make_shared<PairCorpus>(encode_pairs(stored.model, data, quiet));
  return {stored.model, recipe, {}, options.checkpoint_seconds, 0, corpus};
}

}  // namespace headway
