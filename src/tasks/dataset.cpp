#include "tasks/dataset.h"

#include <algorithm>

#include "base/numbers.h"
#include "cluster/agreement.h"
#include "model/batch_input.h"

namespace headway {

int64_t default_batch(int64_t context, int64_t parts) {
  constexpr int64_t kUsualTokens = 1024;
  return round_up(std::clamp<int64_t>(kUsualTokens / context, 1, 32), parts);
}

double gentle_rate(const Model& model) {
  constexpr double kRateTimesWidth = 0.04;
  std::map<std::string, double> sizes = settings_of(model.architecture, model.sizes(1)).numbers;
  return kRateTimesWidth / sizes.emplace("width", 256).first->second;
}

Score pool_scores(const Cluster& ranks, const Score& own) {
  const auto total = [&](int64_t count) {
    return std::llround(sum_of(ranks, static_cast<double>(count)));
  };
  return {total(own.tokens), total(own.bytes), sum_of(ranks, own.nats)};
}

std::vector<float> losses_of(Program& program, const Batch& batch) {
  write_batch(program, batch);
  program.run();
  std::vector<float> losses(batch.targets.size());
  program.read(kLossOutput, losses);
  return losses;
}

void add_losses(Program& program, const Batch& batch, Score& score) {
  const std::vector<float> losses = losses_of(program, batch);
  for (size_t i = 0; i < losses.size(); ++i) {
    score.nats += batch.targets[i] < 0 ? 0 : losses[i];
    score.tokens += batch.targets[i] < 0 ? 0 : 1;
  }
}

}  // namespace headway
