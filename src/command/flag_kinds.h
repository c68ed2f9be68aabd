// The kinds of flag that the commands are made of.
#pragma once

#include <CLI/CLI.hpp>
#include <charconv>

#include "base/fail.h"
#include "base/words.h"
#include "command/command.h"

namespace headway {

constexpr int64_t kLargestSize = 1 << 24;
constexpr int64_t kLargestCount = 1'000'000'000'000;

// CLI11's own conversion reads 010 as octal, and lets a negative number wrap round.
template <typename Target>
CLI::Option* add_integer(CLI::App& app, const std::string& name, Target& target, int64_t lowest,
                         int64_t highest, const std::string& help) {
  const auto parse = [=, &target](const std::string& text) {
    int64_t value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || end != text.data() + text.size() || value < lowest ||
        value > highest) {
      refuse("{} must be a whole number from {} to {}, not '{}'", name, lowest, highest, text);
    }
    target = static_cast<Target>(value);
  };
  return app.add_option_function<std::string>(name, parse, help)->type_name("N");
}

template <typename Target>
CLI::Option* add_real(CLI::App& app, const std::string& name, Target& target,
                      const std::string& help) {
  return app
      .add_option_function<double>(
          name, [&target](double value) { target = value; }, help)
      ->type_name("X");
}

template <typename Target>
CLI::Option* add_text(CLI::App& app, const std::string& name, Target& target,
                      const std::string& type, const std::string& help) {
  return app
      .add_option_function<std::string>(
          name, [&target](const std::string& text) { target = text; }, help)
      ->type_name(type);
}

// A flag that may be repeated, with one value each time.
inline void add_list(CLI::App& app, const std::string& name, std::vector<std::string>& target,
                     const std::string& type, const std::string& help) {
  app.add_option_function<std::string>(
         name, [&target](const std::string& text) { target.push_back(text); }, help)
      ->type_name(type)
      ->trigger_on_parse();
}

inline void add_duration(CLI::App& app, const std::string& name, const std::string& help,
                         const std::function<void(double)>& set) {
  app.add_option_function<std::string>(
         name, [set](const std::string& text) { set(parse_duration(text)); }, help)
      ->type_name("TIME");
}

inline void add_seed(CLI::App& app, std::optional<uint64_t>& seed, const std::string& help) {
  add_integer(app, "--seed", seed, 0, std::numeric_limits<int64_t>::max(), help);
}

inline void add_settings(CLI::App& app, std::vector<std::string>& settings) {
  add_list(app, "--set", settings, "KEY=VALUE", "Change a setting, such as width=256; repeatable");
}

inline void add_optimizer(CLI::App& app, std::optional<std::string>& name) {
  add_text(app, "--optimizer", name, "NAME",
           "adamw, muon, adafactor, lamb, adagrad or rowwise [the architecture's]");
}

inline void add_precision(CLI::App& app, std::optional<Precision>& precision) {
  app.add_option_function<std::string>(
         "--precision",
         [&precision](const std::string& name) { precision = parse_precision(name); },
         "Of the products in training: float32 or bfloat16 [the faster]")
      ->type_name("NAME");
}

template <typename Folder>
void add_text_flags(CLI::App& app, std::vector<std::string>& fields, Folder& cache_folder) {
  add_list(app, "--text-field", fields, "NAME",
           "The JSON Lines field with the text; repeatable [text]");
  add_text(app, "--cache-dir", cache_folder, "DIR",
           "Where token ids and kernels are cached [~/.cache/headway]");
}

inline void add_tensorboard(CLI::App& app, TrainOptions& o) {
  add_text(app, "--tensorboard", o.tensorboard, "DIR",
           "Also write the curves there, for TensorBoard");
}

inline CLI::App& add_command(CLI::App& parent, const std::string& name, const std::string& help,
                             const std::string& example, Common& common) {
  CLI::App& app = *parent.add_subcommand(name, help);
  app.footer("Example:\n  " + example);
  app.add_flag("--json", common.json, "Print the result as one JSON object")->group("General");
  add_text(app, "--device", common.device.name, "NAME",
           "auto, cpu, cuda, or the slow float64 reference [auto]")
      ->group("General");
  add_integer(app, "--threads", common.device.threads, 1, 1024,
              "Threads [all that the process may use]")
      ->group("General");
  return app;
}

// Those that `train` and `finetune` share.
void add_optimisation_flags(CLI::App& app, TrainOptions& o);
void add_validation_flags(CLI::App& app, TrainOptions& o, int usual_patience);

void add_finetune_flags(CLI::App& app, labelled::FinetuneOptions& options);
void add_predict_flags(CLI::App& app, PredictFlags& flags);
void add_task_flags(CLI::App& app, TaskFlags& flags);
void add_import_flags(CLI::App& app, ImportOptions& options);

void add_serve_flags(CLI::App& app, serve::Options& options);

void add_completion_command(CLI::App& app, std::string& script);

}  // namespace headway
