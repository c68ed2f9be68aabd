#include "backend/cuda/driver/library.h"

#include <dlfcn.h>
#include <link.h>

#include <cstdlib>
#include <sstream>
#include <vector>

#include "base/fail.h"
#include "base/files.h"

namespace headway::cuda {

Library::Library(const std::string& file, const std::string& what) : file_(file) {
  const char* const asked = std::getenv("HEADWAY_CUDA_PATH");
  std::istringstream folders(asked != nullptr ? asked : "");
  std::vector<fs::path> places;
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (!folder.empty()) places.push_back(fs::absolute(folder) / file);
  }
  places.insert(places.end(), {file, fs::path(HEADWAY_CUDA_LIBRARIES) / file});
  std::string reason;
  for (const fs::path& place : places) {
    std::error_code unreadable;
    if (place.is_absolute() && !fs::exists(place, unreadable)) continue;
    handle_ = ::dlopen(place.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    if (reason.empty()) reason = ::dlerror();
  }
  refuse("{} is missing ({}); install it, or name its folder in HEADWAY_CUDA_PATH", what, reason);
}

void Library::open_beside(const std::string& file) const {
  const link_map* loaded = nullptr;
  if (::dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) == 0)
    ::dlopen(fs::path(loaded->l_name).replace_filename(file).c_str(), RTLD_NOW | RTLD_LOCAL);
}

void* Library::find(const char* name) const {
  void* const function = ::dlsym(handle_, name);
  if (function == nullptr) refuse("{} is too old, as it lacks {}; update it", file_, name);
  return function;
}

}  // namespace headway::cuda
