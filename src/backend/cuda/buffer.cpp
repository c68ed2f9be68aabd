#include "backend/cuda/buffer.h"

#include <bit>

#include "base/fail.h"

namespace headway::cuda {

CudaBuffer::CudaBuffer(std::shared_ptr<Device> device, int64_t elements, DType type)
    : device_(std::move(device)), elements_(elements), type_(type) {
  device_->gpu.enter();
  memory_ = device_->gpu.allocate(elements * bytes_per_element(type));
  device_->gpu.clear(data(), elements * bytes_per_element(type));
}

void CudaBuffer::write(std::span<const float> values, int64_t offset) {
  device_->gpu.upload(reach(DType::float32, offset, values.size()), std::as_bytes(values));
}

void CudaBuffer::write(std::span<const int32_t> values) {
  device_->gpu.upload(reach(DType::int32, 0, values.size()), std::as_bytes(values));
}

void CudaBuffer::read(std::span<float> values, int64_t offset) const {
  device_->gpu.download(std::as_writable_bytes(values), reach(type_, offset, values.size()));
  if (type_ != DType::int32) return;
  for (float& value : values) value = static_cast<float>(std::bit_cast<int32_t>(value));
}

Pointer CudaBuffer::reach(DType type, int64_t offset, size_t count) const {
  if (type != type_ || offset < 0 || offset + static_cast<int64_t>(count) > elements_) {
    fail("{} values at {} do not fit the type or size of a GPU's buffer of {}", count, offset,
         elements_);
  }
  device_->gpu.enter();
  return advanced(data(), offset * bytes_per_element(type));
}

}  // namespace headway::cuda
