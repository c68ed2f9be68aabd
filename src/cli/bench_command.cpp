#include "base/fail.h"
#include "base/words.h"
#include "cli/commands.h"
#include "cli/observer.h"

namespace headway::cli {
namespace {

std::string profile_table(const Profile& profile) {
  constexpr double kLeastShare = 0.005;
  const double total = app::total_seconds(profile);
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
  return text + fmt::format("{:<40} {:>5} {:>8.2f} {:>5.1f}%\n", rest.name, rest.calls,
                            1000 * rest.seconds, 100 * rest.seconds / total);
}

std::string generating_text(const app::ArchitectureRequest& shape,
                            const app::GeneratingTimed& timed) {
  const double seconds = timed.time.token_seconds;
  return fmt::format(
      "{}, context {}, on {}\n{:.3f} ms a token, {:.2f} times as long as reading its {} of "
      "weights once\n",
      shape.architecture, shape.context, timed.device, 1000 * seconds, seconds / timed.read_seconds,
      format_bytes(static_cast<double>(timed.time.weight_bytes)));
}

std::string training_text(const app::BenchRequest& request, const app::TrainingTimed& timed,
                          int ranks) {
  const Benchmark& result = timed.benchmark;
  std::string text = fmt::format(
      "{}, {} parameters, batch {}, context {}, on {}, in {}\n"
      "compile {:.3f} s, step {:.1f} ms, {} tokens/s, {:.1f} GFLOP/s, peak memory {}\n",
      request.shape.architecture, format_count(static_cast<double>(result.parameters)),
      timed.recipe.batch, request.shape.context, timed.device, timed.recipe.precision,
      result.compile_seconds, 1000 * result.step_seconds, format_count(result.tokens_per_second),
      result.gflops, format_bytes(static_cast<double>(result.peak_bytes)));
  if (const auto [summed, gathered] = result.traffic; ranks > 1) {
    text += fmt::format("{} such ranks share the batch, and in each step sum {} and gather {}\n",
                        ranks, format_bytes(static_cast<double>(summed)),
                        format_bytes(static_cast<double>(gathered)));
  }
  return request.profile ? text + profile_table(result.profile) : text;
}

}  // namespace

int run_bench(const BenchFlags& flags, const GeneralFlags& general) {
  ConsoleObserver observer;
  const app::DeviceOptions device = on_all_ranks(general.device);
  if (flags.generate) {
    const app::GeneratingTimed timed = bench_generating(flags.request, device, observer);
    print_result(general.json ? timed.json : generating_text(flags.request.shape, timed));
  } else {
    const app::TrainingTimed timed = bench_training(flags.request, device, observer);
    print_result(general.json ? timed.json
                              : training_text(flags.request, timed, device.ranks().size()));
  }
  return 0;
}

}  // namespace headway::cli
