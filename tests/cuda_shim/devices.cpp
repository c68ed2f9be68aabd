// The GPUs that the shim claims to have. Variables named SHIM_* in the environment change them.
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "shim.h"

namespace shim {

void require(bool holds, const std::string& rule) {
  if (holds) return;
  std::fprintf(stderr, "The CUDA shim saw a rule broken: %s\n", rule.c_str());
  std::abort();
}

int setting(const char* name, int otherwise) {
  const char* const value = std::getenv(name);
  return value != nullptr ? std::stoi(value) : otherwise;
}

}  // namespace shim

struct CUctx_st {};

CUresult cuDriverGetVersion(int* driverVersion) {
  *driverVersion = shim::setting("SHIM_DRIVER", CUDA_VERSION);
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned /*Flags*/) {
  return shim::setting("SHIM_GPUS", 2) > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuGetErrorString(CUresult /*error*/, const char** pStr) {
  *pStr = "the shim refused";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  *count = shim::setting("SHIM_GPUS", 2);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int len, CUdevice /*dev*/) {
  std::snprintf(name, len, "shim on the CPU");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice dev) {
  std::memset(uuid, dev, sizeof(*uuid));
  return CUDA_SUCCESS;
}

// With one multiprocessor, small tensors already take the paths that large ones take on a GPU.
CUresult cuDeviceGetAttribute(int* pi, CUdevice_attribute attrib, CUdevice /*dev*/) {
  const int capability = shim::setting("SHIM_CAPABILITY", 90);
  switch (attrib) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *pi = capability / 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *pi = capability % 10; break;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *pi = 1; break;
    default: return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* pctx, CUdevice /*dev*/) {
  static CUctx_st context;
  *pctx = &context;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice /*dev*/) { return CUDA_SUCCESS; }

CUresult cuCtxSetCurrent(CUcontext ctx) {
  return ctx != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}
