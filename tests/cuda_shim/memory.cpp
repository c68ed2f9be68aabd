// Memory and copies. An allocation starts as NaN, and ends within 256 bytes of a forbidden page.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>
#include <map>
#include <span>
#include <vector>

#include "shim.h"

namespace shim {
namespace {

struct Allocation {
  size_t bytes;
  std::span<char> mapping;
  bool pinned;
};

std::map<const char*, Allocation, std::greater<>> allocations;
size_t used_bytes = 0;

size_t total_bytes() { return static_cast<size_t>(setting("SHIM_MEGABYTES", 4096)) << 20U; }

char* address(CUdeviceptr number) {
  return reinterpret_cast<char*>(number);  // NOLINT(performance-no-int-to-ptr)
}

char* allocate(size_t bytes, bool pinned) {
  const auto page = static_cast<size_t>(::sysconf(_SC_PAGESIZE));
  const size_t open = (bytes + page - 1) / page * page;
  auto* const mapping = static_cast<char*>(
      ::mmap(nullptr, open + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ::mprotect(mapping + open, page, PROT_NONE);
  if (bytes < 8 << 20) std::memset(mapping, 0xFF, open);
  char* const start = mapping + (open - bytes) / 256 * 256;
  allocations[start] = {bytes, {mapping, open + page}, pinned};
  used_bytes += pinned ? 0 : bytes;
  return start;
}

CUresult release(const void* start) {
  forbid_in_capture("freeing memory");
  const auto found = allocations.find(static_cast<const char*>(start));
  require(found != allocations.end(), "only an allocation can be freed");
  used_bytes -= found->second.pinned ? 0 : found->second.bytes;
  ::munmap(found->second.mapping.data(), found->second.mapping.size());
  allocations.erase(found);
  return CUDA_SUCCESS;
}

bool holds(const void* pointer, size_t bytes, bool pinned) {
  const auto* const start = static_cast<const char*>(pointer);
  const auto found = allocations.lower_bound(start);
  return found != allocations.end() && found->second.pinned == pinned &&
         start + bytes <= found->first + found->second.bytes;
}

}  // namespace

bool on_device(const void* start, size_t bytes) { return holds(start, bytes, false); }

}  // namespace shim

using shim::address;
using shim::on_device;
using shim::require;

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  *total = shim::total_bytes();
  *free = *total - shim::used_bytes;
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* dptr, size_t bytesize) {
  shim::forbid_in_capture("cuMemAlloc");
  if (bytesize == 0) return CUDA_ERROR_INVALID_VALUE;
  if (shim::used_bytes + bytesize > shim::total_bytes()) return CUDA_ERROR_OUT_OF_MEMORY;
  *dptr = reinterpret_cast<CUdeviceptr>(shim::allocate(bytesize, false));
  return CUDA_SUCCESS;
}

CUresult cuMemAllocHost(void** pp, size_t bytesize) {
  shim::forbid_in_capture("cuMemAllocHost");
  *pp = shim::allocate(bytesize, true);
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr dptr) { return shim::release(address(dptr)); }
CUresult cuMemFreeHost(void* p) { return shim::release(p); }

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream) {
  require(on_device(address(dstDevice), N), "a memset stays within an allocation");
  shim::enqueue(hStream, [=] { std::memset(address(dstDevice), uc, N); });
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void* srcHost, size_t ByteCount,
                           CUstream hStream) {
  require(on_device(address(dstDevice), ByteCount) && shim::holds(srcHost, ByteCount, true),
          "a copy to the device overlaps with other work only from pinned memory");
  shim::enqueue(hStream, [=] { std::memcpy(address(dstDevice), srcHost, ByteCount); });
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void* dstHost, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream) {
  require(on_device(address(srcDevice), ByteCount), "a copy stays within an allocation");
  shim::enqueue(hStream, [=] { std::memcpy(dstHost, address(srcDevice), ByteCount); });
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream) {
  require(on_device(address(dstDevice), ByteCount) && on_device(address(srcDevice), ByteCount) &&
              (dstDevice + ByteCount <= srcDevice || srcDevice + ByteCount <= dstDevice),
          "a copy stays within allocations, and does not overlap itself");
  shim::enqueue(hStream, [=] { std::memcpy(address(dstDevice), address(srcDevice), ByteCount); });
  return CUDA_SUCCESS;
}
