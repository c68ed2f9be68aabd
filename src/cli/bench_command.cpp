#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/ranks.h"
#include "cluster/agreement.h"
#include "decode/timing.h"
#include "support/fail.h"
#include "support/words.h"
#include "train/benchmark.h"
#include "train/defaults.h"
#include "train/replicas.h"

namespace headway::cli {
namespace {

double total_seconds(const Profile& profile) {
  double seconds = 0;
  for (const KernelTime& kernel : profile.kernels) seconds += kernel.seconds;
  return seconds;
}

nlohmann::ordered_json profile_json(const Profile& profile) {
  auto kernels = nlohmann::ordered_json::array();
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
  return text +
         fmt::format("\nThe threads meet {} times, and one works alone for {:.1f}% of the time.\n",
                     profile.meetings, 100 * profile.serial_share);
}

int bench_generating(const BenchFlags& flags, const Common& common) {
  if (ranks()->size() > 1) refuse("--generate times one process; start it without mpirun or srun");
  const ShapeFlags& shape = flags.shape;
  const std::shared_ptr<Backend> backend = open_device(common);
  const DecodingTime time = time_decoding(load_shape(shape), {shape.vocab, shape.context},
                                          flags.steps.value_or(3), backend);
  const double reading = backend->measure_reading(time.weight_bytes);
  if (common.json) {
    print_json({{"token_seconds", time.token_seconds},
                {"tokens_per_second", 1 / time.token_seconds},
                {"weight_bytes", time.weight_bytes},
                {"read_seconds", reading},
                {"device", backend->description()}});
  } else {
    print_result(fmt::format(
        "{}, context {}, on {}\n{:.3f} ms a token, {:.2f} times as long as reading its {} of "
        "weights once\n",
        shape.architecture, shape.context, backend->description(), 1000 * time.token_seconds,
        time.token_seconds / reading, format_bytes(static_cast<double>(time.weight_bytes))));
  }
  return 0;
}

}  // namespace

int run_bench(const BenchFlags& flags, const Common& common) {
  if (flags.generate) return bench_generating(flags, common);
  const ShapeFlags& shape = flags.shape;
  const Cluster& cluster = *ranks();
  const Sizes sizes{
      shape.vocab, shape.context,
      flags.batch.value_or(default_batch(shape.context, cluster.size() * flags.micro_batches))};
  const std::shared_ptr<Backend> backend = open_device(common, ranks());
  const Architecture architecture = with_optimizer(load_shape(shape), flags.optimizer);
  check_agreement(cluster, {architecture_fact(architecture)});
  const StepSettings settings{sizes,
                              flags.micro_batches,
                              choose_recipe(architecture, sizes, {}).optimizer,
                              0,
                              agree_on_precision(cluster, flags.precision, *backend),
                              cluster.size(),
                              cluster.rank()};
  const Benchmark result =
      benchmark_step(architecture, settings, flags.steps.value_or(20), backend, flags.profile);
  for (const std::string& warning : backend->warnings()) print_note("warning", warning);
  const auto [summed, gathered] = result.traffic;
  if (common.json) {
    nlohmann::ordered_json summary = {{"compile_seconds", result.compile_seconds},
                                      {"step_seconds", result.step_seconds},
                                      {"tokens_per_second", result.tokens_per_second},
                                      {"gflops", result.gflops},
                                      {"parameters", result.parameters},
                                      {"planned_memory_bytes", result.planned_bytes},
                                      {"peak_memory_bytes", result.peak_bytes},
                                      {"device", backend->description()},
                                      {"precision", to_string(settings.precision)},
                                      {"ranks", cluster.size()},
                                      {"exchanged_bytes", summed + gathered},
                                      {"gathered_bytes", gathered}};
    if (flags.profile) summary["profile"] = profile_json(result.profile);
    print_json(summary);
    return 0;
  }
  print_result(fmt::format(
      "{}, {} parameters, batch {}, context {}, on {}, in {}\n"
      "compile {:.3f} s, step {:.1f} ms, {} tokens/s, {:.1f} GFLOP/s, peak memory {}\n",
      shape.architecture, format_count(static_cast<double>(result.parameters)), sizes.batch,
      sizes.context, backend->description(), to_string(settings.precision), result.compile_seconds,
      1000 * result.step_seconds, format_count(result.tokens_per_second), result.gflops,
      format_bytes(static_cast<double>(result.peak_bytes))));
  if (cluster.size() > 1) {
    print_result(fmt::format(
        "{} such ranks share the batch, and in each step sum {} and gather {}\n", cluster.size(),
        format_bytes(static_cast<double>(summed)), format_bytes(static_cast<double>(gathered))));
  }
  if (flags.profile) print_result(profile_table(result.profile));
  return 0;
}

}  // namespace headway::cli
