#include "model/formats/families/family.h"

#include "base/words.h"

namespace headway::formats {

void add_names(std::span<const TensorName> names, int64_t depth, int64_t blocks, Conversion& to) {
  for (int64_t layer = 0; layer < depth; ++layer) {
    const int64_t first = layer * blocks;
    const auto numbered = [&](std::string_view name) {
      std::string text(name);
      for (const auto& [mark, number] : {std::pair{"{n}", layer},
                                         {"{s}", first},
                                         {"{c}", first + 1},
                                         {"{f}", first + blocks - 1}})
        text = replace_all(std::move(text), mark, std::to_string(number));
      return text;
    };
    for (const TensorName& name : names) {
      const auto add = [&](const char* ours, const char* theirs, bool transposed) {
        to.origins[numbered(name.ours) + ours] = {.tensor = numbered(name.theirs) + theirs,
                                                  .transposed = transposed,
                                                  .by_token = name.held == Held::by_token,
                                                  .optional = name.optional};
      };
      if (name.held < Held::linear) {
        add("", "", name.held == Held::transposed);
      } else {
        add(name.held == Held::norm ? ".gain" : ".weight", ".weight", name.held == Held::linear);
        add(".bias", ".bias", false);
      }
    }
  }
}

int64_t layers_of(const Config& config, const std::string& key, int64_t usual) {
  constexpr int64_t kMostLayers = 256;
  if (config.count(key, usual) > kMostLayers) config.refuse_setting(key);
  return config.count(key, usual);
}

std::string activation(const Config& config, const std::string& key, const std::string& name) {
  static const std::map<std::string, std::string> known = {
      {"gelu", "x * (0.5 + 0.5 * erf(x * sqrt(0.5)))"},
      {"gelu_new", "gelu(x)"},
      {"gelu_pytorch_tanh", "gelu(x)"},
      {"relu", "relu(x)"},
      {"silu", "swish(x)"},
      {"swish", "swish(x)"}};
  if (!known.contains(name)) config.refuse_setting(key);
  return "fn activate(x) = " + known.at(name) + "\n";
}

std::string_view kind_of(const Config& config, std::string_view base) {
  const nlohmann::json classes = config.all().value("architectures", nlohmann::json());
  if (classes.empty()) return base;
  const std::string name = classes.is_array() && classes[0].is_string() ? classes[0] : "";
  if (name.ends_with("ForQuestionAnswering")) return kAnswerer;
  if (name.ends_with("ForMultipleChoice")) return kChooser;
  if (name.ends_with("ForSequenceClassification")) {
    const std::string problem = config.text("problem_type", "single_label_classification");
    if (problem == "multi_label_classification") return kMultiLabel;
    if (config.count("num_labels", config.has("id2label")
                                       ? std::max<int64_t>(std::ssize(config.at("id2label")), 1)
                                       : 2) == 1)
      return kRegressor;
    config.require("problem_type", "single_label_classification");
    return kClassifier;
  }
  const bool plain = (name.ends_with("Model") && !name.ends_with("EncoderModel")) ||
                     (base == kLanguageModel && name.ends_with("ForCausalLM"));
  if (!plain && !name.ends_with("ForMaskedLM") && !name.ends_with("ForPreTraining") &&
      !name.ends_with("ForConditionalGeneration"))
    config.refuse_setting("architectures");
  return base;
}

nlohmann::json classes_for(std::string_view kind, const std::string& stem,
                           const std::string& plain) {
  return nlohmann::json::array({stem + (classifies(kind)    ? "ForSequenceClassification"
                                        : kind == kChooser  ? "ForMultipleChoice"
                                        : kind == kAnswerer ? "ForQuestionAnswering"
                                                            : plain)});
}

}  // namespace headway::formats
