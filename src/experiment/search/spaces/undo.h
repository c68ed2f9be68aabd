// The differences between a genome and its seed, each as the genome without it.
#pragma once

#include "experiment/search/spaces/genome.h"

namespace headway::search {

struct Undoing {
  std::string edit;  // says what is undone, and stays the same while other edits are
  Genome genome;     // which may be a program that is refused
};

// The coarsest come first: whole subprograms, then the banks, then single instructions.
std::vector<Undoing> undo_each(const Genome& seed, const Genome& genome);

}  // namespace headway::search
