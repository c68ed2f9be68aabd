#include "experiment/search/spaces/undo.h"

#include <algorithm>

#include "base/fail.h"
#include "base/words.h"

namespace headway::search {
namespace {

// Past the end if there is none.
size_t place_of(const Subprogram& program, const std::string& name) {
  return std::ranges::find(program.instructions, name, &Instruction::name) -
         program.instructions.begin();
}

// `program` with a deleted instruction back before the next of the seed's, and read as it was.
Subprogram with_restored(const Subprogram& seed, size_t deleted, Subprogram program) {
  const Instruction& restored = seed.instructions[deleted];
  size_t place = program.instructions.size();
  for (size_t i = deleted + 1; i < seed.instructions.size(); ++i) {
    const Instruction& original = seed.instructions[i];
    const size_t now = place_of(program, original.name);
    if (original.name.empty() || now == program.instructions.size()) continue;
    place = std::min(place, now);
    for (size_t input = 0; input < original.inputs.size(); ++input) {
      std::vector<std::string>& inputs = program.instructions[now].inputs;
      if (original.inputs[input] == restored.name && input < inputs.size())
        inputs[input] = restored.name;
    }
  }
  program.instructions.insert(program.instructions.begin() + static_cast<ptrdiff_t>(place),
                              restored);
  return program;
}

void undo_instructions(const Genome& seed, const Genome& genome, size_t index,
                       std::vector<Undoing>& undoings) {
  const Subprogram& original = seed.subprograms.at(index);
  const Subprogram& program = genome.subprograms[index];
  const auto copy = [&](const char* what, const Instruction& line) -> Subprogram& {
    // The winner's file seldom keeps the names that the search made up, so the code is given too.
    undoings.push_back(
        {fmt::format("{}: {} {} = {}", program.name, what, line.name, to_text(line, genome)),
         genome});
    return undoings.back().genome.subprograms[index];
  };
  for (size_t i = 0; i < program.instructions.size(); ++i) {
    const Instruction& line = program.instructions[i];
    const size_t was = place_of(original, line.name);
    if (line.fixed && line.name.empty()) continue;
    if (was == original.instructions.size()) {
      // New weights go when the line that reads them is restored.
      if (!line.fixed) remove_instruction(copy("the new line", line), i);
    } else if (original.instructions[was] != line) {
      copy("the change to", line).instructions[i] = original.instructions[was];
    }
  }
  for (size_t i = 0; i < original.instructions.size(); ++i) {
    const Instruction& line = original.instructions[i];
    if (place_of(program, line.name) == program.instructions.size())
      copy("the deletion of", line) = with_restored(original, i, program);
  }
}

}  // namespace

std::vector<Undoing> undo_each(const Genome& seed, const Genome& genome) {
  std::vector<Undoing> undoings;
  const auto restore = [&](const std::string& edit, const auto& part_of) {
    if (part_of(genome) == part_of(seed)) return;
    part_of(undoings.emplace_back(Undoing{edit, genome}).genome) = part_of(seed);
  };
  for (size_t i = 0; i < seed.subprograms.size(); ++i) {
    restore(
        seed.subprograms[i].name + ": every change", [i](auto& whole) -> auto& {
          return whole.subprograms[i].instructions;
        });
  }
  restore(
      "layers = " + join(genome.layers, " "), [](auto& whole) -> auto& { return whole.layers; });
  restore(
      fmt::format("heads = {}", genome.heads), [](auto& whole) -> auto& { return whole.heads; });
  for (const auto& [name, value] : genome.counts)
    undoings.emplace_back(Undoing{fmt::format("{} = {}", name, value), genome})
        .genome.counts.erase(name);
  for (const auto& [name, form] : genome.weights)
    undoings.emplace_back(Undoing{fmt::format("{} = {}", name, form), genome})
        .genome.weights.erase(name);
  for (size_t i = 0; i < seed.constants.size(); ++i) {
    restore(
        fmt::format("constant {} as {}", seed.constants[i], genome.constants[i]),
        [i](auto& whole) -> auto& { return whole.constants[i]; });
  }
  for (size_t i = 0; i < seed.dimensions.size(); ++i) {
    restore(
        fmt::format("dimension {} as {}", seed.dimensions[i], genome.dimensions[i]),
        [i](auto& whole) -> auto& { return whole.dimensions[i]; });
  }
  for (size_t i = 0; i < seed.subprograms.size(); ++i) undo_instructions(seed, genome, i, undoings);
  return undoings;
}

}  // namespace headway::search
