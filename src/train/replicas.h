// What keeps the ranks of a run alike, beside the exchanges within a step. Every rank must make the
// same calls, and on one rank they change nothing.
#pragma once

#include "cluster/agreement.h"
#include "model/tensor_file.h"
#include "train/plan.h"

namespace headway {

Fact architecture_fact(const Architecture& architecture);
// Throws unless every rank has the same data, tokenizer, architecture and recipe.
void check_same_run(const Cluster& ranks, const RunPlan& plan);
// Throws if there are several ranks and a file is a pipe, which only one of them could read.
void check_unpiped(const Cluster& ranks, const DataRequest& request);

// Gives every rank the values that rank 0 has.
void copy_from_first_rank(const Cluster& ranks, Workspace& workspace,
                          const std::vector<Input>& tensors);

// Rank 0 alone touches the file. A rank's segment memories are those of its own rows, and the file
// has the whole batch's, so it does not depend on the number of ranks.
void save_pooled(const Cluster& ranks, const fs::path& path, Workspace& workspace,
                 std::vector<Input> tensors, const Metadata& metadata = {});
void load_pooled(const Cluster& ranks, const fs::path& path, Workspace& workspace,
                 const std::vector<Input>& tensors);

}  // namespace headway
