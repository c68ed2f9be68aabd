// A plan as a list of launches and library calls. It has a memory layout of its own, as values may
// be kept in bfloat16, and libraries need room.
#pragma once

#include "backend/cuda/device.h"

namespace headway::cuda {

enum class Format : uint8_t { float32, int32, bfloat16, key, byte };

int64_t bytes_of(Format format);
// In the kernels' source.
std::string_view type_name(Format format);

// A named buffer, or else a part of the arena. Each starts at a multiple of kMemoryAlignment.
struct Memory {
  std::string name{};
  int64_t bytes = 0;
  int64_t offset = 0;
};

constexpr int64_t kMemoryAlignment = 256;

// A place in a memory. One without a memory stands for a null pointer.
struct View {
  int memory = -1;
  Format format = Format::float32;
  int64_t offset = 0;  // in bytes

  explicit operator bool() const { return memory >= 0; }
  [[nodiscard]] View at(int64_t element) const {
    return {memory, format, offset + element * bytes_of(format)};
  }
  auto operator<=>(const View&) const = default;
};

struct Step {
  // A temporary lives from the first step that has a view of it to the last.
  std::vector<View> views;
  std::vector<View> written;  // those of them whose memory it may change
  // Puts the work on the stream, given the views' addresses and the kernel.
  std::function<void(std::span<const Pointer>, CUfunction)> queue;
  int kernel = -1;
  int instruction = 0;
};

struct Schedule {
  std::vector<Memory> memories;
  std::vector<Kernel> kernels;
  std::vector<Step> steps;
  int64_t arena_bytes = 0;
};

// It compiles and allocates nothing. The steps keep a reference to `device`.
Schedule make_schedule(Device& device, const Plan& plan);

inline bool rounds_products(const Gpu& gpu, Precision precision) {
  return precision == Precision::bfloat16 && gpu.capability >= 80;
}

bool fuses_attention(const Composite& attention);

}  // namespace headway::cuda
