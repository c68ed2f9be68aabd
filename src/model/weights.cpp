#include "model/weights.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/hash.h"
#include "base/numbers.h"

namespace headway {
namespace {

// Marsaglia's polar method. The standard library's distributions differ between its versions.
class NormalNoise {
 public:
  explicit NormalNoise(uint64_t key) : key_(key) {}

  double next() {
    if (std::exchange(has_spare_, false)) return spare_;
    for (;;) {
      const double x = 2 * unit_interval(fold_in(key_, count_++)) - 1;
      const double y = 2 * unit_interval(fold_in(key_, count_++)) - 1;
      const double radius = x * x + y * y;
      if (radius >= 1 || radius == 0) continue;
      const double scale = std::sqrt(-2 * std::log(radius) / radius);
      spare_ = y * scale;
      has_spare_ = true;
      return x * scale;
    }
  }

 private:
  uint64_t key_;
  uint64_t count_ = 0;
  double spare_ = 0;
  bool has_spare_ = false;
};

float draw(const Initial& initial, NormalNoise& noise) {
  double value = initial.deviation == 0 ? 0 : noise.next();
  while (initial.truncated && std::abs(value) > 2) value = noise.next();
  return static_cast<float>(initial.mean + initial.deviation * value);
}

}  // namespace

void initialise(Workspace& workspace, const std::vector<Input>& parameters, uint64_t seed) {
  constexpr int64_t kBlockFloats = 1 << 16;
  std::vector<float> block;
  for (const Input& parameter : parameters) {
    NormalNoise noise(fold_in(fold_in(seed, 2), hash64(parameter.name)));
    for (int64_t at = 0; at < parameter.shape.size(); at += kBlockFloats) {
      block.resize(std::min(kBlockFloats, parameter.shape.size() - at));
      for (float& value : block) value = draw(parameter.initial, noise);
      workspace.buffer(parameter).write(block, at);
    }
  }
}

void initialise_with_noise(Workspace& workspace, std::vector<Input> parameters, uint64_t seed) {
  for (Input& parameter : parameters)
    parameter.initial.deviation = std::max(parameter.initial.deviation, 0.05);
  initialise(workspace, parameters, seed);
}

}  // namespace headway
