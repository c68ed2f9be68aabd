#include "train/train.h"

#include <numeric>

#include "base/fail.h"
#include "base/words.h"
#include "model/counts.h"
#include "model/weights.h"
#include "train/inheritance.h"
#include "train/replicas.h"
#include "train/training_run.h"

namespace headway {
namespace {

std::string describe_model(const Model& model, std::vector<Input> parameters) {
  const std::map<std::string, double> settings =
      settings_of(model.architecture, model.sizes(1)).numbers;
  std::vector<std::string> parts = {model.architecture.name};
  for (const char* name : {"width", "heads", "depth", "hidden", "dropout"}) {
    if (settings.contains(name)) parts.push_back(fmt::format("{} {}", name, settings.at(name)));
  }
  if (const auto size = settings.find("ensemble.size"); size != settings.end() && size->second > 1)
    parts.push_back(fmt::format("an ensemble of {}", size->second));
  const auto count = [&] { return format_count(static_cast<double>(count_elements(parameters))); };
  const std::string all = count();
  std::erase_if(parameters, [](const Input& parameter) { return !parameter.sparse; });
  return fmt::format(
      "{}; {} parameters{}", join(parts), all,
      parameters.empty() ? "" : fmt::format(", {} of them in sparse tables", count()));
}

void describe_counts(const Model& model, Logger& logger) {
  const auto [table, cache_tokens] = counts_wanted(model);
  std::vector<std::string> parts;
  if (table.order > 0) {
    parts.push_back(fmt::format("n-grams of up to {} that occur at least {}{}",
                                plural(table.order, "token"), plural(table.least, "time"),
                                table.least == 1 ? ", so the model will hold its text" : ""));
  }
  if (cache_tokens > 0) parts.push_back(fmt::format("a document's last {} tokens", cache_tokens));
  if (!parts.empty()) logger.note("counts", join(parts, "; "));
}

void warn_if_too_short(const Recipe& recipe, const Trainer& trainer, Logger& logger) {
  constexpr double kFewestSteps = 30;
  if (recipe.steps > 0 || recipe.validations > 0 ||
      recipe.time >= kFewestSteps * trainer.step_seconds())
    return;
  logger.note(
      "warning",
      fmt::format("this budget is too short to learn much: it has time for about {}. Give at least "
                  "--time {:.0f}s, or a smaller --context or --batch",
                  plural(std::llround(std::ceil(recipe.time / trainer.step_seconds())), "step"),
                  10 * std::ceil(kFewestSteps * trainer.step_seconds() / 10)));
}

void describe_run(const RunPlan& plan, const Trainer& trainer, const Backend& backend,
                  Logger& logger, const Cluster& ranks) {
  logger.note("model", describe_model(plan.model, plan.model.parameters(Mode::training)));
  if (const Adapter& adapter = plan.model.architecture.adapter) {
    logger.note(
        "adapter",
        fmt::format("LoRA of rank {} on {} matrices, so only {} parameters learn; --lora 0 trains "
                    "every weight",
                    adapter.rank, adapter.matrices.size(),
                    format_count(static_cast<double>(count_elements(trainer.parameters())))));
  }
  if (trainer.recomputes())
    logger.note("note", "memory is short, so each step computes its activations twice");
  describe_counts(plan.model, logger);
  describe_recipe(plan.recipe, plan.model.context, logger);
  logger.note("device",
              fmt::format("{}, {}; {} of memory", backend.description(),
                          backend.has_precision(precision_of(plan.recipe)) ? plan.recipe.precision
                                                                           : "float32",
                          format_bytes(static_cast<double>(trainer.bytes()))) +
                  (plan.model.architecture.adapter ? ", beside the frozen weights" : ""));
  for (const std::string& warning : backend.warnings()) logger.note("warning", warning);
  warn_if_too_short(plan.recipe, trainer, logger);
  if (ranks.size() > 1) {
    logger.note(
        "ranks",
        fmt::format("{}, each with such a device and an equal share of every batch", ranks.size()));
  }
}

TrainResult result_of(const Model& model, const Provenance& provenance, const RunState& state) {
  return {state, count_elements(model.parameters(Mode::training)), &task_of(model, provenance)};
}

const Task& task_of_run(const StoredModel& stored) {
  return task_of(stored.model, parse_training(stored.training).provenance);
}

// Says so if the request asks for anything that the stored run does not do.
void note_ignored_settings(const TrainRequest& request, const StoredModel& stored, Logger& logger) {
  const Recipe recipe = parse_training(stored.training).recipe;
  const Model& model = stored.model;
  // One that uses what it replaces, as hidden=2*hidden does, would compound.
  std::vector<std::string> set = request.set;
  std::erase_if(set, [&](const std::string& one) {
    return model.architecture.find(setting_name(one) + "@1") != nullptr;
  });
  bool same = request.settings.context.value_or(0) <= model.context &&
              (request.architecture.empty() || request.architecture == model.architecture.name) &&
              to_string(with_settings(model.architecture, set)) == to_string(model.architecture);
  for (const Setting& setting : all_settings()) {
    const std::optional<SettingValue> given = setting.given(request.settings);
    const bool holds =
        setting.is_stored() && (setting.name != "accumulate" || task_of_run(stored).form != kText);
    same = same && !(holds && given && *given != setting.get(recipe));
  }
  if (!same) {
    logger.note("note",
                "--resume keeps the saved plan and ignores the flags that differ from it; "
                "to train further under a new plan, use --from");
  }
}

StoredModel open_to_resume(const TrainRequest& request, Logger& logger) {
  StoredModel stored = open_model(latest_run_in(request.out));
  check_settings(request.settings);
  check_same_task(request.data, task_of_run(stored), request.out);
  note_ignored_settings(request, stored, logger);
  return stored;
}

std::unique_ptr<Records> same_records(const TrainRequest& request, const StoredModel& stored,
                                      int threads, const Cluster& ranks) {
  std::unique_ptr<Records> records = read_same_records(request, stored, threads, ranks);
  if (!records) {
    refuse(
        "the text has changed since the run in {0} began, so it cannot be resumed; to train that "
        "model on this text, use --from {1} with a new --out",
        request.out.string(), shell_path(request.out));
  }
  return records;
}

RunPlan plan_again(const TrainRequest& request, const StoredModel& stored, int threads,
                   const Cluster& ranks) {
  auto [recipe, provenance] = parse_training(stored.training);
  recipe.checkpoint_every = request.settings.checkpoint_every.value_or(recipe.checkpoint_every);
  // Windows of a text keep their batch, but another number of ranks may call for other parts.
  if (task_of(stored.model, provenance).form == kText) {
    if (recipe.batch % ranks.size() != 0) {
      refuse(
          "this run's batch of {} cannot be shared among {} ranks; resume it on a number that "
          "divides the batch",
          recipe.batch, ranks.size());
    }
    recipe.accumulate = request.settings.accumulate.value_or(
        std::gcd(recipe.accumulate, recipe.batch / ranks.size()));
  }
  RunPlan plan{stored.model, recipe, provenance, nullptr};
  Logger quiet;
  plan.dataset = same_records(request, stored, threads, ranks)->encode(plan.model, quiet);
  return plan;
}

TrainResult leave_finished(const TrainRequest& request, const RunState& state, Logger& logger) {
  const StoredModel stored = open_to_resume(request, logger);
  if (!request.data.training_files().empty()) same_records(request, stored, 1, Cluster::alone());
  logger.note("resume", "this run has already finished; to train further, use --from");
  return result_of(stored.model, parse_training(stored.training).provenance, state);
}

// It has nothing to save, so a resumed run does it again.
void rehearse(RunPlan plan, const std::shared_ptr<Backend>& backend, TrainObserver& observer,
              const Cluster& ranks) {
  constexpr double kShareOfTime = 0.45;
  plan.dataset = plan.dataset->rehearsal();
  plan.recipe.time *= kShareOfTime;
  Workspace workspace(backend);
  Trainer trainer(plan, workspace, {.ranks = &ranks});
  initialise(workspace, trainer.parameters(), plan.recipe.seed);
  Logger quiet;
  plan.dataset->fit_head(plan.model, plan.recipe, workspace, quiet);
  trainer.train_until(
      1, {[&] {
            return on_any(ranks, observer.interrupted()) ? std::nullopt : std::optional(NextStep());
          },
          [&](const StepRecord& /*step*/) { observer.stepped(trainer.progress_so_far()); }});
  trainer.score({.calibrates = true});
}

// Continues from the `saved` state, or else starts. `clock` has run since the call began.
TrainResult run(RunPlan plan, const std::optional<RunState>& saved, Stopwatch clock,
                RunFolder& folder, const std::shared_ptr<Backend>& backend, TrainObserver& observer,
                const Cluster& ranks, const Pace& pace = {}) {
  check_same_run(ranks, plan);
  const double preparing = first_of(ranks, clock.lap());
  if (!saved) add_counts(plan, backend->host_threads(), ranks);
  const bool rehearses = plan.dataset->rehearsal() != nullptr;
  if (rehearses) rehearse(plan, backend, observer, ranks);
  const double counting =
      plan.model.tables.empty() && !rehearses ? 0 : first_of(ranks, clock.lap());
  Workspace workspace(backend);
  load_frozen(plan, saved ? latest_run_in(folder.path()) : fs::path(plan.provenance.from),
              workspace);
  const double loading = plan.model.architecture.adapter ? first_of(ranks, clock.lap()) : 0;
  Trainer trainer(plan, workspace, {.ranks = &ranks, .pace = pace});
  trainer.state = saved.value_or(RunState());
  if (!saved) trainer.state.times.train = trainer.state.count_seconds = counting;
  trainer.state.times.prepare += preparing + loading;
  describe_run(plan, trainer, *backend, observer, ranks);
  TrainingRun training(plan, trainer, workspace, folder, observer, ranks);
  if (saved) {
    training.restore();
  } else {
    initialise(workspace, trainer.parameters(), plan.recipe.seed);
    if (!plan.provenance.from.empty())
      inherit_weights(plan, workspace, trainer.parameters(), observer);
    if (task_of(plan.model).form == kLabelled &&
        (plan.provenance.from.empty() || !plan.fresh_prefix.empty())) {
      clock.lap();
      plan.dataset->fit_head(plan.model, plan.recipe, workspace, observer);
      trainer.state.count_seconds += first_of(ranks, clock.lap());
    }
    training.start();
  }
  training.run();
  if (trainer.state.finished) folder.finish();
  return result_of(plan.model, plan.provenance, trainer.state);
}

}  // namespace

TrainResult train(const TrainRequest& request, const std::shared_ptr<Backend>& backend,
                  TrainObserver& observer, const Cluster& ranks) {
  const Stopwatch clock;
  check_unpiped(ranks, request.data);
  if (request.resume && request.overwrite)
    refuse("--resume keeps a model and --overwrite replaces it; give only one");
  // Before the lock, as a finished model may be read-only.
  if (request.resume && on_any(ranks, ranks.rank() == 0 && fs::exists(request.out / kConfigFile) &&
                                          latest_run_in(request.out) == request.out)) {
    if (const RunState state = read_run_state(request.out, ranks); state.finished)
      return leave_finished(request, state, observer);
  }
  RunFolder folder(request.out, ranks);
  folder.draw_curves_in(request.tensorboard);

  if (!request.resume || !folder.has_model()) {
    folder.claim(request.overwrite);
    return run(plan_run(request, *backend, observer, ranks), std::nullopt, clock, folder, backend,
               observer, ranks);
  }

  const RunState state = folder.resume();
  if (state.finished) {
    folder.finish();
    ranks.meet();
    return leave_finished(request, state, observer);
  }
  const RunPlan plan =
      plan_again(request, open_to_resume(request, observer), backend->host_threads(), ranks);
  observer.note("resume", fmt::format("from step {}, after {} of training", state.step,
                                      format_duration(state.times.train)));
  return run(plan, state, clock, folder, backend, observer, ranks);
}

TrainResult train(const RunPlan& plan, const fs::path& out, const std::shared_ptr<Backend>& backend,
                  TrainObserver& observer, const Pace& pace) {
  RunFolder folder(out);
  const std::optional<RunState> saved =
      folder.has_model() ? std::optional(folder.resume()) : std::nullopt;
  if (!saved) folder.claim(false);
  if (saved && saved->finished) return result_of(plan.model, plan.provenance, *saved);
  RunPlan own = plan;
  if (saved) own.model.tables = open_model(out).model.tables;
  return run(own, saved, {}, folder, backend, observer, Cluster::alone(), pace);
}

DryRun dry_run(const TrainRequest& request, const std::shared_ptr<Backend>& backend, Logger& logger,
               const Cluster& ranks) {
  check_unpiped(ranks, request.data);
  const RunPlan plan = plan_run(request, *backend, logger, ranks);
  check_same_run(ranks, plan);
  Workspace workspace(backend);
  load_frozen(plan, plan.provenance.from, workspace);
  const Trainer trainer(plan, workspace, {.ranks = &ranks});
  describe_run(plan, trainer, *backend, logger, ranks);
  const Batches& batches = trainer.batches();
  return {plan, count_elements(plan.model.parameters(Mode::training)), trainer.bytes(),
          std::llround(batches.step_tokens * batches.epoch_steps)};
}

}  // namespace headway
