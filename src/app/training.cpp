#include "app/training.h"

#include "app/checks.h"
#include "base/json.h"
#include "experiment/report/report.h"

namespace headway::app {

TrainRequest prepare(TrainRequest request, const DeviceOptions& device, Observer& observer) {
  check_settings(request.settings);
  check_choice("--objective", request.data.objective,
               {"next", "spans", "masked", kRepliesObjective});
  check_choice("--learn", request.data.columns.learn, {"class", "score", "labels"});
  check_choice("--normalize", request.data.normalize, {"nfc", "none"});
  request.data.cache_folder = device.cache_folder;
  request.data.while_reading = [&observer] { observer.progressed("reading the text", {}); };
  return request;
}

Trained train(const TrainRequest& request, const DeviceOptions& device, Observer& observer) {
  if (request.out.empty()) refuse("--out is required; see --help");
  const TrainRequest prepared = prepare(request, device, observer);
  const TrainResult result =
      headway::train(prepared, make_backend(device, observer), observer, device.ranks());
  const RunState& state = result.state;
  return {result,
          {state.step, state.tokens, result.parameters, state.times.train, state.best.loss(),
           result.task->models_text ? state.best.bits_per_byte() : NAN,
           run_json(result, request.out), state.best.quality, state.best.share}};
}

PlanSummary plan(const TrainRequest& request, const DeviceOptions& device, Observer& observer) {
  if (request.resume) refuse("a plan is of a new run, so it does not go with --resume");
  const TrainRequest prepared = prepare(request, device, observer);
  const auto [planned, parameters, memory_bytes, text_tokens] =
      dry_run(prepared, make_backend(device, observer), observer, device.ranks());
  const Model& model = planned.model;
  const Settings settings = settings_of(model.architecture, model.sizes(1));
  std::vector<std::string> sizes;
  for (const auto& [name, value] : settings.numbers) {
    if (!name.starts_with("train.")) sizes.push_back(fmt::format("{}={:g}", name, value));
  }
  Json values = settings.numbers;
  values.update(Json(settings.texts));
  const Json json = {
      {"architecture", model.architecture.name},
      {"settings", values},
      {"vocab", model.vocab()},
      {"context", model.context},
      {"parameters", parameters},
      {"planned_memory_bytes", memory_bytes},
      {"text_tokens", text_tokens},
      {"expected_tokens", planned.expected_tokens > 0 ? planned.expected_tokens : NAN},
      {"training", Json::parse(to_json(Training{planned.recipe, planned.provenance}))}};
  const std::string text = fmt::format("Would train {} for {}, with {}.\n", model.architecture.name,
                                       describe_budget(planned.recipe), join(sizes));
  return {model.architecture.name, model.vocab(), model.context, parameters, memory_bytes, text,
          json_line(json)};
}

}  // namespace headway::app
