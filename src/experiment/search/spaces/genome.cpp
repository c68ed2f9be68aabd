#include "experiment/search/spaces/genome.h"

#include <algorithm>
#include <cctype>
#include <functional>
#include <set>

#include "base/fail.h"
#include "base/words.h"

namespace headway::search {
namespace {

// `form` with each name and each hole replaced. Texts in quotes are left alone.
std::string map_words(const std::string& form,
                      const std::function<std::string(const std::string&)>& replace) {
  std::string mapped;
  std::string word;
  bool quoted = false;
  for (const char c : form + " ") {
    if (!quoted && (std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '$')) {
      word += c;
      continue;
    }
    if (!word.empty()) mapped += replace(std::exchange(word, ""));
    quoted = quoted != (c == '"');
    mapped += c;
  }
  mapped.pop_back();
  return mapped;
}

// From 1, or 0 if the word is not a hole for an input.
int input_number(const std::string& word) {
  return word[0] != '$' || word == "$c" || word == "$d" ? 0 : std::stoi(word.substr(1));
}

std::string bracket_unless_plain(const std::string& value) {
  return value.find_first_of(" -") == std::string::npos ? value : "(" + value + ")";
}

std::string result_of(const Subprogram& program) {
  const std::vector<std::string> states = states_before(program, program.instructions.size());
  return states.size() > program.arguments.size() ? states.back() : states.front();
}

}  // namespace

int count_inputs(const std::string& form) {
  int count = 0;
  map_words(form, [&](const std::string& word) {
    count = std::max(count, input_number(word));
    return word;
  });
  return count;
}

std::string renamed(const std::string& form, const std::string& name, const std::string& other) {
  return map_words(form, [&](const std::string& word) { return word == name ? other : word; });
}

std::vector<std::string> states_before(const Subprogram& program, size_t place) {
  std::vector<std::string> states = program.arguments;
  for (size_t i = 0; i < place; ++i) {
    if (!program.instructions[i].fixed) states.push_back(program.instructions[i].name);
  }
  return states;
}

std::vector<bool> live_instructions(const Subprogram& program) {
  std::set<std::string> needed = {result_of(program), ""};
  std::vector<bool> live(program.instructions.size());
  for (size_t i = live.size(); i-- > 0;) {
    const Instruction& instruction = program.instructions[i];
    live[i] = needed.contains(instruction.name);
    if (!live[i]) continue;
    map_words(instruction.form, [&](const std::string& word) {
      const int input = input_number(word);
      return *needed.insert(input > 0 ? instruction.inputs.at(input - 1) : word).first;
    });
  }
  return live;
}

void remove_instruction(Subprogram& program, size_t place) {
  const Instruction removed = program.instructions[place];
  program.instructions.erase(program.instructions.begin() + static_cast<ptrdiff_t>(place));
  for (Instruction& user : program.instructions)
    std::ranges::replace(user.inputs, removed.name, removed.inputs[0]);
}

std::string new_name(Subprogram& program, const std::string& stem) {
  return stem + std::to_string(++program.names_made);
}

std::string to_text(const Instruction& instruction, const Genome& genome) {
  const std::string text = map_words(instruction.form, [&](const std::string& word) {
    if (word == "$c")
      return bracket_unless_plain(fmt::format("{}", genome.constants.at(instruction.constant)));
    if (word == "$d") return genome.dimensions.at(instruction.dimension);
    const int input = input_number(word);
    return input > 0 ? instruction.inputs.at(input - 1) : word;
  });
  return instruction.branches == 1 ? text
                                   : fmt::format("branch({}, {})", instruction.branches, text);
}

std::string to_text(const Subprogram& program, const Genome& genome) {
  std::string text = program.parameters.empty()
                         ? program.name + " = {\n"
                         : fmt::format("fn {}({}) {{\n", program.name, program.parameters);
  const std::vector<bool> live = live_instructions(program);
  for (size_t i = 0; i < live.size(); ++i) {
    const Instruction& line = program.instructions[i];
    if (live[i])
      text += "  " + line.name + (line.name.empty() ? "" : " = ") + to_text(line, genome) + "\n";
  }
  return text + (program.is_block ? fmt::format("  fit({}, {}, exactly = true)\n}}\n",
                                                result_of(program), program.arguments[0])
                                  : "  " + result_of(program) + "\n}\n");
}

std::string to_text(const Genome& genome) {
  std::string text;
  if (!genome.layers.empty()) text += "layers = " + join(genome.layers, " ") + "\n";
  if (genome.heads > 0) text += fmt::format("heads = {}\n", genome.heads);
  for (const auto& [name, value] : genome.counts) text += fmt::format("{} = {}\n", name, value);
  for (const auto& [name, form] : genome.weights) text += fmt::format("{} = {}\n", name, form);
  for (const Subprogram& program : genome.subprograms) text += to_text(program, genome);
  return text;
}

const Subprogram* find_subprogram(const Genome& genome, const std::string& name) {
  const auto found = std::ranges::find(genome.subprograms, name, &Subprogram::name);
  return found == genome.subprograms.end() ? nullptr : &*found;
}

Genome carry_over(const Genome& from, const Genome& genome, Genome to) {
  if (genome.layers != from.layers) to.layers = genome.layers;
  if (genome.heads != from.heads) to.heads = genome.heads;
  if (genome.counts != from.counts) to.counts = genome.counts;
  for (const auto& [name, form] : genome.weights) {
    if (!from.weights.contains(name) || from.weights.at(name) != form) to.weights[name] = form;
  }
  for (Subprogram& target : to.subprograms) {
    const Subprogram* const before = find_subprogram(from, target.name);
    const Subprogram* const edited = find_subprogram(genome, target.name);
    if (before == nullptr || edited == nullptr) continue;
    const std::string original = to_text(*before, from);
    if (to_text(*edited, genome) == original || to_text(target, to) != original) continue;
    target = *edited;
    for (Instruction& line : target.instructions) {
      line.constant = slot_for(to.constants, genome.constants.at(line.constant));
      line.dimension = slot_for(to.dimensions, genome.dimensions.at(line.dimension));
    }
  }
  return to;
}

}  // namespace headway::search
