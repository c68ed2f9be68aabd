// Aligned, zeroed memory for tensors.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace headway::cpu {

// Kernels may read, but never write, this many floats past the end of any tensor.
constexpr int64_t kSlack = 64;

// A page takes memory when it is first written. Huge ones spare the TLB, which strided rows would
// otherwise exhaust.
enum class Pages : uint8_t { huge, small };

class Memory {
 public:
  explicit Memory(int64_t floats, Pages pages = Pages::huge) { reset(floats, pages); }
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;

  // Discards the contents.
  void reset(int64_t floats, Pages pages = Pages::huge);
  [[nodiscard]] float* data() const { return data_; }
  [[nodiscard]] int64_t size() const { return size_; }

 private:
  std::shared_ptr<void> owner_;  // of this memory, and perhaps of others' too
  float* data_ = nullptr;
  int64_t size_ = 0;
};

#ifdef __SANITIZE_ADDRESS__
// While it lives, AddressSanitizer reports any use of the arena but that of the allowed buffers,
// between `open` and `close`. The slack after them may be read. `close` reports a change to it.
class PoisonedArena {
 public:
  explicit PoisonedArena(std::span<float> arena);
  PoisonedArena(const PoisonedArena&) = delete;
  PoisonedArena& operator=(const PoisonedArena&) = delete;
  ~PoisonedArena();

  void allow(std::span<float> buffer);
  void open();
  void close();

 private:
  std::span<float> arena_;
  std::vector<std::span<float>> allowed_;           // with their slack
  std::vector<std::pair<float*, uint32_t>> slack_;  // and the bits that were there
};
#else
struct PoisonedArena {
  explicit PoisonedArena(std::span<float> /*arena*/) {}
  void allow(std::span<float> /*buffer*/) {}
  void open() {}
  void close() {}
};
#endif

}  // namespace headway::cpu
