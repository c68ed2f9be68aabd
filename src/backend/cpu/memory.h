// Aligned, zeroed memory for tensors.
#pragma once

#include <cstdint>
#include <memory>

namespace headway::cpu {

// Kernels may read, but never write, this many floats past the end of any tensor.
constexpr int64_t kSlack = 64;

class Memory {
 public:
  explicit Memory(int64_t floats) { reset(floats); }
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;

  // Discards the contents.
  void reset(int64_t floats);
  [[nodiscard]] float* data() const { return data_; }
  [[nodiscard]] int64_t size() const { return size_; }

 private:
  std::shared_ptr<void> owner_;  // of this memory, and perhaps of others' too
  float* data_ = nullptr;
  int64_t size_ = 0;
};

}  // namespace headway::cpu
