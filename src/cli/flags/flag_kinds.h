// The kinds of flag that the commands are made of.
#pragma once

#include <CLI/CLI.hpp>
#include <charconv>

#include "app/checks.h"
#include "cli/flags/command.h"

namespace headway::cli {

using app::kLargestCount;
using app::kLargestSize;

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

// For a number whose limits its use case checks.
template <typename Target>
CLI::Option* add_integer(CLI::App& app, const std::string& name, Target& target,
                         const std::string& help) {
  const auto parse = [=, &target](const std::string& text) {
    std::remove_reference_t<decltype(std::optional(target).value())> value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error == std::errc::result_out_of_range) refuse("{} cannot be as large as {}", name, text);
    if (error != std::errc() || end != text.data() + text.size())
      refuse("{} must be a whole number, not '{}'", name, text);
    target = value;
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
template <typename Item>
void add_list(CLI::App& app, const std::string& name, std::vector<Item>& target,
              const std::string& type, const std::string& help) {
  app.add_option_function<std::string>(
         name, [&target](const std::string& text) { target.emplace_back(text); }, help)
      ->type_name(type)
      ->trigger_on_parse();
}

template <typename Target>
void add_seed(CLI::App& app, Target& seed, const std::string& help) {
  add_integer(app, "--seed", seed, 0, std::numeric_limits<int64_t>::max(), help);
}

inline void add_set(CLI::App& app, std::vector<std::string>& set) {
  add_list(app, "--set", set, "KEY=VALUE", "Change a setting, such as width=256; repeatable");
}

inline void add_cache_dir(CLI::App& app, GeneralFlags& general) {
  add_text(app, "--cache-dir", general.device.cache_folder, "DIR",
           "Where token ids and kernels are cached [~/.cache/headway]");
}

inline void add_encoding(CLI::App& app, std::string& encoding) {
  add_text(app, "--encoding", encoding, "NAME", "Of the files, such as windows-1252 [UTF-8]");
}

template <typename Options>
void add_text_flags(CLI::App& app, Options& o) {
  add_encoding(app, o.encoding);
  add_list(app, "--include", o.include, "GLOB",
           "Of a folder, read only what matches, such as '*.py'; repeatable");
  add_list(app, "--exclude", o.exclude, "GLOB", "Of a folder, skip what matches; repeatable");
  add_list(app, "--text-field", o.text_fields, "NAME",
           "The column with the text, by name or number; repeatable [detected]");
}

// run_flags.cpp
CLI::Option* add_setting_flag(CLI::App& app, const Setting& setting, TrainSettings& settings);
void add_train_flags(CLI::App& app, Command& command);
void add_finetune_flags(CLI::App& app, TrainRequest& request);
void add_compare_flags(CLI::App& app, Command& command);
void add_search_flags(CLI::App& app, Command& command, bool par);

// flags.cpp
void add_column_flags(CLI::App& app, ColumnOptions& o, bool with_truths);

void add_completion_command(CLI::App& app, std::string& script);

}  // namespace headway::cli
