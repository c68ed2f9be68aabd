// Has the real NVRTC compile each kernel for sm_80 and sm_90, and then gives its source as the
// binary, for modules.cpp.
#include <dlfcn.h>
#include <nvrtc.h>

#include <cstring>
#include <vector>

#include "shim.h"

struct _nvrtcProgram {  // NOLINT(bugprone-reserved-identifier)
  std::string source;
  std::string header;
  std::string header_name;
  std::string log{};

  [[nodiscard]] std::string binary() const {
    return header + '\f' + source.substr(source.find('\n')) + '\0';
  }
};

namespace {

void* real_function(const char* name) {
  static void* const library = ::dlopen(SHIM_REAL_NVRTC, RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND);
  shim::require(library != nullptr, "the toolkit's NVRTC must load");
  return ::dlsym(library, name);
}

#define REAL(function) reinterpret_cast<decltype(&(function))>(real_function(#function))

nvrtcResult compile_for_real(nvrtcProgram own, const std::vector<const char*>& options) {
  const char* const header = own->header.c_str();
  const char* const name = own->header_name.c_str();
  nvrtcProgram program = nullptr;
  REAL(nvrtcCreateProgram)(&program, own->source.c_str(), "kernel.cu", 1, &header, &name);
  const nvrtcResult result =
      REAL(nvrtcCompileProgram)(program, static_cast<int>(options.size()), options.data());
  size_t size = 0;
  REAL(nvrtcGetProgramLogSize)(program, &size);
  own->log.resize(size);
  REAL(nvrtcGetProgramLog)(program, own->log.data());
  own->log += own->source;
  REAL(nvrtcGetCUBINSize)(program, &size);
  REAL(nvrtcDestroyProgram)(&program);
  return result == NVRTC_SUCCESS && size == 0 ? NVRTC_ERROR_INVALID_OPTION : result;
}

}  // namespace

// No real version, so that a cache never gives these binaries to a real driver.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = *minor = 0;
  return NVRTC_SUCCESS;
}

const char* nvrtcGetErrorString(nvrtcResult result) { return REAL(nvrtcGetErrorString)(result); }

nvrtcResult nvrtcCreateProgram(nvrtcProgram* prog, const char* src, const char* /*name*/,
                               int numHeaders, const char* const* headers,
                               const char* const* includeNames) {
  shim::require(numHeaders == 1, "a kernel includes the prelude alone");
  *prog = new _nvrtcProgram{src, headers[0], includeNames[0]};
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* prog) {
  delete *prog;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram prog, int numOptions, const char* const* options) {
  std::vector<const char*> own(options, options + numOptions);
  shim::require(std::string(own.at(0)).starts_with("--gpu-architecture=sm_"),
                "the GPU comes first");
  for (const char* const gpu : {"--gpu-architecture=sm_80", "--gpu-architecture=sm_90"}) {
    own[0] = gpu;
    if (const nvrtcResult result = compile_for_real(prog, own); result != NVRTC_SUCCESS)
      return result;
  }
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram prog, size_t* logSizeRet) {
  *logSizeRet = prog->log.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram prog, char* log) {
  std::memcpy(log, prog->log.c_str(), prog->log.size() + 1);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram prog, size_t* cubinSizeRet) {
  *cubinSizeRet = prog->binary().size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram prog, char* cubin) {
  prog->binary().copy(cubin, std::string::npos);
  return NVRTC_SUCCESS;
}
