#include "experiment/search/spaces/space.h"

#include <cmath>
#include <numeric>
#include <set>

#include "base/fail.h"
#include "base/numbers.h"
#include "experiment/compare/entrants.h"
#include "experiment/search/spaces/weight_edits.h"

namespace headway::search {
namespace {

int64_t limited_parameters(const Space& space, const Architecture& architecture) {
  if (space.limits_count_tables) return dense_parameters(architecture, space.sizes);
  const Graph graph = lower(architecture, space.sizes, Mode::training);
  const std::vector<bool> live = live_nodes(graph);
  std::set<NodeId> computed_with;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (live[id] && graph[id].op != Op::gather)
      computed_with.insert(graph[id].operands.begin(), graph[id].operands.end());
  }
  int64_t count = 0;
  for (const NodeId id : computed_with) {
    if (graph[id].op != Op::input) continue;
    const Input& input = graph.input_of(id);
    if (input.kind == InputKind::parameter && !input.sparse && input.rate != 0)
      count += input.shape.size();
  }
  return count;
}

Architecture resized(const Space& space, Architecture architecture) {
  const auto excess = [&] {
    const int64_t count = limited_parameters(space, architecture);
    return count > space.most_parameters ? 1 : count < space.fewest_parameters ? -1 : 0;
  };
  const int direction = excess();
  if (direction == 0) return architecture;
  std::map<std::string, double> settings = settings_of(architecture, space.sizes).numbers;
  // Heads of even width, in rows that suit the vector units unless that leaves too few to choose
  // from.
  const int64_t width = std::llround(settings["width"]);
  const int64_t unit =
      std::lcm(width < 64 ? 4 : 8, 2 * std::max<int64_t>(std::llround(settings["heads"]), 1));
  const int64_t usual = width / unit;
  int64_t low = direction > 0 ? 1 : usual + 1;
  for (int64_t high = direction > 0 ? usual : 3 * usual; low <= high;) {
    const int64_t middle = (low + high) / 2;
    apply_setting(architecture, fmt::format("width={}", middle * unit));
    const int side = excess();
    if (side == 0) return architecture;
    (side > 0 ? high : low) = middle - side;
  }
  refuse("no width gives from {} to {} parameters", space.fewest_parameters, space.most_parameters);
}

uint64_t hash_with_counts(const Graph& graph, const Architecture& architecture,
                          const Sizes& sizes) {
  uint64_t hash = structural_hash(graph);
  for (const char* name : {kCountsOrder, kCountsCache})
    hash = fold_in(hash, std::llround(number_of(architecture, name, sizes).value_or(0)));
  return hash;
}

// A value that has not been edited stays as it is written, and so do its parameters' names.
Genome without_unedited_values(Genome genome, const Genome& seed) {
  const Genome banks = genome;
  std::erase_if(genome.subprograms, [&](const Subprogram& program) {
    const Subprogram* const original = find_subprogram(seed, program.name);
    return program.parameters.empty() && original != nullptr &&
           to_text(program, banks) == to_text(*original, seed);
  });
  return genome;
}

}  // namespace

uint64_t hash_of(const Architecture& architecture, const Sizes& sizes) {
  return hash_with_counts(lower(architecture, sizes, Mode::training), architecture, sizes);
}

void set_usual_limits(Space& space) {
  const int64_t parameters = limited_parameters(space, space.original);
  space.fewest_parameters = parameters * 4 / 5;
  space.most_parameters = parameters * 5 / 4;
}

Space make_space(const Architecture& architecture, const Sizes& sizes) {
  const uint64_t hash = hash_of(architecture, sizes);
  const Architecture plain = with_library(with_library(architecture, "basics"), "primitives");
  // Attention is spelt out, and wrappers are opened, wherever that leaves the graph as it was.
  for (const auto& [spelt_out, unwrap] : {std::pair{true, true}, {false, true}, {false, false}}) {
    Space space{architecture,
                spelt_out ? with_library(plain, "composites") : plain,
                sizes,
                {},
                shared_weights_of(architecture, sizes),
                reads_source(lower(architecture, sizes, Mode::training))};
    set_usual_limits(space);
    try {
      space.seed = genome_of(space.base, sizes, unwrap);
      if (!space.seed.subprograms.empty() && express(space, space.seed).hash == hash) return space;
    } catch (const InputError&) {
      continue;
    }
  }
  refuse(
      "{} cannot be evolved: the search changes the functions that 'stack' applies as blocks, and "
      "found none that it could take apart",
      architecture.name);
}

Phenotype express(const Space& space, const Genome& genome) {
  const std::string text = to_text(without_unedited_values(genome, space.seed));
  Phenotype phenotype{resized(space, with_definitions(space.base, text))};
  const Graph graph = lower(phenotype.architecture, space.sizes, Mode::training);
  if (space.has_encoder && !reads_source(graph)) refuse("it never reads its source");
  phenotype.hash = hash_with_counts(graph, phenotype.architecture, space.sizes);
  phenotype.parameters = dense_parameters(phenotype.architecture, space.sizes);
  return phenotype;
}

}  // namespace headway::search
