#include "compile/plan.h"

#include "compile/exchanges.h"
#include "compile/fusion.h"
#include "compile/placement.h"

namespace headway {

Plan make_plan(const Graph& graph) {
  Plan plan{.graph = prune(graph)};
  plan.instructions = fuse(plan.graph);
  start_exchanges_early(plan.instructions);
  place_buffers(plan);
  return plan;
}

}  // namespace headway
