#include "app/bench.h"

#include "base/fail.h"
#include "base/json.h"
#include "train/replicas.h"

namespace headway::app {
namespace {

Json profile_json(const Profile& profile) {
  Json kernels = Json::array();
  for (const KernelTime& kernel : profile.kernels) {
    kernels.push_back({{"name", kernel.name},
                       {"calls", kernel.calls},
                       {"seconds", kernel.seconds},
                       {"share", kernel.seconds / total_seconds(profile)},
                       {"flops", kernel.flops},
                       {"bytes", kernel.bytes},
                       {"of_peak", kernel.of_peak}});
  }
  return {{"peak_gflops", profile.peak_flops / 1e9},
          {"peak_bytes_per_second", profile.peak_bytes},
          {"kernels", kernels}};
}

}  // namespace

double total_seconds(const Profile& profile) {
  double seconds = 0;
  for (const KernelTime& kernel : profile.kernels) seconds += kernel.seconds;
  return seconds;
}

Architecture load_requested(const ArchitectureRequest& request, Logger& logger) {
  Architecture loaded = with_settings(load_architecture(request.architecture), request.set);
  for (const std::string& warning : loaded.warnings) logger.note("warning", warning);
  return loaded;
}

TrainingTimed bench_training(const BenchRequest& request, const DeviceOptions& device,
                             Logger& logger) {
  const ArchitectureRequest& shape = request.shape;
  const TrainSettings& chosen = request.settings;
  const Cluster& ranks = device.ranks();
  const int64_t parts = chosen.accumulate.value_or(1);
  const Sizes sizes{shape.vocab, shape.context,
                    chosen.batch.value_or(default_batch(shape.context, ranks.size() * parts))};
  const std::shared_ptr<Backend> backend = make_backend(device, logger);
  const Architecture architecture = with_optimizer(load_requested(shape, logger), chosen.optimizer);
  check_agreement(ranks, {architecture_fact(architecture)});
  Recipe recipe = recipe_of(architecture, sizes);
  recipe.batch = sizes.batch;
  recipe.accumulate = parts;
  recipe.precision = choose_precision(chosen.precision, *backend, ranks);
  const Benchmark result = benchmark_step(architecture, {sizes, recipe, ranks.size(), ranks.rank()},
                                          request.repeats.value_or(20), backend, request.profile);
  const auto [summed, gathered] = result.traffic;
  Json json = {{"compile_seconds", result.compile_seconds},
               {"step_seconds", result.step_seconds},
               {"tokens_per_second", result.tokens_per_second},
               {"gflops", result.gflops},
               {"parameters", result.parameters},
               {"planned_memory_bytes", result.planned_bytes},
               {"peak_memory_bytes", result.peak_bytes},
               {"device", backend->description()},
               {"precision", recipe.precision},
               {"ranks", ranks.size()},
               {"exchanged_bytes", summed + gathered},
               {"gathered_bytes", gathered}};
  if (request.profile) json["profile"] = profile_json(result.profile);
  return {result, recipe, backend->description(), json_line(json)};
}

GeneratingTimed bench_generating(const BenchRequest& request, const DeviceOptions& device,
                                 Logger& logger) {
  if (device.ranks().size() > 1)
    refuse("--generate times one process; start it without mpirun or srun");
  const ArchitectureRequest& shape = request.shape;
  const std::shared_ptr<Backend> backend = make_backend(device, logger);
  const DecodingTime time =
      time_decoding(load_requested(shape, logger), {shape.vocab, shape.context},
                    request.repeats.value_or(3), backend);
  const double reading = backend->measure_reading(time.weight_bytes);
  return {time, reading, backend->description(),
          json_line({{"token_seconds", time.token_seconds},
                     {"tokens_per_second", 1 / time.token_seconds},
                     {"weight_bytes", time.weight_bytes},
                     {"read_seconds", reading},
                     {"device", backend->description()}})};
}

}  // namespace headway::app
