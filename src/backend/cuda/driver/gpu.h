// One GPU, through the driver: its memory, the stream that all work is queued on, and transfers.
#pragma once

#include <cuda.h>

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backend/cuda/driver/library.h"

namespace headway::cuda {

struct Driver {
  Library library = open_driver();
  HEADWAY_IMPORT(cuDriverGetVersion);
  // Before the rest, which an older driver may lack.
  int version = checked_version();
  HEADWAY_IMPORT(cuInit);
  HEADWAY_IMPORT(cuGetErrorString);
  HEADWAY_IMPORT(cuDeviceGetCount);
  HEADWAY_IMPORT(cuDeviceGet);
  HEADWAY_IMPORT(cuDeviceGetName);
  HEADWAY_IMPORT(cuDeviceGetUuid);
  HEADWAY_IMPORT(cuDeviceGetAttribute);
  HEADWAY_IMPORT(cuDevicePrimaryCtxRetain);
  HEADWAY_IMPORT(cuDevicePrimaryCtxRelease);
  HEADWAY_IMPORT(cuCtxSetCurrent);
  HEADWAY_IMPORT(cuMemGetInfo);
  HEADWAY_IMPORT(cuMemAlloc);
  HEADWAY_IMPORT(cuMemFree);
  HEADWAY_IMPORT(cuMemAllocHost);
  HEADWAY_IMPORT(cuMemFreeHost);
  HEADWAY_IMPORT(cuMemsetD8Async);
  HEADWAY_IMPORT(cuMemcpyHtoDAsync);
  HEADWAY_IMPORT(cuMemcpyDtoHAsync);
  HEADWAY_IMPORT(cuMemcpyDtoDAsync);
  HEADWAY_IMPORT(cuStreamCreate);
  HEADWAY_IMPORT(cuStreamDestroy);
  HEADWAY_IMPORT(cuStreamSynchronize);
  HEADWAY_IMPORT(cuStreamQuery);
  HEADWAY_IMPORT(cuStreamWaitEvent);
  HEADWAY_IMPORT(cuStreamBeginCapture);
  HEADWAY_IMPORT(cuStreamGetCaptureInfo);
  HEADWAY_IMPORT(cuStreamUpdateCaptureDependencies);
  HEADWAY_IMPORT(cuStreamEndCapture);
  HEADWAY_IMPORT(cuEventCreate);
  HEADWAY_IMPORT(cuEventDestroy);
  HEADWAY_IMPORT(cuEventRecord);
  HEADWAY_IMPORT(cuEventElapsedTime);
  HEADWAY_IMPORT(cuGraphInstantiateWithFlags);
  HEADWAY_IMPORT(cuGraphLaunch);
  HEADWAY_IMPORT(cuGraphDestroy);
  HEADWAY_IMPORT(cuGraphExecDestroy);
  HEADWAY_IMPORT(cuModuleLoadData);
  HEADWAY_IMPORT(cuModuleUnload);
  HEADWAY_IMPORT(cuModuleGetFunction);
  HEADWAY_IMPORT(cuLaunchKernel);

 private:
  static Library open_driver();
  [[nodiscard]] int checked_version() const;
};

// One of the driver's handles, which is released with its last copy. None may outlive its `Gpu`.
template <typename Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

// Libraries take device addresses as pointers, and the driver as numbers.
using Pointer = void*;
inline CUdeviceptr number_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }
inline Pointer advanced(Pointer pointer, int64_t bytes) {
  return static_cast<char*>(pointer) + bytes;
}

class Gpu {
 public:
  // The ranks on a machine take its GPUs in turn. Throws, with the reason, if none can be used.
  explicit Gpu(int local_rank);
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;

  // A thread calls this before any other member, or any library.
  void enter() const { check(driver.cuCtxSetCurrent(context_.get()), "choosing the GPU"); }
  // Throws DeviceLost for a fault that spoils the context.
  void check(CUresult result, std::string_view doing) const;

  [[nodiscard]] CUstream stream() const { return stream_.get(); }
  [[nodiscard]] Owned<CUstream> make_stream() const;
  [[nodiscard]] Owned<CUevent> make_event(bool timed = false) const;
  void record(CUevent event, CUstream on) const;
  void wait_for(CUevent event, CUstream on) const;
  void finish() const;
  // What `queue` puts on the stream, as a graph that has not yet run.
  [[nodiscard]] Owned<CUgraphExec> capture(const std::function<void()>& queue) const;
  // During a capture: the nodes that the stream's next work would wait for, and choosing others.
  [[nodiscard]] std::vector<CUgraphNode> last_nodes() const;
  void continue_after(std::vector<CUgraphNode> nodes) const;

  [[nodiscard]] int64_t free_bytes() const;
  // Aligned to 256 bytes, and not cleared. Throws, with the amounts, if there is no room.
  [[nodiscard]] Owned<Pointer> allocate(int64_t bytes) const;
  void clear(Pointer memory, int64_t bytes) const;
  void copy(Pointer to, Pointer from, int64_t bytes) const;
  // Takes effect after the work that is queued, but neither the caller nor the transfer waits.
  void upload(Pointer to, std::span<const std::byte> bytes);
  void download(std::span<std::byte> bytes, Pointer from) const;

  template <typename Target, typename Release>
  [[nodiscard]] std::shared_ptr<Target> own(Target* handle, const Release& release) const {
    return {handle, [this, release](Target* owned) {
              driver.cuCtxSetCurrent(context_.get());
              driver.cuStreamSynchronize(stream_.get());  // which may still be using it
              release(owned);
            }};
  }

  const Driver driver{};
  std::string name;
  std::string identity;  // the bytes of its UUID
  int capability = 0;    // 90 for 9.0
  int multiprocessors = 0;
  // If set, `finish` calls it while it waits, as a rank's failure would leave the stream stuck.
  std::function<void()> check_ranks;

 private:
  Owned<CUcontext> context_;
  Owned<CUstream> stream_;
  Owned<CUstream> uploads_;
  Owned<CUevent> uploaded_;
  // Uploads pass through both, at the same offset.
  Owned<Pointer> host_ring_;
  Owned<Pointer> device_ring_;
  int64_t ring_used_ = 0;
};

}  // namespace headway::cuda
