#include "app/bench.h"

#include "base/fail.h"
#include "base/json.h"
#include "base/words.h"
#include "decode/timing.h"
#include "train/benchmark.h"
#include "train/replicas.h"

namespace headway::app {
namespace {

double total_seconds(const Profile& profile) {
  double seconds = 0;
  for (const KernelTime& kernel : profile.kernels) seconds += kernel.seconds;
  return seconds;
}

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
          {"meetings", profile.meetings},
          {"serial_share", profile.serial_share},
          {"waiting_share", profile.waiting_share},
          {"kernels", kernels}};
}

std::string profile_table(const Profile& profile) {
  constexpr double kLeastShare = 0.005;
  const double total = total_seconds(profile);
  std::string text = fmt::format(
      "\nAt best, this machine multiplies at {:.0f} GFLOP/s and reads {:.0f} GB/s.\n\n"
      "{:<40} {:>5} {:>8} {:>6} {:>14} {:>7}\n",
      profile.peak_flops / 1e9, profile.peak_bytes / 1e9, "Kernel", "Calls", "ms", "Share", "Speed",
      "Of peak");
  KernelTime rest{"the rest"};
  for (const KernelTime& kernel : profile.kernels) {
    if (kernel.seconds < kLeastShare * total) {
      rest.calls += kernel.calls;
      rest.seconds += kernel.seconds;
      continue;
    }
    const bool multiplies = kernel.flops > 0;
    text += fmt::format("{:<40} {:>5} {:>8.2f} {:>5.1f}% {:>6.0f} {:<7} {:>6.0f}%\n", kernel.name,
                        kernel.calls, 1000 * kernel.seconds, 100 * kernel.seconds / total,
                        (multiplies ? kernel.flops : kernel.bytes) / kernel.seconds / 1e9,
                        multiplies ? "GFLOP/s" : "GB/s", 100 * kernel.of_peak);
  }
  text += fmt::format("{:<40} {:>5} {:>8.2f} {:>5.1f}%\n", rest.name, rest.calls,
                      1000 * rest.seconds, 100 * rest.seconds / total);
  if (profile.meetings == 0) return text;
  return text + fmt::format(
                    "\nThe threads meet {} times. One works alone for {:.1f}% of the time, and "
                    "each waits at meetings for {:.1f}%.\n",
                    profile.meetings, 100 * profile.serial_share, 100 * profile.waiting_share);
}

BenchSummary bench_training(const BenchRequest& request, const DeviceOptions& device,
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
  for (const std::string& warning : backend->warnings()) logger.note("warning", warning);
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
  std::string text = fmt::format(
      "{}, {} parameters, batch {}, context {}, on {}, in {}\n"
      "compile {:.3f} s, step {:.1f} ms, {} tokens/s, {:.1f} GFLOP/s, peak memory {}\n",
      shape.architecture, format_count(static_cast<double>(result.parameters)), recipe.batch,
      shape.context, backend->description(), recipe.precision, result.compile_seconds,
      1000 * result.step_seconds, format_count(result.tokens_per_second), result.gflops,
      format_bytes(static_cast<double>(result.peak_bytes)));
  if (ranks.size() > 1) {
    text += fmt::format("{} such ranks share the batch, and in each step sum {} and gather {}\n",
                        ranks.size(), format_bytes(static_cast<double>(summed)),
                        format_bytes(static_cast<double>(gathered)));
  }
  if (request.profile) {
    json["profile"] = profile_json(result.profile);
    text += profile_table(result.profile);
  }
  return {text, json_line(json)};
}

BenchSummary bench_generating(const BenchRequest& request, const DeviceOptions& device,
                              Logger& logger) {
  if (device.ranks().size() > 1)
    refuse("--generate times one process; start it without mpirun or srun");
  const ArchitectureRequest& shape = request.shape;
  const std::shared_ptr<Backend> backend = make_backend(device, logger);
  const DecodingTime time =
      time_decoding(load_requested(shape, logger), {shape.vocab, shape.context},
                    request.repeats.value_or(3), backend);
  const double reading = backend->measure_reading(time.weight_bytes);
  const std::string text = fmt::format(
      "{}, context {}, on {}\n{:.3f} ms a token, {:.2f} times as long as reading its {} of weights "
      "once\n",
      shape.architecture, shape.context, backend->description(), 1000 * time.token_seconds,
      time.token_seconds / reading, format_bytes(static_cast<double>(time.weight_bytes)));
  return {text, json_line({{"token_seconds", time.token_seconds},
                           {"tokens_per_second", 1 / time.token_seconds},
                           {"weight_bytes", time.weight_bytes},
                           {"read_seconds", reading},
                           {"device", backend->description()}})};
}

}  // namespace

Architecture load_requested(const ArchitectureRequest& request, Logger& logger) {
  Architecture loaded = with_settings(load_architecture(request.architecture), request.set);
  for (const std::string& warning : loaded.warnings) logger.note("warning", warning);
  return loaded;
}

BenchSummary bench(const BenchRequest& request, const DeviceOptions& device, Logger& logger) {
  return (request.generate ? bench_generating : bench_training)(request, device, logger);
}

}  // namespace headway::app
