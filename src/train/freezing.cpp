#include "train/freezing.h"

#include <fnmatch.h>

#include <algorithm>
#include <charconv>

#include "base/fail.h"

namespace headway {
namespace {

// Of a parameter such as "blocks.3.q.weight"; -1 if it is in no block.
int64_t block_of(const std::string& name) {
  int64_t block = -1;
  std::from_chars(name.data() + (name.find('.') + 1), name.data() + name.size(), block);
  return block;
}

// Everything up to the top of that many layers, in the order in which the model uses it.
std::vector<std::string> lowest_layers(const Model& model, const std::vector<Input>& parameters,
                                       int64_t layers) {
  int64_t blocks = 0;
  for (const Input& parameter : parameters) blocks = std::max(blocks, block_of(parameter.name) + 1);
  const std::map<std::string, double> settings =
      settings_of(model.architecture, model.sizes(1)).numbers;
  const int64_t depth = settings.contains("depth")
                            ? std::max<int64_t>(std::llround(settings.at("depth")), 1)
                            : blocks;
  if (layers > depth) refuse("--freeze {}: the model has {} layers", layers, depth);
  std::vector<std::string> patterns;
  for (const Input& parameter : parameters) {
    const int64_t block = block_of(parameter.name);
    if (block >= 0 && block * depth >= layers * blocks) continue;
    if (is_head(parameter.name) || (block < 0 && parameter.name.starts_with("final"))) continue;
    const std::string pattern = block < 0 ? parameter.name
                                          : parameter.name.substr(0, parameter.name.find('.')) +
                                                fmt::format(".{}.*", block);
    if (std::ranges::count(patterns, pattern) == 0) patterns.push_back(pattern);
  }
  return patterns;
}

}  // namespace

std::vector<std::string> frozen_groups(const Model& model, const std::vector<std::string>& frozen,
                                       const std::string& optimizer, bool rate_is_given) {
  constexpr int kRateForAHeadAlone = 10;  // over the usual one, which spares the model
  const std::vector<Input> parameters = model.parameters(Mode::training);
  std::vector<std::string> groups;
  const auto add = [&](const std::string& pattern, int factor) {
    groups.push_back(fmt::format("{}={}:{}", pattern, optimizer, factor));
  };
  for (const std::string& what : frozen) {
    const auto matches = [&](const Input& one) {
      return ::fnmatch(what.c_str(), one.name.c_str(), 0) == 0;
    };
    int64_t layers = -1;
    if (what == "all") {
      add("*", 0);
      add(kTaskLogits + std::string("*"), rate_is_given ? 1 : kRateForAHeadAlone);
      if (std::ranges::count(parameters, "pooled.weight", &Input::name) > 0) add("pooled.*", 1);
    } else if (std::from_chars(what.data(), what.data() + what.size(), layers).ptr ==
                   what.data() + what.size() &&
               layers >= 0) {
      for (const std::string& pattern : lowest_layers(model, parameters, layers)) add(pattern, 0);
    } else if (std::ranges::any_of(parameters, matches)) {
      if (std::ranges::all_of(parameters, matches))
        refuse("--freeze {} would leave nothing to learn; 'all' leaves the head", what);
      add(what, 0);
    } else {
      refuse("--freeze {}: give a number of layers, 'all', or a pattern of names such as {}", what,
             parameters[parameters.size() / 2].name);
    }
  }
  return groups;
}

}  // namespace headway
