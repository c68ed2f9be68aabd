// The commands that need an architecture but no text or weights.
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/console.h"
#include "compile/hoisting.h"
#include "decode/probe.h"
#include "support/fail.h"
#include "support/words.h"
#include "train/benchmark.h"
#include "train/defaults.h"

namespace headway::cli {

Architecture ShapeFlags::load() const {
  Architecture loaded = load_architecture(architecture);
  for (const std::string& setting : settings) apply_setting(loaded, setting);
  for (const std::string& warning : loaded.warnings) print_note("warning", warning);
  return loaded;
}

int run_arch_list(const Common& common) {
  auto listed = nlohmann::ordered_json::array();
  for (const Preset& preset : list_presets()) {
    listed.push_back({{"name", preset.name}, {"summary", preset.summary}});
    if (!common.json) print_result(fmt::format("{:<20} {}\n", preset.name, preset.summary));
  }
  if (common.json) print_json({{"presets", listed}});
  return 0;
}

int run_arch_show(const ShapeFlags& flags, const Common& common) {
  const Architecture architecture = flags.load();
  const Sizes sizes{flags.vocab, flags.context};
  const Graph graph = lower(architecture, sizes, Mode::inference);
  const int64_t parameters =
      count_elements(parameters_of(lower(architecture, sizes, Mode::training)));
  const double flops = count_flops(hoist(graph, "").rest) / static_cast<double>(flags.context);
  if (common.json) {
    const Settings settings = settings_of(architecture, sizes);
    nlohmann::ordered_json values = settings.numbers;
    values.update(nlohmann::ordered_json(settings.texts));
    print_json({{"name", architecture.name},
                {"text", to_string(architecture)},
                {"vocab", flags.vocab},
                {"context", flags.context},
                {"settings", values},
                {"parameters", parameters},
                {"flops_per_token", flops},
                {"hash", fmt::format("{:016x}", structural_hash(graph))}});
  } else {
    // As comments, so that the output is itself an architecture file.
    print_result(
        fmt::format("{}\n# With a vocabulary of {} and a context of {}:\n#   {} parameters\n"
                    "#   {:.0f} FLOPs per token in the forward pass's matrix products\n",
                    to_string(architecture), flags.vocab, flags.context, parameters, flops));
  }
  return 0;
}

int run_arch_check(const ShapeFlags& flags, const Common& common) {
  constexpr double kRoundingLimit = 1e-3;
  const Architecture architecture = flags.load();
  const Sizes sizes{flags.vocab, flags.context};
  const std::shared_ptr<Backend> backend = common.backend();
  const Recipe recipe = choose_recipe(architecture, sizes, {});
  const int64_t parameters = count_elements(
      plan_step(architecture, {sizes, 1, recipe.optimizer}, Workspace(backend)).parameters);
  const Probe probe = probe_architecture(architecture, flags.vocab, flags.context, backend);
  if (probe.from_later_tokens > 0 || probe.from_other_rows > 0) {
    refuse("{}: with random weights, a logit changes with {}", architecture.name,
           probe.from_other_rows > 0 ? "another row of the batch" : "a later token");
  }
  if (probe.from_caching > kRoundingLimit) {
    refuse(
        "{}: cached decoding differs from a full pass by {:.2g} of the largest logit; the model "
        "magnifies rounding errors",
        architecture.name, probe.from_caching);
  }
  if (common.json) {
    print_json({{"name", architecture.name},
                {"ok", true},
                {"parameters", parameters},
                {"decoding_difference", probe.from_caching},
                {"warnings", architecture.warnings}});
  } else {
    print_result(
        fmt::format("{} is ok: {} parameters, causal by proof and by probe, and cached decoding "
                    "matches a full pass.\n",
                    architecture.name, parameters));
  }
  return 0;
}

int run_bench(const BenchFlags& flags, const Common& common) {
  const ShapeFlags& shape = flags.shape;
  const Sizes sizes{shape.vocab, shape.context,
                    flags.batch.value_or(default_batch(shape.context, flags.micro_batches))};
  const std::shared_ptr<Backend> backend = common.backend();
  const Architecture architecture = with_optimizer(shape.load(), flags.optimizer);
  const Optimizer optimizer = choose_recipe(architecture, sizes, {}).optimizer;
  const Benchmark result =
      benchmark_step(architecture, {sizes, flags.micro_batches, optimizer}, flags.steps, backend);
  if (common.json) {
    print_json({{"compile_seconds", result.compile_seconds},
                {"step_seconds", result.step_seconds},
                {"tokens_per_second", result.tokens_per_second},
                {"gflops", result.gflops},
                {"parameters", result.parameters},
                {"planned_memory_bytes", result.planned_bytes},
                {"peak_memory_bytes", result.peak_bytes},
                {"device", backend->description()}});
  } else {
    print_result(fmt::format(
        "{}, {} parameters, batch {}, context {}, on {}\n"
        "compile {:.3f} s, step {:.1f} ms, {} tokens/s, {:.1f} GFLOP/s, peak memory {}\n",
        shape.architecture, format_count(static_cast<double>(result.parameters)), sizes.batch,
        sizes.context, backend->description(), result.compile_seconds, 1000 * result.step_seconds,
        format_count(result.tokens_per_second), result.gflops,
        format_bytes(static_cast<double>(result.peak_bytes))));
  }
  return 0;
}

}  // namespace headway::cli
