// The commands that need an architecture but no text or weights.
#include <nlohmann/json.hpp>

#include "arch/outline.h"
#include "base/fail.h"
#include "cli/commands.h"
#include "cli/observer.h"
#include "compile/hoisting.h"
#include "decode/probe.h"
#include "train/recipe.h"
#include "train/step.h"

namespace headway::cli {
namespace {

Architecture load_shape(const app::ArchitectureRequest& flags) {
  ConsoleObserver observer;
  return load_requested(flags, observer);
}

}  // namespace

int run_arch_list(const GeneralFlags& general) {
  auto listed = nlohmann::ordered_json::array();
  for (const Preset& preset : list_presets()) {
    listed.push_back({{"name", preset.name}, {"summary", preset.summary}});
    if (!general.json) print_result(fmt::format("{:<20} {}\n", preset.name, preset.summary));
  }
  if (general.json) print_json({{"presets", listed}});
  return 0;
}

int run_arch_show(const app::ArchitectureRequest& flags, const GeneralFlags& general) {
  const Architecture architecture = load_shape(flags);
  const Sizes sizes{flags.vocab, flags.context};
  const Graph graph = lower(architecture, sizes, Mode::inference);
  const int64_t parameters =
      count_elements(parameters_of(lower(architecture, sizes, Mode::training)));
  const double flops = count_flops(hoist(graph, "").rest) / static_cast<double>(flags.context);
  const std::string text = to_string(outline(architecture));
  if (general.json) {
    const Settings settings = settings_of(architecture, sizes);
    nlohmann::ordered_json values = settings.numbers;
    values.update(nlohmann::ordered_json(settings.texts));
    print_json({{"name", architecture.name},
                {"text", text},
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
                    text, flags.vocab, flags.context, parameters, flops));
  }
  return 0;
}

int run_arch_check(const app::ArchitectureRequest& flags, const GeneralFlags& general) {
  constexpr double kRoundingLimit = 1e-3;
  const Architecture architecture = load_shape(flags);
  const Sizes sizes{flags.vocab, flags.context};
  const std::shared_ptr<Backend> backend = open_device(general);
  const Recipe recipe = recipe_of(architecture, sizes);
  const int64_t parameters =
      count_elements(plan_step(architecture, {sizes, recipe}, Workspace(backend)).parameters);
  const Probe probe = probe_architecture(architecture, flags.vocab, flags.context, backend);
  if (probe.from_later_tokens > 0 || probe.from_other_rows > 0) {
    refuse("{}: with random weights, a logit changes with {}", architecture.name,
           probe.from_other_rows > 0 ? "another row of the batch" : "a later token");
  }
  if (probe.from_padding > 0) {
    refuse("{}: a logit changes with the source's padding; give 'mask' the 'keys' of its scores",
           architecture.name);
  }
  if (probe.from_caching > kRoundingLimit) {
    refuse(
        "{}: cached decoding differs from a full pass by {:.2g} of the largest logit; the model "
        "magnifies rounding errors",
        architecture.name, probe.from_caching);
  }
  if (general.json) {
    print_json({{"name", architecture.name},
                {"ok", true},
                {"parameters", parameters},
                {"decoding_difference", probe.from_caching},
                {"warnings", architecture.warnings}});
  } else if (!has_input(lower(architecture, sizes, Mode::inference), kTokensInput)) {
    print_result(fmt::format("{} is ok: {} parameters, an encoder that padding cannot change.\n",
                             architecture.name, parameters));
  } else {
    print_result(
        fmt::format("{} is ok: {} parameters, causal by proof and by probe, and cached decoding "
                    "matches a full pass.\n",
                    architecture.name, parameters));
  }
  return 0;
}

}  // namespace headway::cli
