#include "backend/cuda/driver/compiler.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <set>
#include <sstream>

#include "base/fail.h"
#include "base/hash.h"
#include "base/words.h"

namespace headway::cuda {
namespace {

constexpr const char* kCacheKind = "cubin";

const std::string& kernel_file(std::string_view name) {
  static const std::map<std::string, std::string, std::less<>> files = {
#include "kernels.inc"
  };
  return files.find(name)->second;
}

}  // namespace

std::vector<bool> Kernel::constant_parameters() const {
  const size_t begin = source.find(" " + name + "(") + name.size() + 2;
  std::istringstream list(source.substr(begin, source.find(')', begin) - begin));
  std::vector<bool> constant;
  for (std::string parameter; std::getline(list >> std::ws, parameter, ',');)
    constant.push_back(parameter.starts_with("const "));
  return constant;
}

Kernel written_kernel(std::string_view file, std::string_view name,
                      const std::string& definitions) {
  return {definitions + "\n" + kernel_file(file), fmt::format("{}_kernel", name)};
}

// Products are fused with sums only where the source asks, so that a value which is computed again
// in another kernel has the same bits. Denormals are flushed, as on the CPU.
Compiler::Compiler(const Gpu& gpu, const fs::path& cache_folder, int threads)
    : gpu_(gpu),
      cache_(cache_folder),
      threads_(threads),
      target_(find_target()),
      flags_{fmt::format("--gpu-architecture={}_{}", target_ == gpu.capability ? "sm" : "compute",
                         target_),
             "--std=c++17", "--fmad=false", "--ftz=true"},
      identity_(hash_hex(version() + join(flags_) + kernel_file("prelude"))) {
  nvrtc_.library.open_beside("libnvrtc-builtins.so." + version());
}

int Compiler::find_target() const {
  int count = 0;
  nvrtc_.nvrtcGetNumSupportedArchs(&count);
  std::vector<int> known(count);
  nvrtc_.nvrtcGetSupportedArchs(known.data());
  std::erase_if(known, [&](int capability) { return capability > gpu_.capability; });
  if (known.empty())
    refuse("NVRTC {} cannot compile for the {}; use an older toolkit", version(), gpu_.name);
  return std::ranges::max(known);
}

std::string Compiler::version() const {
  int major = 0;
  int minor = 0;
  nvrtc_.nvrtcVersion(&major, &minor);
  return fmt::format("{}.{}", major, minor);
}

std::string Compiler::compile(const std::string& source) const {
  const auto check = [&](nvrtcResult result) {
    if (result != NVRTC_SUCCESS) fail("NVRTC failed: {}", nvrtc_.nvrtcGetErrorString(result));
  };
  const char* const header = kernel_file("prelude").c_str();
  const char* const header_name = "prelude.cuh";
  nvrtcProgram program = nullptr;
  check(nvrtc_.nvrtcCreateProgram(&program, ("#include \"prelude.cuh\"\n" + source).c_str(),
                                  "kernel.cu", 1, &header, &header_name));
  const std::unique_ptr<nvrtcProgram, decltype(nvrtc_.nvrtcDestroyProgram)> owner(
      &program, nvrtc_.nvrtcDestroyProgram);
  std::vector<const char*> flags(flags_.size());
  std::ranges::transform(flags_, flags.begin(), &std::string::c_str);
  size_t size = 0;  // of the log with its final zero, or of the binary
  if (nvrtc_.nvrtcCompileProgram(program, static_cast<int>(flags.size()), flags.data()) !=
      NVRTC_SUCCESS) {
    check(nvrtc_.nvrtcGetProgramLogSize(program, &size));
    std::vector<char> log(size + 1);
    check(nvrtc_.nvrtcGetProgramLog(program, log.data()));
    fail("NVRTC {} cannot compile a kernel for the {}:\n{}", version(), gpu_.name, log.data());
  }
  const bool native = target_ == gpu_.capability;
  check((native ? nvrtc_.nvrtcGetCUBINSize : nvrtc_.nvrtcGetPTXSize)(program, &size));
  std::string binary(size, '\0');
  check((native ? nvrtc_.nvrtcGetCUBIN : nvrtc_.nvrtcGetPTX)(program, binary.data()));
  return binary;
}

std::string Compiler::binary_of(const std::string& source) const {
  const Cache cache(cache_);  // each thread needs its own
  if (std::optional<std::string> kept = cache.read(identity_ + source, kCacheKind)) return *kept;
  std::string binary = compile(source);
  cache.write(identity_ + source, kCacheKind, binary);
  return binary;
}

std::vector<CUfunction> Compiler::load(const std::vector<Kernel>& kernels) {
  std::vector<std::string> sources;
  std::set<std::string_view> seen;
  for (const Kernel& kernel : kernels) {
    if (!modules_.contains(kernel.source) && seen.insert(kernel.source).second)
      sources.push_back(kernel.source);
  }
  std::vector<std::string> binaries(sources.size());
  std::atomic<size_t> next = 0;
  std::vector<std::future<void>> workers(std::min<size_t>(threads_, sources.size()));
  for (std::future<void>& worker : workers) {
    worker = std::async(std::launch::async, [&] {
      for (size_t i = next++; i < sources.size(); i = next++) binaries[i] = binary_of(sources[i]);
    });
  }
  for (std::future<void>& worker : workers) worker.get();

  const Driver& driver = gpu_.driver;
  for (size_t i = 0; i < sources.size(); ++i) {
    CUmodule module = nullptr;
    gpu_.check(driver.cuModuleLoadData(&module, binaries[i].data()), "loading a kernel");
    modules_[sources[i]] = gpu_.own(module, driver.cuModuleUnload);
  }
  std::vector<CUfunction> functions(kernels.size());
  for (size_t i = 0; i < kernels.size(); ++i) {
    gpu_.check(driver.cuModuleGetFunction(&functions[i], modules_.at(kernels[i].source).get(),
                                          kernels[i].name.c_str()),
               "finding " + kernels[i].name);
  }
  return functions;
}

}  // namespace headway::cuda
