#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/words.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/observer.h"
#include "cli/ranks.h"
#include "experiment/report/report.h"
#include "train/setup.h"
#include "train/train.h"

namespace headway::cli {
namespace {

std::string summary_text(const TrainResult& result, const fs::path& out) {
  const RunState& state = result.state;
  const Times& times = state.times;
  return fmt::format(
      "Trained for {}, {} {}, in {} (preparing {}, validating {}, saving {}; {} in "
      "all).\n"
      "Validation loss {:.4f}, {}, with the weights of step {}.\n"
      "Try it: {}\n",
      plural(state.step, "step"), format_count(static_cast<double>(result.tokens)),
      does_task(result.kind) ? "targets" : "tokens", format_duration(times.train),
      format_duration(times.prepare), format_duration(times.validate), format_duration(times.save),
      format_duration(times.total()), state.best.loss(), describe_quality(state.best, result.kind),
      state.best_step, example_use(result.kind, out));
}

}  // namespace

int run_dry(const TrainOptions& options, const Common& common) {
  ConsoleObserver observer;
  const TrainPlan plan = plan_training(options, open_device(common, ranks()), observer, *ranks());
  const Model& model = plan.model;
  const Settings settings = settings_of(model.architecture, model.sizes(1));
  if (!common.json) {
    std::vector<std::string> values;
    for (const auto& [name, value] : settings.numbers) {
      if (!name.starts_with("train.")) values.push_back(fmt::format("{}={:g}", name, value));
    }
    print_result(fmt::format("Would train {} for {}, with {}.\n", model.architecture.name,
                             describe_budget(plan.recipe), join(values)));
    return 0;
  }
  nlohmann::ordered_json values = settings.numbers;
  values.update(nlohmann::ordered_json(settings.texts));
  print_json({{"architecture", model.architecture.name},
              {"settings", values},
              {"vocab", model.vocab()},
              {"context", model.context},
              {"parameters", plan.parameters},
              {"planned_memory_bytes", plan.memory_bytes},
              {"text_tokens", plan.text_tokens},
              {"expected_tokens", plan.expected_tokens > 0 ? plan.expected_tokens : NAN},
              {"training", nlohmann::ordered_json::parse(to_json(plan.recipe))}});
  return 0;
}

std::string example_use(ModelKind kind, const fs::path& model) {
  if (does_task(kind)) return fmt::format("headway predict {} FILE", model.string());
  if (kind == ModelKind::encoder)
    return fmt::format("headway finetune {} --train FILE --out DIR", model.string());
  constexpr std::array kUses = {"generate", "translate", "parse", "eval"};  // by kind
  return fmt::format("headway {} {}{}", kUses.at(static_cast<size_t>(kind)), model.string(),
                     kind == ModelKind::denoiser ? " FILE" : "");
}

int run_train(const TrainOptions& options, const Common& common) {
  if (options.out.empty()) refuse("--out is required; see --help");
  ConsoleObserver observer;
  return report_training(train(options, open_device(common, ranks()), observer, *ranks()), options,
                         common);
}

int report_training(const TrainResult& result, const TrainOptions& options, const Common& common) {
  const RunState& state = result.state;
  if (!state.finished) {
    print_note("interrupted",
               fmt::format("saved at step {}; continue with{}", state.step,
                           reads_a_pipe(options) || does_task(result.kind)
                               ? " the same command and --resume"
                               : ": headway train --resume --out " + options.out.string()));
  } else if (state.stop_reason == "early") {
    print_note("early stop",
               "the text is used up and validation is getting worse; more text or more dropout "
               "would help");
  } else if (state.stop_reason == "epochs" && !options.epochs && !does_task(result.kind)) {
    print_note(
        "early stop",
        "reading this text more often would help little, but more text would; --epochs 0 lifts "
        "the limit");
  }
  if (state.finished && state.best_step == 0)
    print_note("note",
               "training never beat the inherited weights, so they are kept; try a lower --lr");
  for (const auto& [name, value] : state.gauges)
    print_note("gauge", fmt::format("{} {:.3g}", name, value));
  if (common.json) {
    print_result(run_json(result, options.out));
  } else if (state.finished) {
    print_result(summary_text(result, options.out));
  }
  return state.finished ? 0 : kExitInterrupted;
}

}  // namespace headway::cli
