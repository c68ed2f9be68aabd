// One library that stands in for the driver, NVRTC, cuBLASLt and NCCL, so that the whole CUDA back
// end runs without a GPU. It holds its caller to those libraries' documented rules, and ends the
// process at the first that is broken.
#pragma once

#include <cuda.h>

#include <functional>
#include <string>

#include "hooks.h"

namespace shim {

// devices.cpp
void require(bool holds, const std::string& rule);
int setting(const char* name, int otherwise);

// memory.cpp: whether the bytes lie within one allocation on the device.
bool on_device(const void* start, size_t bytes);

// streams.cpp. Work is put off until something waits for it, so a missing wait gives wrong numbers.
void enqueue(CUstream stream, std::function<void()> work);
void drain(CUstream stream);
bool is_capturing(CUstream stream);
// For a call that would wait for the device or allocate.
void forbid_in_capture(const char* call);
// Other processes wait for this one's collectives, so from now on graphs run when launched.
void launch_graphs_at_once();

// nvrtc.cpp: has the real NVRTC compile it for sm_80 and sm_90.
void compile_for_gpus(const std::string& source, const std::string& prelude,
                      const std::string& flags);

// threads.cpp
void run_grid(Entry entry, unsigned blocks, unsigned block_threads, void** parameters);

}  // namespace shim
