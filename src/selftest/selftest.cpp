#include "selftest/selftest.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/fail.h"
#include "decode/probe.h"
#include "model/weights.h"
#include "selftest/cases.h"
#include "tasks/text/text_task.h"
#include "train/benchmark.h"
#include "train/recipe.h"

namespace headway::selftest {
namespace {

using Target = const std::shared_ptr<Backend>&;

constexpr Size kOdd{2, 7, 3, 5};
constexpr Size kEven{3, 48, 2, 32};   // for packed loads and tensor cores
constexpr Size kTiled{2, 90, 2, 16};  // more steps than a tile of attention has
constexpr Sizes kPresetSizes{29, 16, 2};

void add_case(std::vector<Check>& checks, const std::string& name, const Size& size,
              Precision precision, bool brief = false) {
  const Case& one = cases().at(name);
  checks.push_back({one.family, fmt::format("{} {}", name, to_string(size.full())), precision,
                    brief, [&one, size, precision](Target backend) {
                      Example example;
                      const NodeId y = one.build(example, size).id;
                      return graph_error(backend, with_output(example.graph, "y", y),
                                         example.values, "y", precision);
                    }});
}

void add_kernel_checks(std::vector<Check>& checks) {
  const std::set<std::string> multiply = {"products", "experts", "attention", "head"};
  for (const auto& [name, one] : cases()) {
    add_case(checks, name, kOdd, Precision::float32);
    if (one.family == "element-wise") continue;
    // In float32 attention is made of products and regions, which have their own checks.
    if (one.family == "attention" && name != "causal_attention") {
      if (!name.starts_with("relative"))
        add_case(checks, name, kTiled, Precision::bfloat16, name == "attention_with_dropout");
      continue;
    }
    add_case(checks, name, kEven, Precision::float32, name == "untake" || name == "expert_linear");
    if (multiply.contains(one.family))
      add_case(checks, name, kEven, Precision::bfloat16, name == "causal_attention");
  }
  // Rows of many warps, more indices than one block sorts, and more rows than there are threads.
  add_case(checks, "softmax", {1, 3, 1, 2052}, Precision::float32, true);
  add_case(checks, "softmax", {1, 2, 1, 9001}, Precision::float32);
  add_case(checks, "scatter", {3, 1000, 2, 3}, Precision::float32, true);
  add_case(checks, "first_alike", {3, 1000, 2, 1}, Precision::float32);
  add_case(checks, "shift", {5, 1000, 2, 128}, Precision::float32);
  add_case(checks, "causal_attention", {1, 256, 1, 64}, Precision::bfloat16);
  add_case(checks, "attention", {1, 70, 1, 120}, Precision::bfloat16);
  // Several tiles of the tensor cores' product, with 72 keys.
  add_case(checks, "scores", {2, 70, 2, 72}, Precision::bfloat16);
  add_case(checks, "expert_linear", {2, 72, 3, 80}, Precision::bfloat16);
  add_case(checks, "linear", kOdd, Precision::bfloat16);
}

Architecture small_preset(const std::string& name) {
  Architecture architecture = load_architecture(name);
  for (const char* setting :
       {"width=32", "heads=2", "depth=1", "hidden=48", "ngram_rows=53", "bigram_rows=53"}) {
    if (architecture.find(setting_name(setting)) != nullptr) apply_setting(architecture, setting);
  }
  return architecture;
}

// The second step shows the first one's update, and is the first that a GPU replays. The weights
// are not compared: an optimiser takes whole steps on gradients that are only rounding errors.
NamedValues two_steps(Target backend, const Architecture& architecture, Precision precision) {
  Workspace workspace(backend);
  Recipe recipe = recipe_of(architecture, kPresetSizes);
  if (precision == Precision::bfloat16) recipe.precision = "bfloat16";
  const StepPlans plans = plan_step(architecture, {kPresetSizes, recipe}, workspace);
  Stepper stepper(plans, workspace);
  initialise_with_noise(workspace, plans.parameters, 1);
  NamedValues found;
  for (int64_t step = 0; step < 2; ++step) {
    const StepResult result = stepper.run(step, 3e-3, [](int64_t /*first*/, Batch& batch) {
      random_batches(kPresetSizes)(0, batch);
    });
    found["loss"].push_back(result.loss);
    found["norm"].push_back(result.gradient_norm);
    // Element by element only in float32, as rounding turns some units on or off.
    if (step > 0 || precision != Precision::float32) continue;
    for (const Input& state : plans.state()) {
      std::vector<float> values(state.shape.size());
      workspace.buffer(state).read(values);
      std::vector<double>& kind = found[state.name.substr(0, state.name.find('/') + 1)];
      kind.insert(kind.end(), values.begin(), values.end());
    }
  }
  return found;
}

double step_error(Target backend, const Architecture& architecture, Precision precision) {
  NamedValues expected = two_steps(make_reference_backend(), architecture, precision);
  NamedValues actual = two_steps(backend, architecture, precision);
  for (auto& [name, values] : expected) {  // moments are far below 1
    double largest = 1e-30;
    for (const double value : values) largest = std::max(largest, std::abs(value));
    for (auto* const list : {&values, &actual.at(name)}) {
      for (double& value : *list) value /= largest;
    }
  }
  return distance(actual, expected);
}

void add_preset_checks(std::vector<Check>& checks) {
  for (const Preset& preset : list_presets()) {
    const std::string name = preset.name;
    for (const Precision precision : {Precision::float32, Precision::bfloat16}) {
      const bool brief = name == (precision == Precision::float32 ? kDefaultArchitecture : "gpt2");
      checks.push_back({name, "training", precision, brief, [=](Target backend) {
                          return step_error(backend, small_preset(name), precision);
                        }});
    }
    checks.push_back({name, "decoding", Precision::float32, false, [=](Target backend) {
                        const Probe probe = probe_architecture(
                            small_preset(name), kPresetSizes.vocab, kPresetSizes.context, backend);
                        const double leaks =
                            probe.from_later_tokens + probe.from_other_rows + probe.from_padding;
                        return leaks > 0 ? HUGE_VAL : probe.from_caching;
                      }});
  }
}

}  // namespace

double graph_error(Target backend, const Graph& graph, const NamedValues& inputs,
                   const std::string& differentiated, Precision precision) {
  const Graph tuned = with_gradients(Workspace(backend).tune(graph, precision), differentiated);
  return distance(run_on(backend, tuned, inputs, precision),
                  evaluate_reference(with_gradients(graph, differentiated), inputs));
}

std::vector<Check> all_checks() {
  std::vector<Check> checks;
  add_kernel_checks(checks);
  std::ranges::stable_sort(checks, {}, &Check::family);
  add_preset_checks(checks);
  return checks;
}

std::vector<Finding> run_checks(Target backend, bool brief,
                                const std::function<void(double)>& progress) {
  std::vector<Check> checks = all_checks();
  std::erase_if(checks, [&](const Check& check) {
    return (brief && !check.brief) || !backend->has_precision(check.precision);
  });
  std::vector<Finding> findings;
  for (const Check& check : checks) {
    Finding& finding = findings.emplace_back(Finding{check, HUGE_VAL});
    const size_t warned = backend->warnings().size();
    try {
      finding.error = check.measure(backend);
      if (!brief && backend->warnings().size() > warned)
        finding.failure = backend->warnings().back();
      if (!(finding.error <= check.tolerance()))
        finding.failure = fmt::format("off by {:.2g}, over {}", finding.error, check.tolerance());
    } catch (const DeviceLost& error) {
      finding.failure = fmt::format("{}. The device is lost, so the {} checks after it did not run",
                                    error.what(), checks.size() - findings.size());
      break;
    } catch (const std::exception& error) {
      finding.failure = error.what();
    }
    if (progress)
      progress(static_cast<double>(findings.size()) / static_cast<double>(checks.size()));
  }
  return findings;
}

}  // namespace headway::selftest
