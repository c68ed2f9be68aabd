// Takes the back end's place in a build without the toolkit.
#include "backend/cuda/cuda.h"

namespace headway {

std::string cuda_build() { return {}; }

std::shared_ptr<Backend> make_cuda_backend(const CudaOptions& /*options*/) {
  throw NoGpu(
      "this build of Headway has no CUDA back end; install the CUDA toolkit and build again");
}

}  // namespace headway
