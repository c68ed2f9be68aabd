// CUDA source to loaded kernels, through NVRTC and a cache on disk.
#pragma once

#include <nvrtc.h>

#include <map>
#include <vector>

#include "backend/cuda/driver/gpu.h"
#include "base/cache.h"

namespace headway::cuda {

struct Kernel {
  std::string source;  // all that follows the prelude
  std::string name;

  // For each parameter, whether it is declared const.
  [[nodiscard]] std::vector<bool> constant_parameters() const;
  auto operator<=>(const Kernel&) const = default;  // NOLINT(modernize-use-nullptr)
};

// The kernel `name`_kernel in kernels/`file`.cu, after the `definitions` that the file asks for.
Kernel written_kernel(std::string_view file, std::string_view name,
                      const std::string& definitions = {});

class Compiler {
 public:
  Compiler(const Gpu& gpu, const fs::path& cache_folder, int threads);

  [[nodiscard]] std::string version() const;
  // Compiles what is new, side by side. They stay loaded as long as the compiler.
  std::vector<CUfunction> load(const std::vector<Kernel>& kernels);

 private:
  struct Nvrtc {
    Library library{"libnvrtc.so." + std::to_string(CUDA_VERSION / 1000), "CUDA's NVRTC"};
    HEADWAY_IMPORT(nvrtcVersion);
    HEADWAY_IMPORT(nvrtcGetNumSupportedArchs);
    HEADWAY_IMPORT(nvrtcGetSupportedArchs);
    HEADWAY_IMPORT(nvrtcGetErrorString);
    HEADWAY_IMPORT(nvrtcCreateProgram);
    HEADWAY_IMPORT(nvrtcDestroyProgram);
    HEADWAY_IMPORT(nvrtcCompileProgram);
    HEADWAY_IMPORT(nvrtcGetProgramLogSize);
    HEADWAY_IMPORT(nvrtcGetProgramLog);
    HEADWAY_IMPORT(nvrtcGetCUBINSize);
    HEADWAY_IMPORT(nvrtcGetCUBIN);
    HEADWAY_IMPORT(nvrtcGetPTXSize);
    HEADWAY_IMPORT(nvrtcGetPTX);
  };

  // The newest architecture that NVRTC knows and the GPU can run.
  [[nodiscard]] int find_target() const;
  [[nodiscard]] std::string compile(const std::string& source) const;
  [[nodiscard]] std::string binary_of(const std::string& source) const;

  const Gpu& gpu_;
  Nvrtc nvrtc_{};
  Cache cache_;
  int threads_;
  int target_;  // if it is not the GPU's own, a binary is PTX, which the driver compiles
  std::vector<std::string> flags_;
  std::string identity_;  // all that shapes a binary, beside its source
  std::map<std::string, Owned<CUmodule>> modules_;
};

}  // namespace headway::cuda
