#include "train/metrics.h"

#include <fstream>
#include <nlohmann/json.hpp>

namespace headway {

Metrics read_metrics(const fs::path& folder) {
  Metrics metrics;
  std::ifstream file(folder / kMetricsFile);
  for (std::string line; std::getline(file, line);) {
    const auto entry = nlohmann::json::parse(line, nullptr, false);
    const auto has = [&](const char* key) { return entry.contains(key) && entry[key].is_number(); };
    if (!has("step") || !has("train_seconds")) continue;
    if (has("loss"))
      metrics.training.push_back({entry["step"], entry["train_seconds"], entry["loss"]});
    if (has("valid_loss")) {
      const auto figure = [&](const char* key) {
        return has(key) ? entry[key].get<double>() : NAN;
      };
      metrics.validation.push_back({entry["step"], entry["train_seconds"], entry["valid_loss"],
                                    figure("valid_bits_per_byte"), figure("valid_score")});
    }
  }
  return metrics;
}

}  // namespace headway
