#include "model/formats/pooling.h"

#include "base/fail.h"
#include "base/json.h"
#include "model/formats/config.h"

namespace headway::formats {
namespace {

// The older files have a flag for each mode, and the newer its name.
std::string pooled_by(const Config& pooling) {
  pooling.check({{"pooling_mode pooling_mode_cls_token pooling_mode_mean_tokens",
                  "word_embedding_dimension embedding_dimension include_prompt"}});
  const bool first = pooling.flag("pooling_mode_cls_token", false);
  if (first && pooling.flag("pooling_mode_mean_tokens", false))
    pooling.refuse_setting("pooling_mode_mean_tokens", "only one mode may be set");
  const std::string mode = pooling.text("pooling_mode", first ? "cls" : "mean");
  if (mode != "cls" && mode != "mean") pooling.refuse_setting("pooling_mode");
  return mode == "cls" ? "final" : "source_sum(final) / source_sum(source() >= 0)";
}

}  // namespace

std::string read_pooling(const fs::path& folder, bool lowers_case) {
  constexpr uint64_t kLargestList = 1U << 16U;
  const fs::path path = folder / "modules.json";
  if (!fs::exists(path)) return "";
  const std::string text = read_file(path, kLargestList);
  const auto listed =
      nlohmann::json::parse(measure_json(text).depth > 8 ? "" : text, nullptr, false);
  if (!listed.is_array()) refuse("{} is not a JSON list", path.string());
  if (!lowers_case) Config(folder / "sentence_bert_config.json").require("do_lower_case", false);
  std::string pooled;
  for (const Config& module : Config(path, {{"modules", listed}}).parts("modules")) {
    const std::string type = module.text("type", "");
    const fs::path place = module.text("path", "");
    if (type.ends_with(".Transformer")) {
      module.require("path", "");
    } else if (type.ends_with(".Pooling") && pooled.empty()) {
      if (place.has_parent_path() || !fs::exists(folder / place / "config.json"))
        refuse("{} has no {}; download the model with its subfolders", folder.string(),
               (place / "config.json").string());
      pooled = pooled_by(Config(folder / place / "config.json"));
    } else if (type.ends_with(".Normalize") && !pooled.empty()) {
      // To a length of the root of the width, and not of 1, which would call for a head with huge
      // weights.
      pooled = fmt::format("normalise({}, 1e-24)", pooled);
    } else {
      module.refuse_setting("type");
    }
  }
  return pooled.empty() ? "" : "pooled = " + pooled + "\n";
}

}  // namespace headway::formats
