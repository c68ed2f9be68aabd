// Aligned, zeroed memory for tensors.
#pragma once

#include <cstdint>

namespace headway::cpu {

// Kernels may read, but never write, this many floats past the end of any tensor.
constexpr int64_t kSlack = 64;

class Memory {
 public:
  explicit Memory(int64_t floats) { reset(floats); }
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory() { release(); }

  // Discards the contents.
  void reset(int64_t floats);
  [[nodiscard]] float* data() const { return data_; }
  [[nodiscard]] int64_t size() const { return size_; }

 private:
  void release();

  float* data_ = nullptr;
  int64_t size_ = 0;
  void* mapping_ = nullptr;  // set if the memory came straight from the system
  int64_t mapped_bytes_ = 0;
};

}  // namespace headway::cpu
