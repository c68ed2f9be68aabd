#include "backend/cuda/driver/gpu.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <thread>

#include "backend/cuda/cuda.h"
#include "base/fail.h"
#include "base/numbers.h"
#include "base/words.h"

namespace headway::cuda {
namespace {

constexpr int64_t kRingBytes = 16 << 20;
constexpr int64_t kSmallUpload = 4096;  // up to this, a second stream would only add latency

// After one of these, every call fails until the process ends.
constexpr std::array kLastingFaults = {
    CUDA_ERROR_ECC_UNCORRECTABLE,    CUDA_ERROR_ILLEGAL_ADDRESS,
    CUDA_ERROR_LAUNCH_TIMEOUT,       CUDA_ERROR_ASSERT,
    CUDA_ERROR_HARDWARE_STACK_ERROR, CUDA_ERROR_ILLEGAL_INSTRUCTION,
    CUDA_ERROR_MISALIGNED_ADDRESS,   CUDA_ERROR_INVALID_ADDRESS_SPACE,
    CUDA_ERROR_INVALID_PC,           CUDA_ERROR_LAUNCH_FAILED};

}  // namespace

Library Driver::open_driver() try {
  return {"libcuda.so.1", "NVIDIA's driver"};
} catch (const InputError& error) {
  throw NoGpu(error.what());
}

// Code from any toolkit runs on every driver of the same major version, or a later one.
int Driver::checked_version() const {
  int found = 0;
  cuDriverGetVersion(&found);
  if (found / 1000 < CUDA_VERSION / 1000) {
    refuse(
        "NVIDIA's driver supports CUDA {}.{}, but this Headway was built for CUDA {}; update the "
        "driver, or build with an older toolkit",
        found / 1000, found % 1000 / 10, CUDA_VERSION / 1000);
  }
  return found;
}

Gpu::Gpu(int local_rank) {
  int count = 0;
  const CUresult started = driver.cuInit(0);
  if (started != CUDA_ERROR_NO_DEVICE && started != CUDA_ERROR_STUB_LIBRARY) {
    check(started, "starting NVIDIA's driver");
    check(driver.cuDeviceGetCount(&count), "counting the GPUs");
  }
  if (count == 0)
    throw NoGpu("NVIDIA's driver sees no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES");

  CUdevice device = 0;
  check(driver.cuDeviceGet(&device, local_rank % count), "opening the GPU");
  std::array<char, 256> letters{};
  check(driver.cuDeviceGetName(letters.data(), letters.size() - 1, device), "naming the GPU");
  name = letters.data();
  CUuuid uuid{};
  check(driver.cuDeviceGetUuid(&uuid, device), "naming the GPU");
  identity.assign(uuid.bytes, sizeof(uuid.bytes));
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    check(driver.cuDeviceGetAttribute(&value, which, device), "describing the GPU");
    return value;
  };
  capability = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
               attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  if (capability < 75) {
    refuse("the {} has compute capability {:.1f}, and Headway needs 7.5 or more", name,
           capability / 10.0);
  }

  // The primary context is the one that cuBLASLt, cuDNN and NCCL use.
  CUcontext context = nullptr;
  check(driver.cuDevicePrimaryCtxRetain(&context, device), "opening the GPU");
  context_ = {context, [this, device](CUcontext) { driver.cuDevicePrimaryCtxRelease(device); }};
  enter();
  stream_ = make_stream();
  uploads_ = make_stream();
  uploaded_ = make_event();
  void* pinned = nullptr;
  check(driver.cuMemAllocHost(&pinned, kRingBytes), "pinning memory");
  host_ring_ = own(pinned, driver.cuMemFreeHost);
  device_ring_ = allocate(kRingBytes);
}

void Gpu::check(CUresult result, std::string_view doing) const {
  if (result == CUDA_SUCCESS) return;
  const char* reason = nullptr;
  driver.cuGetErrorString(result, &reason);
  const std::string message =
      fmt::format("CUDA failed while {}: {} (error {})", doing,
                  reason != nullptr ? reason : "unknown", static_cast<int>(result));
  if (std::ranges::count(kLastingFaults, result) > 0) throw DeviceLost(message);
  throw Error(message);
}

// Streams that never wait for the default one, which could not be captured.
Owned<CUstream> Gpu::make_stream() const {
  CUstream made = nullptr;
  check(driver.cuStreamCreate(&made, CU_STREAM_NON_BLOCKING), "making a stream");
  return {made, driver.cuStreamDestroy};
}

Owned<CUevent> Gpu::make_event(bool timed) const {
  CUevent made = nullptr;
  check(driver.cuEventCreate(&made, timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING),
        "making an event");
  return {made, driver.cuEventDestroy};
}

void Gpu::record(CUevent event, CUstream on) const {
  check(driver.cuEventRecord(event, on), "recording an event");
}

void Gpu::wait_for(CUevent event, CUstream on) const {
  check(driver.cuStreamWaitEvent(on, event, 0), "queueing a wait");
}

void Gpu::finish() const {
  while (check_ranks && driver.cuStreamQuery(stream()) == CUDA_ERROR_NOT_READY) {
    check_ranks();
    std::this_thread::yield();
  }
  check(driver.cuStreamSynchronize(stream()), "running the queued work");
}

Owned<CUgraphExec> Gpu::capture(const std::function<void()>& queue) const {
  check(driver.cuStreamBeginCapture(stream(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL),
        "capturing a graph");
  std::exception_ptr failure;
  try {
    queue();
  } catch (...) {
    failure = std::current_exception();  // the capture has to be ended all the same
  }
  CUgraph graph = nullptr;
  const CUresult ended = driver.cuStreamEndCapture(stream(), &graph);
  const std::unique_ptr<CUgraph_st, decltype(driver.cuGraphDestroy)> owner(graph,
                                                                           driver.cuGraphDestroy);
  if (failure) std::rethrow_exception(failure);
  check(ended, "capturing a graph");
  CUgraphExec ready = nullptr;
  check(driver.cuGraphInstantiateWithFlags(&ready, graph, 0), "preparing a graph");
  return own(ready, driver.cuGraphExecDestroy);
}

std::vector<CUgraphNode> Gpu::last_nodes() const {
  CUstreamCaptureStatus status{};
  const CUgraphNode* nodes = nullptr;
  size_t count = 0;
#if CUDA_VERSION >= 13000
  const CUgraphEdgeData* edges = nullptr;
  const CUresult result =
      driver.cuStreamGetCaptureInfo(stream(), &status, nullptr, nullptr, &nodes, &edges, &count);
#else
  const CUresult result =
      driver.cuStreamGetCaptureInfo(stream(), &status, nullptr, nullptr, &nodes, &count);
#endif
  check(result, "capturing a graph");
  return {nodes, nodes + count};
}

void Gpu::continue_after(std::vector<CUgraphNode> nodes) const {
  std::ranges::sort(nodes);
  nodes.erase(std::ranges::unique(nodes).begin(), nodes.end());
  check(driver.cuStreamUpdateCaptureDependencies(stream(), nodes.data(),
#if CUDA_VERSION >= 13000
                                                 nullptr,
#endif
                                                 nodes.size(), CU_STREAM_SET_CAPTURE_DEPENDENCIES),
        "capturing a graph");
}

int64_t Gpu::free_bytes() const {
  size_t available = 0;
  size_t total = 0;
  check(driver.cuMemGetInfo(&available, &total), "asking for the free memory");
  return static_cast<int64_t>(available);
}

Owned<Pointer> Gpu::allocate(int64_t bytes) const {
  CUdeviceptr address = 0;
  const CUresult result = driver.cuMemAlloc(&address, std::max<int64_t>(bytes, 1));
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    refuse(
        "the {} is out of memory: {} more is needed, and {} is free; use a smaller model, batch or "
        "context, or --accumulate",
        name, format_bytes(static_cast<double>(bytes)),
        format_bytes(static_cast<double>(free_bytes())));
  }
  check(result, "allocating memory");
  return own(reinterpret_cast<Pointer>(address),  // NOLINT(performance-no-int-to-ptr)
             [this](Pointer memory) { driver.cuMemFree(number_of(memory)); });
}

void Gpu::clear(Pointer memory, int64_t bytes) const {
  check(driver.cuMemsetD8Async(number_of(memory), 0, bytes, stream()), "clearing memory");
}

void Gpu::copy(Pointer to, Pointer from, int64_t bytes) const {
  check(driver.cuMemcpyDtoDAsync(number_of(to), number_of(from), bytes, stream()), "copying");
}

void Gpu::upload(Pointer to, std::span<const std::byte> bytes) {
  for (int64_t done = 0; done < std::ssize(bytes); done += kRingBytes) {
    const int64_t length = std::min(std::ssize(bytes) - done, kRingBytes);
    if (ring_used_ + length > kRingBytes) {
      finish();
      ring_used_ = 0;
    }
    void* const pinned = advanced(host_ring_.get(), ring_used_);
    std::memcpy(pinned, bytes.data() + done, length);
    const bool direct = length <= kSmallUpload;
    Pointer landing = direct ? advanced(to, done) : advanced(device_ring_.get(), ring_used_);
    check(driver.cuMemcpyHtoDAsync(number_of(landing), pinned, length,
                                   direct ? stream() : uploads_.get()),
          "copying to the GPU");
    if (!direct) {
      record(uploaded_.get(), uploads_.get());
      wait_for(uploaded_.get(), stream());
      copy(advanced(to, done), landing, length);
    }
    ring_used_ += round_up(length, 256);
  }
}

void Gpu::download(std::span<std::byte> bytes, Pointer from) const {
  if (bytes.empty()) return;
  if (check_ranks) finish();  // as the copy would wait without looking
  check(driver.cuMemcpyDtoHAsync(bytes.data(), number_of(from), bytes.size(), stream()),
        "copying from the GPU");
  finish();
}

}  // namespace headway::cuda
