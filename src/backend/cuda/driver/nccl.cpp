#include "backend/cuda/driver/nccl.h"

#include "base/fail.h"

#ifdef HEADWAY_NCCL

#include <nccl.h>

#include <cstring>
#include <set>
#include <utility>

namespace headway::cuda {
namespace {

struct Nccl {
  Library library{fmt::format("libnccl.so.{}", NCCL_MAJOR), "NCCL"};
  HEADWAY_IMPORT(ncclGetErrorString);
  HEADWAY_IMPORT(ncclGetUniqueId);
  HEADWAY_IMPORT(ncclCommInitRank);
  HEADWAY_IMPORT(ncclCommGetAsyncError);
  HEADWAY_IMPORT(ncclCommAbort);
  HEADWAY_IMPORT(ncclAllReduce);
  HEADWAY_IMPORT(ncclAllGather);

  void check(ncclResult_t result) const {
    if (result != ncclSuccess)
      fail("NCCL failed: {}; NCCL_DEBUG=WARN shows why", ncclGetErrorString(result));
  }
};

}  // namespace

Collectives open_nccl(Gpu& gpu, const Cluster& cluster) {
  const auto api = std::make_shared<const Nccl>();
  const std::vector<std::string> gpus = cluster.gather(gpu.identity);
  if (std::set(gpus.begin(), gpus.end()).size() < gpus.size())
    refuse("two ranks have the same GPU; start one rank for each GPU, or use --device cpu");

  ncclUniqueId id{};
  if (cluster.rank() == 0) api->check(api->ncclGetUniqueId(&id));
  const std::string shared = cluster.broadcast(std::string(id.internal, sizeof(id.internal)));
  std::memcpy(id.internal, shared.data(), sizeof(id.internal));
  const int rank = cluster.rank();
  const int ranks = cluster.size();
  ncclComm_t made = nullptr;
  api->check(api->ncclCommInitRank(&made, ranks, id, rank));
  // Unlike ncclCommDestroy, aborting waits for no other rank, and ends the kernels that do.
  const auto link = gpu.own(new ncclComm_t(made), [api](const ncclComm_t* owned) {
    if (*owned != nullptr) api->ncclCommAbort(*owned);
    delete owned;
  });
  gpu.check_ranks = [api, watched = std::weak_ptr(link)] {
    const auto alive = watched.lock();
    if (!alive || *alive == nullptr) return;
    ncclResult_t state = ncclSuccess;
    api->check(api->ncclCommGetAsyncError(*alive, &state));
    if (state != ncclSuccess) api->ncclCommAbort(std::exchange(*alive, nullptr));
    api->check(state);
  };
  const Owned<CUstream> stream = gpu.make_stream();
  return {stream,
          [=](Pointer values, int64_t count) {
            api->check(
                api->ncclAllReduce(values, values, count, ncclFloat, ncclSum, *link, stream.get()));
          },
          [=](Pointer values, int64_t count) {
            api->check(api->ncclAllGather(static_cast<float*>(values) + rank * (count / ranks),
                                          values, count / ranks, ncclFloat, *link, stream.get()));
          }};
}

}  // namespace headway::cuda

#else

headway::cuda::Collectives headway::cuda::open_nccl(Gpu& /*gpu*/, const Cluster& /*cluster*/) {
  refuse("training on several GPUs needs NCCL, which this build lacks; install it and build again");
}

#endif
