// The program under mpirun or srun: every rank runs the same command, and rank 0 speaks for all.
#pragma once

#include <memory>
#include <span>

#include "cluster/cluster.h"

namespace headway::cli {

// Comes first. Throws if the ranks have different arguments, or the command has no use for them.
void join_ranks(std::span<const char* const> arguments);
// Those that were joined.
const std::shared_ptr<const Cluster>& ranks();

// One of these comes last. A failure is printed once and ends every rank, with the status given.
void leave_ranks();
int leave_with(const Cluster::Failure& failure);

}  // namespace headway::cli
