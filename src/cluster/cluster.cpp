#include "cluster/cluster.h"

#include <algorithm>
#include <cstdlib>
#include <exception>

#include "support/fail.h"

#ifdef HEADWAY_MPI
#include <mpi.h>
#endif

namespace headway {
namespace {

// As Open MPI, MPICH and srun announce it.
int64_t launched_ranks() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const char* const value = std::getenv(name)) return std::strtol(value, nullptr, 10);
  }
  return 1;
}

}  // namespace

#ifdef HEADWAY_MPI

Cluster::Cluster() : started_(launched_ranks() > 1) {
  if (!started_) return;
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
  MPI_Comm_size(MPI_COMM_WORLD, &size_);
  MPI_Comm machine = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  MPI_Comm_size(machine, &neighbours_);
  MPI_Comm_free(&machine);
}

// Finalising waits for every rank. One that has failed must just leave, which ends the job.
Cluster::~Cluster() {
  if (started_ && (rank_ == 0 || std::uncaught_exceptions() == 0)) MPI_Finalize();
}

void Cluster::send(int rank, const std::string& text) const {
  if (started_)
    MPI_Send(text.data(), static_cast<int>(text.size()), MPI_CHAR, rank, 0, MPI_COMM_WORLD);
}

std::optional<Cluster::Message> Cluster::receive() const {
  int waiting = 0;
  MPI_Status status;
  if (started_) MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &waiting, &status);
  if (waiting == 0) return std::nullopt;
  int length = 0;
  MPI_Get_count(&status, MPI_CHAR, &length);
  Message message{status.MPI_SOURCE, std::string(length, '\0')};
  MPI_Recv(message.text.data(), length, MPI_CHAR, message.rank, 0, MPI_COMM_WORLD,
           MPI_STATUS_IGNORE);
  return message;
}

#else

Cluster::Cluster() {
  if (launched_ranks() > 1)
    refuse("{} ranks were launched, but this Headway was built without MPI", launched_ranks());
}

Cluster::~Cluster() = default;
void Cluster::send(int /*rank*/, const std::string& /*text*/) const {}
std::optional<Cluster::Message> Cluster::receive() const { return std::nullopt; }

#endif

}  // namespace headway
