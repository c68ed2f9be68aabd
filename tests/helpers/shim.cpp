#include "helpers/shim.h"

#ifdef HEADWAY_HAS_SHIM

#include <bit>
#include <cmath>
#include <cstring>
#include <list>

#include "backend/cuda/driver/attention.h"

namespace headway::testing {
namespace {

using namespace cuda;  // NOLINT(google-build-using-namespace)

constexpr int64_t kAttentionWorkspace = 300;

// One head of one sequence. Like cuDNN, the backward pass relies on what the forward one left.
struct HeadOnShim {
  AttentionShape shape;
  std::span<const Pointer> pointers;
  int64_t number;

  [[nodiscard]] uint16_t& at(size_t tensor, int64_t step, int64_t column) const {
    const int64_t row =
        (number / shape.heads * shape.steps + step) * shape.heads + number % shape.heads;
    return static_cast<uint16_t*>(pointers[tensor])[row * shape.width + column];
  }
  [[nodiscard]] float read(size_t tensor, int64_t step, int64_t column) const {
    return std::bit_cast<float>(uint32_t{at(tensor, step, column)} << 16U);
  }
  [[nodiscard]] float dot(size_t left, int64_t t, size_t right, int64_t s) const {
    float sum = 0;
    for (int64_t c = 0; c < shape.width; ++c) sum += read(left, t, c) * read(right, s, c);
    return sum;
  }
  [[nodiscard]] float& log_total(int64_t t) const {
    return static_cast<float*>(pointers[kLogTotals])[number * shape.steps + t];
  }
  [[nodiscard]] float weight(int64_t t, int64_t s) const {
    return s > t ? 0 : std::exp(shape.scale * dot(kQueries, t, kKeys, s) - log_total(t));
  }
  [[nodiscard]] float d_score(int64_t t, int64_t s) const {
    return shape.scale * weight(t, s) *
           (dot(kMixedGradient, t, kValues, s) - dot(kMixedGradient, t, kMixed, t));
  }

  // to[i] = the sum over j of factor(i, j) from[j].
  void mix(size_t to, size_t from, const std::function<float(int64_t, int64_t)>& factor) const {
    for (int64_t i = 0; i < shape.steps; ++i) {
      std::vector<float> sums(shape.width);
      for (int64_t j = 0; j < shape.steps; ++j) {
        const float own = factor(i, j);
        for (int64_t c = 0; c < shape.width; ++c) sums[c] += own * read(from, j, c);
      }
      for (int64_t c = 0; c < shape.width; ++c)
        at(to, i, c) = (std::bit_cast<uint32_t>(sums[c]) + 0x8000) >> 16U;
    }
  }

  void forward() const {
    for (int64_t t = 0; t < shape.steps; ++t) {
      float total = 0;
      for (int64_t s = 0; s <= t; ++s) total += std::exp(shape.scale * dot(kQueries, t, kKeys, s));
      log_total(t) = std::log(total);
    }
    mix(kMixed, kValues, [&](int64_t t, int64_t s) { return weight(t, s); });
  }

  void backward() const {
    mix(kQueryGradient, kKeys, [&](int64_t t, int64_t s) { return d_score(t, s); });
    mix(kKeyGradient, kQueries, [&](int64_t s, int64_t t) { return d_score(t, s); });
    mix(kValueGradient, kMixedGradient, [&](int64_t s, int64_t t) { return weight(t, s); });
  }
};

AttentionPass pass_on_shim(const Gpu& gpu, const AttentionShape& shape, bool backward) {
  const auto queue = [=, &gpu](std::span<const Pointer> given) {
    static std::list<std::function<void()>> calls;  // a graph may run them at any time
    auto& call = calls.emplace_back([=, pointers = std::vector(given.begin(), given.end())] {
      ++fused_attention_passes;
      std::memset(pointers[kWorkspace], 0xFF, kAttentionWorkspace);
      for (int64_t number = 0; number < shape.batch * shape.heads; ++number) {
        const HeadOnShim head{shape, pointers, number};
        backward ? head.backward() : head.forward();
      }
    });
    const Library& library = gpu.driver.library;
    HEADWAY_IMPORT(cuLaunchHostFunc);
    cuLaunchHostFunc(
        gpu.stream(), [](void* work) { (*static_cast<std::function<void()>*>(work))(); }, &call);
  };
  return {kAttentionWorkspace, queue};
}

}  // namespace

std::shared_ptr<Backend> make_shim_backend() {
  ::setenv("HEADWAY_CUDA_PATH", HEADWAY_SHIM, 1);
  const auto open_attention = [](const Gpu& gpu) -> AttentionLibrary {
    return {"a stand-in for cuDNN", [&gpu](const AttentionShape& shape) -> FusedAttention {
              if (shape.width == 24) throw InputError("not that width");
              return {pass_on_shim(gpu, shape, false), pass_on_shim(gpu, shape, true)};
            }};
  };
  auto backend = make_cuda_backend(
      {.threads = 1, .cache_folder = HEADWAY_SHIM "/cache", .open_attention = open_attention});
  ::unsetenv("HEADWAY_CUDA_PATH");
  return backend;
}

}  // namespace headway::testing

#else

std::shared_ptr<headway::Backend> headway::testing::make_shim_backend() { return nullptr; }

#endif
