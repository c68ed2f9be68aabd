// Lets a row hold several sequences, which may share their beginnings.
//
// Such a row is a tree of tokens, written out depth first. A token sees its ancestors alone, and
// its position is their number.
#pragma once

#include <optional>

#include "graph/graph.h"

namespace headway {

// Each is a float32 for every token. The last two are places in the row.
constexpr const char* kPositionsInput = "@positions";
constexpr const char* kKeyPositionsInput = "@key_positions";  // the same values
constexpr const char* kRootsInput = "@roots";
constexpr const char* kLastDescendantsInput = "@last_descendants";

// Nothing unless plain causal attention is the only way in which its tokens meet.
std::optional<Graph> for_packed_rows(Graph graph);

}  // namespace headway
