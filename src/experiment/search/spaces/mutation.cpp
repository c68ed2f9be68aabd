#include "experiment/search/spaces/mutation.h"

#include <algorithm>
#include <array>
#include <span>

#include "base/fail.h"
#include "base/words.h"
#include "data/counts/ngram_table.h"
#include "experiment/search/spaces/weight_edits.h"

namespace headway::search {
namespace {

constexpr std::array kEighths = {1, 2, 4, 8, 12, 16, 24, 32, 48, 64};
constexpr std::array kBranchings = {1, 2, 4, 8, 16};
constexpr std::array kCacheSizes = {0, 1 << 10, 1 << 13, 1 << 16, 1 << 19};
// How often a mutation aims at live code.
constexpr double kLiveShare = 0.85;

// One subprogram of a genome, and the ways to change it.
class Editor {
 public:
  Editor(Genome& genome, size_t index, RandomGenerator& random)
      : genome_(genome), index_(index), program_(genome.subprograms[index]), random_(random) {}

  void randomise() {
    for (size_t place = 0; place < program_.instructions.size(); ++place) {
      Instruction& old = program_.instructions[place];
      if (!old.fixed) old = random_instruction(place, old.name);
    }
  }

  std::string remove() {
    const std::optional<size_t> place = target();
    if (!place) return "nothing";
    const std::string removed = line(*place);
    remove_instruction(program_, *place);
    return "delete " + removed;
  }

  // Left to itself a new instruction is dead, so it is usually put between a state and its reader.
  std::string insert() {
    std::vector<Instruction>& lines = program_.instructions;
    const bool spliced = random_.chance(kLiveShare);
    std::vector<size_t> places = targets(spliced);
    places.push_back(lines.size());
    const size_t place = random_.pick(places);
    Instruction added = random_instruction(place, new_name(program_, genome_.stem));
    if (spliced && place == lines.size()) {
      added.inputs[0] = states_before(program_, place).back();
    } else if (spliced) {
      added.inputs[0] = std::exchange(read_input(lines[place]), added.name);
    }
    lines.insert(lines.begin() + static_cast<ptrdiff_t>(place), added);
    return "insert " + line(place);
  }

  std::string change_field() {
    const std::optional<size_t> place = target();
    if (!place) return "nothing";
    const std::string before = line(*place);
    Instruction& instruction = program_.instructions[*place];
    // Operation, input, branching; then the slots, if the form reads them.
    std::string fields = "oooiib";
    for (const char slot : {'c', 'd'}) {
      if (instruction.form.find({'$', slot}) != std::string::npos) fields += slot;
    }
    switch (random_.pick(fields)) {
      case 'o': instruction.form = random_form(); break;
      case 'i': read_input(instruction) = random_.pick(states_before(program_, *place)); break;
      case 'b': instruction.branches = random_.pick(kBranchings); break;
      case 'c': instruction.constant = random_.below(genome_.constants.size()); break;
      default: instruction.dimension = random_.below(genome_.dimensions.size());
    }
    supply_inputs(instruction, *place);
    return fmt::format("change {} to {}", before, to_text(instruction, genome_));
  }

  // Names and inputs stay where they are, so the two trade places in the graph.
  std::string swap() {
    const std::optional<size_t> first = target();
    const std::optional<size_t> second = target();
    if (!first || !second) return "nothing";
    std::string swapped = fmt::format("swap {} and {}", line(*first), line(*second));
    Instruction& a = program_.instructions[*first];
    Instruction& b = program_.instructions[*second];
    std::swap(a, b);
    std::swap(a.name, b.name);
    std::swap(a.inputs, b.inputs);
    supply_inputs(a, *first);
    supply_inputs(b, *second);
    return swapped;
  }

 private:
  [[nodiscard]] std::string line(size_t place) const {
    const Instruction& instruction = program_.instructions[place];
    return instruction.name + " = " + to_text(instruction, genome_);
  }

  [[nodiscard]] std::vector<size_t> targets(bool only_live) const {
    const std::vector<bool> live = live_instructions(program_);
    std::vector<size_t> places;
    for (size_t i = 0; i < live.size(); ++i) {
      if (!program_.instructions[i].fixed && (live[i] || !only_live)) places.push_back(i);
    }
    return places;
  }

  std::optional<size_t> target() {
    const std::vector<size_t> places = targets(random_.chance(kLiveShare));
    return places.empty() ? std::nullopt : std::optional(random_.pick(places));
  }

  std::string& read_input(Instruction& instruction) {
    return instruction.inputs[random_.below(std::max(count_inputs(instruction.form), 1))];
  }

  void supply_inputs(Instruction& instruction, size_t place) {
    while (std::ssize(instruction.inputs) < std::max(count_inputs(instruction.form), 2))
      instruction.inputs.push_back(random_.pick(states_before(program_, place)));
  }

  // A primitive, or a call of a later subprogram.
  std::string random_form() {
    std::vector<std::string> forms = primitive_forms();
    for (const Subprogram& callee : std::span(genome_.subprograms).subspan(index_ + 1)) {
      std::vector<std::string> holes;
      while (std::ssize(holes) < callee.arity)
        holes.push_back(fmt::format("${}", holes.size() + 1));
      if (callee.arity > 0) forms.push_back(fmt::format("{}({})", callee.name, join(holes)));
    }
    std::string form = random_.pick(forms);
    if (form.find("fit(") == std::string::npos || random_.chance(0.5)) return form;
    return "fit($1, $2)" + replace_all(form.substr(2), "fit($2, $1)", "$2");
  }

  Instruction random_instruction(size_t place, const std::string& name) {
    Instruction instruction{name, random_form()};
    supply_inputs(instruction, place);
    instruction.constant = random_.below(genome_.constants.size());
    instruction.dimension = random_.below(genome_.dimensions.size());
    instruction.branches = random_.chance(0.1) ? random_.pick(kBranchings) : 1;
    return instruction;
  }

  Genome& genome_;
  size_t index_;
  Subprogram& program_;
  RandomGenerator& random_;
};

// The number of heads counts as one more slot, since it is the seed's way of branching.
std::string mutate_bank(const Space& space, Genome& genome, RandomGenerator& random) {
  const size_t constants = genome.constants.size();
  const size_t slots = constants + genome.dimensions.size();
  const size_t slot = random.below(slots + (space.base.find("heads") != nullptr ? 1 : 0));
  if (slot == slots) return fmt::format("heads = {}", genome.heads = random.pick(kBranchings));
  if (slot >= constants) {
    std::string& dimension = genome.dimensions[slot - constants];
    const std::string old =
        std::exchange(dimension, relative_dimension(space.base, random.pick(kEighths)));
    return fmt::format("dimension {} becomes {}", old, dimension);
  }
  double& constant = genome.constants[slot];
  const double old = constant;
  const double scaled = old * std::pow(10, random.normal());
  constant = round_to_digits(scaled + random.normal(), 3);
  return fmt::format("constant {} becomes {}", old, constant);
}

// Of the counts that the seed mixes in. `counts.least` guards the text, so it is never touched.
std::optional<std::string> mutate_counts(const Space& space, Genome& genome,
                                         RandomGenerator& random) {
  const bool of_table = random.chance(0.5);
  const char* const name = of_table ? kCountsOrder : kCountsCache;
  if (number_of(space.base, name, space.sizes).value_or(0) == 0) return std::nullopt;
  genome.counts[name] = of_table ? random.below(kHighestOrder + 1) : random.pick(kCacheSizes);
  return fmt::format("{} = {}", name, genome.counts[name]);
}

std::string mutate_layers(const Space& space, Genome& genome, RandomGenerator& random) {
  std::vector<std::string>& layers = genome.layers;
  if (layers.empty()) return "nothing";
  const int place = random.below(layers.size());
  const std::string block = random.pick(space.seed.layers);
  switch (random.below(4)) {
    case 0: layers.insert(layers.begin() + random.below(layers.size() + 1), block); break;
    case 1: layers[place] = block; break;
    case 2: std::swap(layers[place], layers[random.below(layers.size())]); break;
    default:
      if (layers.size() > 1) layers.erase(layers.begin() + place);
  }
  return "layers = " + join(layers, " ");
}

std::optional<Child> child_of(const Space& space, const Genome& genome, std::string mutation) {
  try {
    return Child{genome, express(space, genome), std::move(mutation)};
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace

const std::vector<std::string>& primitive_forms() {
  // clang-format off
  static const std::vector<std::string> forms = {
      "$1 + fit($2, $1)", "$1 - fit($2, $1)", "$1 * fit($2, $1)", "$1 * recip(fit($2, $1))",
      "abs_root($1)", "square($1)", "exp($1)", "abs_log($1)", "abs($1)", "recip($1)", "sign($1)",
      "cos($1)", "sin($1)", "tanh($1)", "sigmoid($1)",
      "$1 * $c", "max($1, $c)", "min($1, $c)",
      "learned_scale($1)", "learned_shift($1)",
      "scale_by_token($1)", "shift_by_token($1)",
      "mean($1)", "sum($1)", "row_min($1)", "row_max($1)", "row_prod($1)",
      "cum_sum($1)", "cum_prod($1)",
      "triangle($1)", "mat_mul($1, $2)", "t_mat_mul($1, $2)",
      "conv($1, 1, $d)", "conv($1, 3, $d)", "conv($1, 7, $d)", "conv($1, 15, $d)", "conv($1, 31, $d)",
      "dconv($1, 3)", "dconv($1, 7)", "dconv($1, 15)", "dconv($1, 31)"};
  // clang-format on
  return forms;
}

std::string relative_dimension(const Architecture& architecture, int eighths) {
  if (architecture.find("width") == nullptr) return std::to_string(8 * eighths);
  if (eighths == 8) return "width";
  return eighths % 8 == 0 ? fmt::format("{} * width", eighths / 8)
                          : fmt::format("ceil({} * width)", eighths / 8.0);
}

std::string mutate(const Space& space, Genome& genome, RandomGenerator& random) {
  // Insert, field, delete, both, swap, bank, layers and weights: each as often as its letter.
  constexpr std::string_view kKinds = "iiiiiiiifffddxsbblww";
  const char kind = random.pick(kKinds);
  if (kind == 'b') {
    const auto of_counts =
        random.chance(0.25) ? mutate_counts(space, genome, random) : std::nullopt;
    return of_counts ? *of_counts : mutate_bank(space, genome, random);
  }
  if (kind == 'w') return mutate_weights(space, genome, random);
  if (kind == 'l') return mutate_layers(space, genome, random);
  const int index = random.below(genome.subprograms.size());
  Editor editor(genome, index, random);
  std::string change = kind == 'i'   ? editor.insert()
                       : kind == 'f' ? editor.change_field()
                       : kind == 's' ? editor.swap()
                                     : editor.remove();
  if (kind == 'x') change += ", " + editor.insert();
  return genome.subprograms[index].name + ": " + change;
}

std::optional<Child> make_child(const Space& space, Genome parent, RandomGenerator& random) {
  constexpr int kMostSilentEdits = 20;
  const std::string text = to_text(parent);
  const uint64_t hash = express(space, parent).hash;
  for (int edits = 0; edits <= kMostSilentEdits; ++edits) {
    std::string mutation = mutate(space, parent, random);
    if (to_text(parent) == text) continue;
    std::optional<Child> child = child_of(space, parent, std::move(mutation));
    if (!child || child->phenotype.hash != hash) return child;
  }
  return std::nullopt;
}

std::optional<Child> make_random(const Space& space, RandomGenerator& random) {
  Genome genome = space.seed;
  for (size_t i = 0; i < genome.subprograms.size(); ++i) {
    if (!genome.subprograms[i].parameters.empty()) Editor(genome, i, random).randomise();
  }
  return child_of(space, genome, "a random program");
}

}  // namespace headway::search
