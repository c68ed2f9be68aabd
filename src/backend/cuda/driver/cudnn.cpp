#include "backend/cuda/driver/attention.h"
#include "base/fail.h"

#ifdef HEADWAY_CUDNN

#define NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING
#define CUDNN_FRONTEND_SKIP_JSON_LIB
#include <cudnn_frontend.h>

// The front end finds cuDNN's functions through this.
void* cudnn_frontend::cudnn_dlhandle = nullptr;

namespace headway::cuda {
namespace {

namespace front = cudnn_frontend;
using FrontGraph = front::graph::Graph;
using FrontTensor = front::graph::Tensor_attributes;

struct Cudnn {
  Library library{fmt::format("libcudnn.so.{}", CUDNN_MAJOR), "cuDNN"};
  // The front end opens it by name, which finds one that is already loaded.
  Library runtime{fmt::format("libcudart.so.{}", CUDA_VERSION / 1000), "CUDA's runtime"};
  HEADWAY_IMPORT(cudnnGetVersion);
  HEADWAY_IMPORT(cudnnCreate);
  HEADWAY_IMPORT(cudnnDestroy);
  HEADWAY_IMPORT(cudnnSetStream);
};

// cuDNN names the axes [batch, heads, steps, width], and takes any strides but the last.
FrontTensor& describe(FrontTensor& tensor, AttentionPointer which, const AttentionShape& s) {
  tensor.set_uid(static_cast<int64_t>(which));
  if (which == kLogTotals) {
    return tensor.set_dim({s.batch, s.heads, s.steps, 1})
        .set_stride({s.heads * s.steps, s.steps, 1, 1})
        .set_data_type(front::DataType_t::FLOAT);
  }
  return tensor.set_dim({s.batch, s.heads, s.steps, s.width})
      .set_stride({s.steps * s.heads * s.width, s.width, s.heads * s.width, 1})
      .set_data_type(front::DataType_t::BFLOAT16);
}

std::shared_ptr<FrontGraph> describe_pass(const AttentionShape& shape, bool backward) {
  auto graph = std::make_shared<FrontGraph>();
  graph->set_io_data_type(front::DataType_t::BFLOAT16)
      .set_intermediate_data_type(front::DataType_t::FLOAT)
      .set_compute_data_type(front::DataType_t::FLOAT);
  const auto input = [&](AttentionPointer which) {
    FrontTensor tensor;
    return graph->tensor(describe(tensor, which, shape));
  };
  if (backward) {
    // A run must repeat bit for bit, and the usual algorithm adds with atomics.
    const auto [d_q, d_k, d_v] =
        graph->sdpa_backward(input(kQueries), input(kKeys), input(kValues), input(kMixed),
                             input(kMixedGradient), input(kLogTotals),
                             front::graph::SDPA_backward_attributes()
                                 .set_causal_mask(true)
                                 .set_attn_scale(shape.scale)
                                 .set_deterministic_algorithm(true));
    describe(*d_q, kQueryGradient, shape).set_output(true);
    describe(*d_k, kKeyGradient, shape).set_output(true);
    describe(*d_v, kValueGradient, shape).set_output(true);
  } else {
    const auto [mixed, totals] = graph->sdpa(input(kQueries), input(kKeys), input(kValues),
                                             front::graph::SDPA_attributes()
                                                 .set_generate_stats(true)
                                                 .set_causal_mask(true)
                                                 .set_attn_scale(shape.scale));
    describe(*mixed, kMixed, shape).set_output(true);
    describe(*totals, kLogTotals, shape).set_output(true);
  }
  return graph;
}

AttentionPass build_pass(const Owned<cudnnHandle_t>& handle, const AttentionShape& shape,
                         bool backward) try {
  const std::shared_ptr<FrontGraph> graph = describe_pass(shape, backward);
  AttentionPass pass;
  front::error_t built = graph->build(handle.get(), {front::HeurMode_t::A});
  if (built.is_good()) built = graph->get_workspace_size(pass.workspace_bytes);
  if (built.is_bad()) throw std::runtime_error(built.get_message());
  pass.queue = [graph, handle](std::span<const Pointer> pointers) {
    std::unordered_map<int64_t, void*> by_number;
    for (int64_t i = kQueries; i < std::ssize(pointers); ++i) by_number[i] = pointers[i];
    front::error_t status = graph->execute(handle.get(), by_number, pointers[kWorkspace]);
    if (status.is_bad()) fail("cuDNN failed: {}", status.get_message());
  };
  return pass;
} catch (const std::runtime_error& error) {  // also when it finds two versions of CUDA's runtime
  refuse("in the {} pass: {}", backward ? "backward" : "forward", error.what());
}

}  // namespace

AttentionLibrary open_cudnn(const Gpu& gpu) try {
  const Cudnn api;
  const size_t version = api.cudnnGetVersion();
  const std::string name =
      fmt::format("cuDNN {}.{}.{}", version / 10000, version / 100 % 100, version % 100);
  // Earlier ones copy lengths from the host in some backward passes, which a graph cannot replay.
  if (version < 91600) refuse("{} is older than 9.16", name);
  front::cudnn_dlhandle = api.library.handle();
  cudnnHandle_t made = nullptr;
  if (api.cudnnCreate(&made) != CUDNN_STATUS_SUCCESS) refuse("{} does not start", name);
  const Owned<cudnnHandle_t> handle = gpu.own(made, api.cudnnDestroy);
  if (api.cudnnSetStream(made, gpu.stream()) != CUDNN_STATUS_SUCCESS)
    refuse("{} does not take the stream", name);
  return {name, [handle](const AttentionShape& shape) -> FusedAttention {
            return {build_pass(handle, shape, false), build_pass(handle, shape, true)};
          }};
} catch (const InputError& error) {
  return {fmt::format("no cuDNN, as {}", error.what())};
}

}  // namespace headway::cuda

#else

headway::cuda::AttentionLibrary headway::cuda::open_cudnn(const Gpu& /*gpu*/) {
  return {"no cuDNN, as this build lacks its front end"};
}

#endif
