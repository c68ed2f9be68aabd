// Modules are CUDA source. At the next launch, all that are new are compiled together: for real
// GPUs, as a check, and into one library for the host. A link named by a module's hash finds that
// again.
#include <dlfcn.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <set>
#include <sstream>
#include <utility>
#include <vector>

#include "shim.h"

struct CUfunc_st {
  CUmodule module;
  std::vector<size_t> parameter_bytes;
  shim::Entry entry = nullptr;
};

struct CUmod_st {
  std::string flags;
  std::string prelude;
  std::string source;
  std::string hash;
  std::map<std::string, CUfunc_st> functions{};
};

namespace shim {
namespace {

namespace fs = std::filesystem;

std::map<std::string, CUmod_st> modules;  // by their text, and never unloaded
std::set<CUmodule> unbuilt;

fs::path library_of(CUmodule module) { return fs::path(SHIM_CACHE) / (module->hash + ".so"); }

void find_kernels(CUmod_st& module) {
  const std::string& text = module.source;
  for (size_t end = 0; (end = text.find("_kernel(", end + 1)) != std::string::npos;) {
    const size_t start = text.find_last_of(" \n", end) + 1;
    const size_t open = text.find('(', end);
    CUfunc_st& function = module.functions[text.substr(start, open - start)] = {&module, {}};
    std::istringstream list(text.substr(open + 1, text.find(')', open) - open - 1));
    for (std::string parameter; std::getline(list, parameter, ',');) {
      const bool is_float = parameter.find("float ") != std::string::npos;
      function.parameter_bytes.push_back(is_float ? sizeof(float) : 8);
    }
  }
}

// Many modules have a kernel of the same name.
std::string in_own_namespace(const CUmod_st& module) {
  std::string text = module.source;
  for (size_t at = 0; (at = text.find("extern \"C\"")) != std::string::npos;) text.erase(at, 10);
  return fmt::format("namespace m{} {{\n{}\n}}\n", module.hash, text);
}

std::string entries_of(const CUmod_st& module) {
  std::string text;
  for (const auto& [name, function] : module.functions) {
    std::vector<std::string> parameters;
    for (size_t i = 0; i < function.parameter_bytes.size(); ++i)
      parameters.push_back(fmt::format("Parameter{{p[{}]}}", i));
    text += fmt::format(
        "extern \"C\" void {0}_{1}(const shim::Hooks* h, void** p) {{ hooks = h; m{1}::{0}({2}); "
        "}}\n",
        name, module.hash, fmt::join(parameters, ", "));
  }
  return text;
}

// A misaligned pack, or an index beyond an array, is a trap.
void build(const std::vector<CUmodule>& batch) {
  fs::create_directories(SHIM_CACHE);
  const std::string stem = fmt::format("{}/batch-{}-{}", SHIM_CACHE, batch[0]->hash, ::getpid());
  std::string kernels;
  std::string entries;
  for (CUmodule module : batch) {
    kernels += in_own_namespace(*module);
    entries += entries_of(*module);
  }
  compile_for_gpus(kernels, batch[0]->prelude, batch[0]->flags);
  std::ofstream(stem + ".cpp") << "#include \"" SHIM_SOURCES "/language.cuh\"\n"
                               << batch[0]->prelude << kernels << entries;
  const std::string command = fmt::format(
      "'{0}' -std=c++17 -w -pipe -fPIC -shared -nostdlib -Wl,-Bsymbolic -fno-exceptions "
      "-ffp-contract=off -fsanitize=alignment,bounds -fsanitize-undefined-trap-on-error "
      "'{1}.cpp' -o '{1}.so' -lm -lc",
      SHIM_COMPILER, stem);
  // NOLINTNEXTLINE(bugprone-command-processor)
  require(std::system(command.c_str()) == 0, "a kernel must compile for the host: " + command);
  fs::remove(stem + ".cpp");
  std::error_code made_by_another_process;
  for (CUmodule module : batch)
    fs::create_symlink(stem + ".so", library_of(module), made_by_another_process);
}

void build_and_open_all() {
  std::vector<CUmodule> batch;
  std::ranges::copy_if(unbuilt, std::back_inserter(batch),
                       [](CUmodule module) { return !fs::exists(library_of(module)); });
  if (!batch.empty()) build(batch);
  for (CUmodule module : std::exchange(unbuilt, {})) {
    void* const library = ::dlopen(library_of(module).c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) require(false, ::dlerror());
    for (auto& [name, function] : module->functions)
      function.entry =
          reinterpret_cast<Entry>(::dlsym(library, (name + "_" + module->hash).c_str()));
  }
}

}  // namespace
}  // namespace shim

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  shim::forbid_in_capture("cuModuleLoadData");
  const std::string text = static_cast<const char*>(image);
  const auto [known, added] = shim::modules.try_emplace(text);
  *module = &known->second;
  if (!added) return CUDA_SUCCESS;
  std::istringstream parts(text);
  for (std::string* const part : {&(*module)->flags, &(*module)->prelude, &(*module)->source})
    std::getline(parts, *part, '\f');
  (*module)->hash = fmt::format("{:x}", std::hash<std::string>()(SHIM_LANGUAGE_HASH + text));
  shim::find_kernels(**module);
  shim::unbuilt.insert(*module);
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule /*hmod*/) { return CUDA_SUCCESS; }

CUresult cuModuleGetFunction(CUfunction* hfunc, CUmodule hmod, const char* name) {
  const auto found = hmod->functions.find(name);
  if (found == hmod->functions.end()) return CUDA_ERROR_NOT_FOUND;
  *hfunc = &found->second;
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                        unsigned sharedMemBytes, CUstream hStream, void** kernelParams,
                        void** /*extra*/) {
  shim::require(gridDimY * gridDimZ * blockDimY * blockDimZ == 1 && sharedMemBytes == 0,
                "the shim has one axis, and static shared memory alone");
  if (gridDimX == 0 || blockDimX == 0 || blockDimX > 1024 || f->parameter_bytes.size() > 512)
    return CUDA_ERROR_INVALID_VALUE;
  if (shim::setting("SHIM_LOSES_LAUNCHES", 0) != 0) return CUDA_SUCCESS;
  std::vector<uint64_t> values(f->parameter_bytes.size());  // a launch copies them
  for (size_t i = 0; i < values.size(); ++i)
    std::memcpy(&values[i], kernelParams[i], f->parameter_bytes[i]);
  shim::enqueue(hStream, [=]() mutable {
    if (f->entry == nullptr) shim::build_and_open_all();
    std::vector<void*> parameters(values.size());
    for (size_t i = 0; i < values.size(); ++i) parameters[i] = &values[i];
    shim::run_grid(f->entry, gridDimX, blockDimX, parameters.data());
  });
  return CUDA_SUCCESS;
}
