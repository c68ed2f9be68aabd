// Gives a kernel's flags, prelude and source as its binary. The real NVRTC sees them later, many at
// a time, as it takes longer to start than to compile a kernel.
#include <dlfcn.h>
#include <nvrtc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <iterator>
#include <sstream>
#include <vector>

#include "shim.h"

struct _nvrtcProgram {  // NOLINT(bugprone-reserved-identifier)
  std::string binary;
  bool native = false;  // or else there is only PTX
};

namespace shim {
namespace {

constexpr const char* kPrelude = "prelude.cuh";
constexpr std::array kTargets = {75, 80, 90};
const std::string kInclude = "#include \"prelude.cuh\"\n";

void* real_function(const char* name) {
  static void* const library = ::dlopen(SHIM_REAL_NVRTC, RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND);
  require(library != nullptr, "the toolkit's NVRTC must load");
  return ::dlsym(library, name);
}

#define REAL(function) reinterpret_cast<decltype(&(function))>(real_function(#function))

void compile_for_gpu(const std::string& source, const std::string& prelude,
                     const std::string& flags) {
  std::istringstream list(flags);
  const std::vector<std::string> words(std::istream_iterator<std::string>(list), {});
  std::vector<const char*> options(words.size());
  std::ranges::transform(words, options.begin(), &std::string::c_str);
  const char* const header = prelude.c_str();
  nvrtcProgram program = nullptr;
  REAL(nvrtcCreateProgram)(&program, (kInclude + source).c_str(), "all.cu", 1, &header, &kPrelude);
  const nvrtcResult result =
      REAL(nvrtcCompileProgram)(program, static_cast<int>(options.size()), options.data());
  size_t size = 0;
  REAL(nvrtcGetProgramLogSize)(program, &size);
  std::string log(size, ' ');
  REAL(nvrtcGetProgramLog)(program, log.data());
  REAL(nvrtcGetCUBINSize)(program, &size);
  require(result == NVRTC_SUCCESS && size > 0, "a kernel must compile with " + flags + ":\n" + log);
  REAL(nvrtcDestroyProgram)(&program);
}

}  // namespace

// The optimiser takes half of the time, so it runs only on request.
void compile_for_gpus(const std::string& source, const std::string& prelude,
                      const std::string& flags) {
  compile_for_gpu(source, prelude,
                  flags + "--gpu-architecture=sm_80" + (CUDA_VERSION >= 12090 ? " -Ofc=max" : ""));
  if (std::getenv("HEADWAY_SHIM_OPTIMISE") != nullptr)
    compile_for_gpu(source, prelude, flags + "--gpu-architecture=sm_90");
}

}  // namespace shim

// No real version, so that a cache never gives these binaries to a real driver.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = *minor = 0;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetNumSupportedArchs(int* numArchs) {
  *numArchs = shim::kTargets.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int* supportedArchs) {
  std::ranges::copy(shim::kTargets, supportedArchs);
  return NVRTC_SUCCESS;
}

const char* nvrtcGetErrorString(nvrtcResult result) {
  return result == NVRTC_SUCCESS ? "no error" : "the shim refused";
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* prog, const char* src, const char* /*name*/,
                               int numHeaders, const char* const* headers,
                               const char* const* includeNames) {
  const std::string source = src;
  shim::require(numHeaders == 1 && std::strcmp(includeNames[0], shim::kPrelude) == 0 &&
                    source.starts_with(shim::kInclude),
                "a kernel includes the prelude alone");
  *prog = new _nvrtcProgram{std::string("\f") + headers[0] + '\f' +
                            source.substr(shim::kInclude.size())};
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* prog) {
  delete *prog;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram prog, int numOptions, const char* const* options) {
  const std::string target = options[0];
  shim::require(target.starts_with("--gpu-architecture="), "the GPU comes first");
  if (std::ranges::count(shim::kTargets, std::stoi(target.substr(target.find('_') + 1))) == 0)
    return NVRTC_ERROR_INVALID_OPTION;
  prog->native = target.find("=sm_") != std::string::npos;
  shim::require(
      !prog->native || target.ends_with(std::to_string(shim::setting("SHIM_CAPABILITY", 90))),
      "machine code is for the GPU at hand");
  for (int i = 1; i < numOptions; ++i) prog->binary.insert(0, options[i] + std::string(" "));
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram /*prog*/, size_t* logSizeRet) {
  *logSizeRet = 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram /*prog*/, char* log) {
  *log = '\0';
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram prog, size_t* ptxSizeRet) {
  *ptxSizeRet = prog->binary.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetPTX(nvrtcProgram prog, char* ptx) {
  std::memcpy(ptx, prog->binary.c_str(), prog->binary.size() + 1);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram prog, size_t* cubinSizeRet) {
  shim::require(prog->native, "a virtual architecture has no machine code");
  return nvrtcGetPTXSize(prog, cubinSizeRet);
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram prog, char* cubin) { return nvrtcGetPTX(prog, cubin); }
