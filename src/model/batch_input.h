// Gives a batch to a program.
#pragma once

#include "arch/lower.h"
#include "backend/workspace.h"
#include "data/batches.h"

namespace headway {

inline void write_batch(Program& program, const Batch& batch) {
  program.write(kTokensInput, batch.tokens);
  program.write(kTargetsInput, batch.targets);
  program.write(kPastInput, batch.past);
  program.write(kSourceInput, batch.source);
  program.write(kSourceLengthInput, batch.source_lengths);
}

}  // namespace headway
