#include "compile/plan.h"

#include "compile/fusion.h"
#include "compile/placement.h"

namespace headway {

Plan make_plan(const Graph& graph) {
  Plan plan{.graph = prune(graph)};
  plan.instructions = fuse(plan.graph);
  place_buffers(plan);
  return plan;
}

}  // namespace headway
