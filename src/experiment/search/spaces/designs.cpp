#include "experiment/search/spaces/designs.h"

#include <algorithm>

#include "arch/difference.h"
#include "base/fail.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "experiment/compare/entrants.h"
#include "experiment/search/spaces/tidy.h"
#include "experiment/search/workers/seed_folder.h"

namespace headway::search {
namespace {

constexpr const char* kNoEdits = "[]";
constexpr size_t kMostKeptSpaces = 64;
constexpr double kFewestSteps = 30;

double step_flops(const Graph& of_one_row, const Recipe& recipe) {
  return count_flops(keep_output(of_one_row, kLossOutput, false)) *
         static_cast<double>(recipe.batch);
}

void apply_limits(const SearchConfig& settings, Space& space) {
  if (!settings.limits_count_tables) return;
  space.limits_count_tables = true;
  set_usual_limits(space);
  if (settings.fewest_parameters > 0) space.fewest_parameters = settings.fewest_parameters;
  if (settings.most_parameters > 0) space.most_parameters = settings.most_parameters;
}

}  // namespace

Architecture at_rate(const Architecture& architecture, double rate) {
  return rate > 0 ? with_settings(architecture, {fmt::format("train.lr={:.4g}", rate)})
                  : architecture;
}

Designs::Designs(const RunPlan& seed, SearchConfig settings, Choices choices,
                 std::optional<Space> root)
    : seed_(seed),
      settings_(std::move(settings)),
      choices_(std::move(choices)),
      original_(at_rate(seed.model.architecture, settings_.rate)),
      seed_graph_(lower(original_, one_row(seed.model), Mode::training)),
      root_(std::move(root)) {
  if (!root_) return;
  root_->original = original_;
  root_->base = at_rate(root_->base, settings_.rate);
  apply_limits(settings_, *root_);
}

Architecture Designs::architecture_of(const Design& design) const {
  Architecture architecture = original_;
  for (const size_t part : design.parts) {
    if (part >= choices_.parts.size()) refuse("the journal is damaged: it has no part {}", part);
    architecture = with_definitions(architecture, choices_.parts[part].text);
  }
  return with_assignments(architecture, design.settings, one_row(seed_.model));
}

const Space& Designs::space_of(const Design& design) {
  if (root_ && design == Design()) return *root_;
  if (const auto known = spaces_.find(design); known != spaces_.end()) return known->second;
  const Architecture architecture = architecture_of(design);
  Space space = make_space(architecture, sizes_for(seed_, architecture));
  apply_limits(settings_, space);
  if (spaces_.size() == kMostKeptSpaces) spaces_.clear();
  return spaces_[design] = std::move(space);
}

Variant Designs::moved(const Variant& variant, Design design) {
  if (!variant.genome) return {std::move(design)};
  const Genome before = space_of(variant.design).seed;
  Genome genome = carry_over(before, *variant.genome, space_of(design).seed);
  std::erase_if(genome.counts, [&](const auto& edit) {
    return space_of(design).base.find(edit.first) == nullptr;
  });
  const Architecture earlier = space_of(variant.design).base;
  std::erase_if(genome.weights, [&](const auto& edit) {
    return code_of(space_of(design).base.find(edit.first)) != code_of(earlier.find(edit.first));
  });
  return {std::move(design), std::move(genome)};
}

Phenotype Designs::express(const Variant& variant) {
  Phenotype phenotype{variant.genome
                          ? search::express(space_of(variant.design), *variant.genome).architecture
                          : architecture_of(variant.design)};
  const Architecture& architecture = phenotype.architecture;
  const Sizes own = one_row(seed_.model);
  const Sizes sizes = sizes_for(seed_, architecture);
  const Recipe recipe = recipe_for(seed_, architecture);
  if (sizes.vocab != own.vocab && std::ranges::count(settings_.vocabularies, sizes.vocab) == 0)
    refuse("the text has not been prepared for a vocabulary of {}", sizes.vocab);
  if (recipe.batch % recipe.accumulate != 0) refuse("its batch cannot be split evenly");
  task_of(seed_.model).check_architecture(architecture, sizes);
  // A memory sees further, and needs the text in another order.
  const Graph graph = lower(architecture, sizes, Mode::training);
  if (has_memory(graph) != has_memory(seed_graph_)) refuse("it gains or loses a memory");
  // So slow a step would overrun the budget, and learn nothing.
  if (step_flops(graph, recipe) >
      step_flops(seed_graph_, seed_.recipe) * std::max(settings_.seed_steps() / kFewestSteps, 2.0))
    refuse("it would take too few steps");
  phenotype.parameters = dense_parameters(architecture, sizes);
  if (phenotype.parameters < settings_.fewest_parameters ||
      (settings_.most_parameters > 0 && phenotype.parameters > settings_.most_parameters))
    refuse("its {} parameters are beyond the limits", phenotype.parameters);
  phenotype.hash = fold_in(hash_of(architecture, sizes), hash64(to_json(Training{recipe, {}})));
  return phenotype;
}

Architecture Designs::tidied(const Variant& variant) {
  return variant.genome ? tidy(space_of(variant.design), *variant.genome)
                        : architecture_of(variant.design);
}

Variant Designs::variant_of(const Candidate& candidate) {
  if (!root_ || candidate.genome == kNoEdits) return {candidate.design};
  const Genome genome = from_patch(root_->seed, candidate.genome);
  const Genome& seed = space_of(candidate.design).seed;
  // Only the seed's own cut is in the journal, and a later Headway may cut a design differently.
  const bool is_cut_alike = std::ranges::equal(genome.subprograms, seed.subprograms, {},
                                               &Subprogram::name, &Subprogram::name) &&
                            genome.constants.size() >= seed.constants.size() &&
                            genome.dimensions.size() >= seed.dimensions.size();
  return {candidate.design, is_cut_alike ? genome : carry_over(seed, genome, seed)};
}

std::string Designs::patch_of(const Variant& variant) const {
  return root_ && variant.genome ? to_patch(root_->seed, *variant.genome) : kNoEdits;
}

}  // namespace headway::search
