// NCCL's collectives, over the MPI that Headway has started.
#include <mpi.h>
#include <nccl.h>

#include <cstring>

#include "shim.h"

struct ncclComm {
  MPI_Comm world = MPI_COMM_NULL;
  int rank = 0;
  int ranks = 0;
};

namespace {

ncclResult_t collective(cudaStream_t stream, void* values, size_t count, ncclDataType_t type,
                        std::function<void()> work) {
  shim::require(type == ncclFloat && shim::on_device(values, count * sizeof(float)),
                "a collective works on floats in one allocation");
  shim::enqueue(stream, std::move(work));
  if (!shim::is_capturing(stream)) shim::drain(stream);
  return ncclSuccess;
}

}  // namespace

const char* ncclGetErrorString(ncclResult_t /*result*/) { return "the shim refused"; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* uniqueId) {
  for (size_t i = 0; i < sizeof(uniqueId->internal); ++i)
    uniqueId->internal[i] = static_cast<char>(i);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank) {
  shim::forbid_in_capture("ncclCommInitRank");
  ncclUniqueId first{};
  ncclGetUniqueId(&first);
  shim::require(std::memcmp(&first, &commId, sizeof(first)) == 0, "every rank has the same id");
  *comm = new ncclComm{.rank = rank, .ranks = nranks};
  MPI_Comm_split(MPI_COMM_WORLD, 0, rank, &(*comm)->world);
  shim::launch_graphs_at_once();
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t /*comm*/, ncclResult_t* asyncError) {
  *asyncError = shim::setting("SHIM_LOSES_A_RANK", 0) != 0 ? ncclRemoteError : ncclSuccess;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream) {
  shim::require(sendbuff == recvbuff && op == ncclSum, "the shim only sums in place");
  return collective(stream, recvbuff, count, datatype, [=] {
    MPI_Allreduce(MPI_IN_PLACE, recvbuff, static_cast<int>(count), MPI_FLOAT, MPI_SUM, comm->world);
  });
}

ncclResult_t ncclAllGather(const void* sendbuff, void* recvbuff, size_t sendcount,
                           ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream) {
  shim::require(sendbuff == static_cast<float*>(recvbuff) + comm->rank * sendcount,
                "a gather in place sends from the rank's own part");
  return collective(stream, recvbuff, sendcount * comm->ranks, datatype, [=] {
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_FLOAT, recvbuff, static_cast<int>(sendcount), MPI_FLOAT,
                  comm->world);
  });
}
