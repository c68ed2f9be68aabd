// NVIDIA's libraries are opened when they are first needed, so Headway starts without them.
#pragma once

#include <string>

namespace headway::cuda {

// Never closed, as these libraries do not survive it.
class Library {
 public:
  // Looks in the folders of HEADWAY_CUDA_PATH, then where the system looks, then in the toolkit
  // that Headway was built with. Throws if it is nowhere, saying that `what` is missing.
  Library(const std::string& file, const std::string& what);

  [[nodiscard]] void* handle() const { return handle_; }
  [[nodiscard]] void* find(const char* name) const;
  // Loads `file` from this library's folder, if it is there. For what a library opens by its name
  // alone, and so would not find outside the system's folders.
  void open_beside(const std::string& file) const;

 private:
  std::string file_;
  void* handle_ = nullptr;
};

// Declares a member that calls `function`, in a class whose earlier member `library` has it. The
// headers rename many functions to the version that they declare, and this follows them.
#define HEADWAY_QUOTE(name) #name
#define HEADWAY_IMPORT(function)         \
  decltype(&::function) const function = \
      reinterpret_cast<decltype(&::function)>(library.find(HEADWAY_QUOTE(function)))

}  // namespace headway::cuda
