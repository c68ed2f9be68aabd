#pragma once

#include "backend/cuda/device.h"

namespace headway::cuda {

// A write takes effect after the work that is queued, and a read waits for that work.
class CudaBuffer final : public Buffer {
 public:
  CudaBuffer(std::shared_ptr<Device> device, int64_t elements, DType type);

  void write(std::span<const float> values, int64_t offset) override;
  void write(std::span<const int32_t> values) override;
  void read(std::span<float> values, int64_t offset) const override;

  [[nodiscard]] Pointer data() const { return memory_.get(); }

 private:
  // Throws unless so many elements of that type fit there.
  [[nodiscard]] Pointer reach(DType type, int64_t offset, size_t count) const;

  std::shared_ptr<Device> device_;
  int64_t elements_;
  DType type_;
  Owned<Pointer> memory_;
};

}  // namespace headway::cuda
