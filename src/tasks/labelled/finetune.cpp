#include "tasks/labelled/finetune.h"

#include <fnmatch.h>

#include <charconv>
#include <set>

#include "base/fail.h"
#include "base/hash.h"
#include "base/words.h"
#include "model/task_head.h"
#include "tasks/labelled/predictor.h"
#include "train/defaults.h"
#include "train/pair_setup.h"

namespace headway::labelled {
namespace {

constexpr double kUsualEpochs = 3;
constexpr int64_t kFewestUsualSteps = 100;
constexpr int64_t kUsualRows = 16;
constexpr int64_t kMostTokensInAStep = 4096;
constexpr double kRateTimesWidth = 0.04;

bool is_head(const std::string& name) {
  return name.starts_with(kTaskLogits) || name.starts_with("pooled.");
}

// Of a parameter such as "blocks.3.q.weight"; -1 if it is in no block.
int64_t block_of(const std::string& name) {
  int64_t block = -1;
  std::from_chars(name.data() + (name.find('.') + 1), name.data() + name.size(), block);
  return block;
}

// Everything up to the top of that many layers, in the order in which the model uses it.
std::vector<std::string> lowest_layers(const Model& model, const std::vector<Input>& parameters,
                                       int64_t layers) {
  int64_t blocks = 0;
  for (const Input& parameter : parameters) blocks = std::max(blocks, block_of(parameter.name) + 1);
  const std::map<std::string, double> settings =
      settings_of(model.architecture, model.sizes(1)).numbers;
  const int64_t depth = settings.contains("depth")
                            ? std::max<int64_t>(std::llround(settings.at("depth")), 1)
                            : blocks;
  if (layers > depth) refuse("--freeze {}: the model has {} layers", layers, depth);
  std::vector<std::string> patterns;
  for (const Input& parameter : parameters) {
    const int64_t block = block_of(parameter.name);
    if (block >= 0 && block * depth >= layers * blocks) continue;
    if (is_head(parameter.name) || (block < 0 && parameter.name.starts_with("final"))) continue;
    const std::string pattern = block < 0 ? parameter.name
                                          : parameter.name.substr(0, parameter.name.find('.')) +
                                                fmt::format(".{}.*", block);
    if (std::ranges::count(patterns, pattern) == 0) patterns.push_back(pattern);
  }
  return patterns;
}

// As optimiser groups whose rate is 0.
std::vector<std::string> frozen_groups(const Model& model, const std::vector<std::string>& frozen,
                                       const std::string& optimizer) {
  const std::vector<Input> parameters =
      parameters_of(lower(model.architecture, model.sizes(1), Mode::training));
  std::vector<std::string> groups;
  const auto add = [&](const std::string& pattern, int factor) {
    groups.push_back(fmt::format("{}={}:{}", pattern, optimizer, factor));
  };
  for (const std::string& what : frozen) {
    const auto matches = [&](const Input& one) {
      return ::fnmatch(what.c_str(), one.name.c_str(), 0) == 0;
    };
    int64_t layers = -1;
    if (what == "all") {
      add("*", 0);
      add(kTaskLogits + std::string("*"), 1);
      if (std::ranges::count(parameters, "pooled.weight", &Input::name) > 0) add("pooled.*", 1);
    } else if (std::from_chars(what.data(), what.data() + what.size(), layers).ptr ==
                   what.data() + what.size() &&
               layers >= 0) {
      for (const std::string& pattern : lowest_layers(model, parameters, layers)) add(pattern, 0);
    } else if (std::ranges::any_of(parameters, matches)) {
      if (std::ranges::all_of(parameters, matches))
        refuse("--freeze {} would leave nothing to learn; 'all' leaves the head", what);
      add(what, 0);
    } else {
      refuse("--freeze {}: give a number of layers, 'all', or a pattern of names such as {}", what,
             parameters[parameters.size() / 2].name);
    }
  }
  return groups;
}

Recipe task_recipe(const Model& model, const FinetuneOptions& options,
                   const std::vector<TokenPair>& pairs) {
  TrainOptions given = options.train;
  const std::map<std::string, double> settings =
      settings_of(model.architecture, model.sizes(1)).numbers;
  Recipe recipe;
  recipe.optimizer = default_optimizer(given.optimizer.value_or("adamw"));
  recipe.optimizer.weight_decay = 0.01;
  recipe.schedule.peak =
      kRateTimesWidth / (settings.contains("width") ? settings.at("width") : 256);
  recipe.schedule.warmup_share = 0.1;
  recipe.batch = kUsualRows;
  recipe.batch_tokens = given.batch ? 0 : kMostTokensInAStep;
  recipe.patience = 0;
  const std::vector<std::string> frozen =
      frozen_groups(model, options.frozen, recipe.optimizer.name);
  given.groups.insert(given.groups.end(), frozen.begin(), frozen.end());
  recipe = with_options(recipe, given);
  if (given.steps || given.seconds) return recipe;
  const auto epoch = static_cast<double>(PairBatches(pairs, batch_limit(recipe)).size());
  recipe.steps = recipe.epochs > 0
                     ? std::llround(std::min(std::ceil(recipe.epochs * epoch), 1e15))
                     : std::max<int64_t>(std::llround(kUsualEpochs * epoch), kFewestUsualSteps);
  return recipe;
}

std::string fingerprint_of(const Sequences& train, const Sequences& valid) {
  Hasher hasher;
  for (const Sequences* const sequences : {&train, &valid}) {
    for (const auto& [source, target] : sequences->pairs) {
      hasher.add(bytes_of(source));
      hasher.add(bytes_of(target));
    }
  }
  return hasher.hex();
}

void check_learnable(const TaskData& data) {
  for (size_t i = 0; i < data.items.size(); ++i) {
    const Item& item = data.items[i];
    if (data.columns.kind == ModelKind::answerer && !item.answer_start)
      data.sheet.refuse_row(data.sheet.rows[i],
                            fmt::format("the answer '{}' is not in its passage", item.truths[0]));
  }
  if (data.columns.kind == ModelKind::classifier && data.labels.size() < 2)
    refuse("every row of {} has the label '{}', so there is nothing to learn", data.sheet.file,
           data.labels[0]);
}

// Whether the model's head was made for the same task.
bool suits(const Model& model, const TaskData& data) {
  if (model.kind != data.columns.kind) return false;
  try {
    match_labels(data, model.labels, "");
    return true;
  } catch (const InputError&) {
    return false;
  }
}

void describe_task(const TaskData& train, const TaskData& valid, bool held_out,
                   TrainObserver& observer) {
  observer.note("columns", describe(train.columns, train.sheet));
  observer.note("examples",
                fmt::format("{} to learn from, and {} {}", train.items.size(), valid.items.size(),
                            held_out ? "held out for validation" : "from --valid"));
  std::vector<std::string> counts;
  for (const std::string& label :
       std::span(train.labels).first(std::min<size_t>(train.labels.size(), 12)))
    counts.push_back(fmt::format(
        "{} ({})", label, std::ranges::count(train.items, std::vector{label}, &Item::truths)));
  if (!counts.empty())
    observer.note("labels", join(counts) + (counts.size() < train.labels.size()
                                                ? fmt::format(", of {} in all", train.labels.size())
                                                : ""));
  std::set<std::vector<std::string>> seen;
  for (const Item& item : train.items) seen.insert(item.texts);
  if (const auto both = std::ranges::count_if(
          valid.items, [&](const Item& item) { return seen.contains(item.texts); });
      both > 0)
    observer.note(
        "overlap",
        fmt::format(
            "{} of the validation examples are also in training, which will flatter the model",
            both));
}

Sequences encode_and_note(const Model& model, const TaskData& data, TrainObserver& observer) {
  Sequences sequences = encode_task(model, data);
  for (const std::string& note : {sequences.cut.describe(data, "are cut"),
                                  sequences.windowed.describe(data, "are read in windows")}) {
    if (!note.empty()) observer.note("note", note);
  }
  return sequences;
}

}  // namespace

TrainResult finetune(const FinetuneOptions& options, const std::shared_ptr<Backend>& backend,
                     TrainObserver& observer) {
  const TrainOptions& given = options.train;
  const StoredModel parent = open_model(given.from);
  if (learns_from_pairs(parent.model.kind) || parent.model.kind == ModelKind::denoiser)
    refuse_kind(parent, "a language model or an encoder");
  if (given.files == std::vector<std::string>{"-"} && given.valid_files == given.files)
    refuse("standard input can be read only once");
  Model model = parent.model;
  model.kind = model.bidirectional ? ModelKind::encoder : ModelKind::language;
  remember({}, {}, model);
  TaskData train = read_task(given.files.at(0), options.columns, model, true);
  check_learnable(train);

  const bool keeps_head = suits(parent.model, train);
  model.architecture = with_optimizer(with_settings(model.architecture, given.settings),
                                      given.optimizer.value_or("adamw"));
  add_task_head(model, train.columns.kind, keeps_head ? parent.model.labels : train.labels);
  remember(train.columns, train.sheet, model);
  const TaskData valid = given.valid_files.empty()
                             ? hold_out(train)
                             : read_task(given.valid_files[0], options.columns, model, true);
  match_labels(valid, model.labels, "in training");
  describe_task(train, valid, given.valid_files.empty(), observer);
  Sequences learned = encode_and_note(model, train, observer);
  const Sequences examined = encode_and_note(model, valid, observer);

  RunSetup setup{model, task_recipe(model, options, learned.pairs), {}, given.checkpoint_seconds};
  Recipe& recipe = setup.recipe;
  recipe.precision = choose_precision(given.precision, *backend);
  recipe.files = absolute_paths(given.files);
  recipe.valid_files = absolute_paths(given.valid_files);
  recipe.data_fingerprint = fingerprint_of(learned, examined);
  recipe.from = fs::absolute(given.from).string();
  recipe.from_competes = keeps_head;
  setup.fresh = keeps_head ? "" : kTaskLogits;
  setup.pairs =
      std::make_shared<PairCorpus>(PairCorpus{std::move(learned.pairs), examined.pairs, {}});
  const std::string metric = metric_names(valid)[0];
  observer.note("quality", replace_all(metric, "_", " ") + ", which chooses the weights to keep");
  setup.examine = [&](Workspace& workspace) {
    Predicted predicted = predict(model, workspace, valid, examined).value_or(Predicted());
    predicted.score.quality = score_of(valid, predicted.predictions, metric);
    return predicted.score;
  };
  return headway::train(setup, given, backend, observer);
}

}  // namespace headway::labelled
