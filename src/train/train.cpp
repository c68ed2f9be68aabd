#include "train/train.h"

#include <numeric>

#include "model/tensor_file.h"
#include "model/weights.h"
#include "support/fail.h"
#include "support/words.h"
#include "train/loop.h"
#include "train/pair_setup.h"
#include "train/replicas.h"

namespace headway {
namespace {

// Takes the weights of another model wherever it has them.
void inherit_weights(const RunSetup& setup, Workspace& workspace,
                     const std::vector<Input>& parameters, TrainObserver& observer) {
  const fs::path parent = setup.recipe.from;
  const TensorFile weights(parent / kWeightsFile);
  std::vector<std::string> fresh;
  for (const Input& parameter : parameters) {
    if (weights.contains(parameter.name) &&
        (setup.fresh.empty() || !parameter.name.starts_with(setup.fresh))) {
      weights.load(workspace, parameter);
    } else {
      fresh.push_back(parameter.name);
    }
  }
  if (fresh.size() == parameters.size())
    refuse("{} has none of this architecture's parameters", parent.string());
  observer.note(
      "from", fmt::format("{}{}", parent.string(),
                          fresh.empty()
                              ? ""
                              : fmt::format("; what it lacks starts fresh: {}{}", fresh[0],
                                            fresh.size() == 1
                                                ? ""
                                                : fmt::format(" and {} more", fresh.size() - 1))));
}

std::string describe_model(const Model& model, std::vector<Input> parameters) {
  const std::map<std::string, double> settings =
      settings_of(model.architecture, model.sizes(1)).numbers;
  std::vector<std::string> parts = {model.architecture.name};
  for (const char* name : {"width", "heads", "depth", "hidden", "dropout"}) {
    if (settings.contains(name)) parts.push_back(fmt::format("{} {}", name, settings.at(name)));
  }
  const auto count = [&] { return format_count(static_cast<double>(count_elements(parameters))); };
  const std::string all = count();
  std::erase_if(parameters, [](const Input& parameter) { return !parameter.sparse; });
  return fmt::format(
      "{}; {} parameters{}", join(parts), all,
      parameters.empty() ? "" : fmt::format(", {} of them in sparse tables", count()));
}

void describe_run(const RunSetup& setup, const Syllabus& syllabus, const Backend& backend,
                  TrainObserver& observer, const Cluster& ranks) {
  observer.note("model", describe_model(setup.model, syllabus.parameters));
  describe_recipe(setup.recipe, setup.model.context, observer);
  const Precision precision = setup.recipe.precision;
  observer.note(
      "device",
      fmt::format("{}, {}; {} of memory", backend.description(),
                  to_string(backend.has_precision(precision) ? precision : Precision::float32),
                  format_bytes(static_cast<double>(syllabus.bytes))));
  for (const std::string& warning : backend.warnings()) observer.note("warning", warning);
  if (ranks.size() > 1) {
    observer.note(
        "ranks",
        fmt::format("{}, each with such a device and an equal share of every batch", ranks.size()));
  }
}

TrainResult result_of(const Model& model, const Recipe& recipe, const RunState& state) {
  return {state,
          learns_from_pairs(model.kind) || does_task(model.kind)
              ? state.tokens
              : state.step * recipe.batch * model.context,
          count_elements(parameters_of(lower(model.architecture, model.sizes(1), Mode::training))),
          model.kind};
}

StoredModel open_to_resume(const TrainOptions& options) {
  StoredModel stored = open_model(options.out);
  if (does_task(stored.model.kind))
    refuse("{} was begun by finetune; to continue it, repeat that command with --resume",
           options.out.string());
  check_same_kind(options, stored.model.kind);
  return stored;
}

// The batch stays as it was, but another number of ranks may call for other parts.
Recipe split_anew(Recipe recipe, const TrainOptions& options, int ranks) {
  if (recipe.batch % ranks != 0) {
    refuse(
        "this run's batch of {} cannot be shared among {} ranks; resume it on a number that "
        "divides the batch",
        recipe.batch, ranks);
  }
  recipe.micro_batches =
      options.micro_batches.value_or(std::gcd(recipe.micro_batches, recipe.batch / ranks));
  return recipe;
}

RunSetup set_up_again(const TrainOptions& options, const StoredModel& stored, int threads,
                      const Cluster& ranks) {
  if (learns_from_pairs(stored.model.kind)) return set_up_pairs_again(options, stored);
  const Recipe recipe = split_anew(parse_recipe(stored.training), options, ranks.size());
  const Cache cache(options.cache_folder);
  const SplitText text = read_same_text(options, stored, cache);
  const auto encode = [&] { return encode_corpus(text, stored.model.tokenizer, cache, threads); };
  return {stored.model, recipe, lead_then_follow(ranks, encode), options.checkpoint_seconds};
}

TrainResult leave_finished(const TrainOptions& options, const RunState& state,
                           TrainObserver& observer) {
  const StoredModel stored = open_to_resume(options);
  note_ignored_options(options, stored, observer);
  if (learns_from_pairs(kind_wanted(options))) set_up_pairs_again(options, stored);
  if (!options.files.empty()) read_same_text(options, stored, Cache(options.cache_folder));
  observer.note("resume", "this run has already finished; to train further, use --from");
  return result_of(stored.model, parse_recipe(stored.training), state);
}

void check_one_way(const TrainOptions& options) {
  if (options.resume && options.overwrite)
    refuse("--resume keeps a model and --overwrite replaces it; give only one");
}

void check_may_start(const TrainOptions& options, const RunFolder& folder) {
  if (!options.overwrite) folder.check_unused();
  std::error_code absent;
  if (fs::equivalent(options.from, options.out, absent)) {
    refuse(
        "--from and --out are the same folder, and a failed run would lose the model; choose a "
        "new --out");
  }
}

// Continues from the `saved` state, or else starts.
TrainResult run(const RunSetup& setup, const std::optional<RunState>& saved, Stopwatch clock,
                RunFolder& folder, const std::shared_ptr<Backend>& backend, TrainObserver& observer,
                const Cluster& ranks = Cluster::alone()) {
  check_same_run(ranks, setup);
  RunState state = saved.value_or(RunState{});
  state.times.prepare += first_of(ranks, clock.lap());
  Workspace workspace(backend);
  TrainingLoop loop(setup, std::move(state), workspace, folder, observer, ranks);
  describe_run(setup, loop.syllabus(), *backend, observer, ranks);
  if (saved) {
    loop.restore();
  } else {
    initialise(workspace, loop.parameters(), setup.recipe.seed);
    if (!setup.recipe.from.empty()) inherit_weights(setup, workspace, loop.parameters(), observer);
    loop.start();
  }
  return result_of(setup.model, setup.recipe, loop.run());
}

}  // namespace

RunSetup set_up(const TrainOptions& options, const Backend& backend, TrainObserver& observer,
                const Cluster& ranks) {
  const ModelKind kind = kind_wanted(options);
  return learns_from_pairs(kind) ? set_up_pair_run(options, backend, observer, ranks)
                                 : set_up_new_run(kind, options, backend, observer, ranks);
}

TrainResult train(const TrainOptions& options, const std::shared_ptr<Backend>& backend,
                  TrainObserver& observer, const Cluster& ranks) {
  const Stopwatch clock;
  check_unpiped(ranks, options);
  check_one_way(options);
  // Before the lock, as a finished model may be read-only.
  if (options.resume && on_any(ranks, ranks.rank() == 0 && fs::exists(options.out / kConfigFile))) {
    if (const RunState state = read_run_state(options.out, ranks); state.finished)
      return leave_finished(options, state, observer);
  }
  RunFolder folder(options.out, ranks);
  folder.draw_curves_in(options.tensorboard);

  if (!options.resume || !folder.has_model()) {
    check_may_start(options, folder);
    const RunSetup setup = set_up(options, *backend, observer, ranks);
    return run(setup, std::nullopt, clock, folder, backend, observer, ranks);
  }

  const RunState state = folder.resume();
  if (state.finished) return leave_finished(options, state, observer);
  const StoredModel stored = open_to_resume(options);
  note_ignored_options(options, stored, observer);
  const RunSetup setup = set_up_again(options, stored, backend->host_threads(), ranks);
  observer.note("resume", fmt::format("from step {}, after {} of training", state.step,
                                      format_duration(state.times.train)));
  return run(setup, state, clock, folder, backend, observer, ranks);
}

TrainPlan plan_training(const TrainOptions& options, const std::shared_ptr<Backend>& backend,
                        TrainObserver& observer, const Cluster& ranks) {
  check_unpiped(ranks, options);
  RunSetup setup = set_up(options, *backend, observer, ranks);
  check_same_run(ranks, setup);
  Workspace workspace(backend);
  const Syllabus syllabus = make_course(setup, workspace, ranks)->syllabus();
  describe_run(setup, syllabus, *backend, observer, ranks);
  return {std::move(setup.model),
          setup.recipe,
          count_elements(syllabus.parameters),
          syllabus.bytes,
          std::llround(syllabus.step_tokens * syllabus.epoch_steps),
          setup.expected_tokens};
}

TrainResult train(const RunSetup& setup, const fs::path& out,
                  const std::shared_ptr<Backend>& backend, TrainObserver& observer) {
  RunFolder folder(out);
  if (!folder.has_model()) {
    folder.check_unused();
    return run(setup, std::nullopt, {}, folder, backend, observer);
  }
  const RunState state = folder.resume();
  return state.finished ? result_of(setup.model, setup.recipe, state)
                        : run(setup, state, {}, folder, backend, observer);
}

TrainResult train(RunSetup setup, const TrainOptions& options,
                  const std::shared_ptr<Backend>& backend, TrainObserver& observer) {
  check_one_way(options);
  RunFolder folder(options.out);
  folder.draw_curves_in(options.tensorboard);
  if (!options.resume || !folder.has_model()) {
    check_may_start(options, folder);
    return run(setup, std::nullopt, {}, folder, backend, observer);
  }
  const StoredModel stored = open_model(options.out);
  const Recipe recipe = parse_recipe(stored.training);
  if (recipe.data_fingerprint != setup.recipe.data_fingerprint ||
      stored.model.labels != setup.model.labels)
    refuse(
        "the run in {} began with other examples or another model, so it cannot be resumed; choose "
        "a new --out",
        options.out.string());
  note_ignored_options(options, stored, observer);
  setup.model = stored.model;
  setup.recipe = recipe;
  const RunState state = folder.resume();
  observer.note("resume", state.finished ? "this run has already finished"
                                         : fmt::format("from step {}", state.step));
  return state.finished ? result_of(setup.model, recipe, state)
                        : run(setup, state, {}, folder, backend, observer);
}

}  // namespace headway
