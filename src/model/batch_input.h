// Gives a batch to a program.
#pragma once

#include "arch/lower.h"
#include "backend/workspace.h"
#include "compile/packing.h"
#include "data/batches.h"

namespace headway {

inline void write_batch(Program& program, const Batch& batch) {
  program.write(kTokensInput, batch.tokens);
  program.write(kTargetsInput, batch.targets);
  program.write(kPastInput, batch.past);
  program.write(kSourceInput, batch.source);
  program.write(kSourceLengthInput, batch.source_lengths);
  program.write(kTruthsInput, batch.truths);
  program.write(kPositionsInput, batch.positions);
  program.write(kKeyPositionsInput, batch.positions);
  program.write(kRootsInput, batch.roots);
  program.write(kLastDescendantsInput, batch.last_descendants);
}

}  // namespace headway
