// What evolution changes: an architecture's functions, cut into one operation a line.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace headway::search {

// A state is an argument of its subprogram, or the result of an instruction that is not fixed.
struct Instruction {
  std::string name{};  // of its result, for life; empty for a statement
  // An expression with holes: $1, $2, ... for the inputs, $c and $d for its slots in the banks.
  std::string form{};
  std::vector<std::string> inputs{};  // earlier states; at least two, whatever the form needs
  int constant = 0;
  int dimension = 0;
  int64_t branches = 1;
  bool fixed = false;  // it gives weights, a number or an effect, and so is no state

  bool operator==(const Instruction&) const = default;
};

// Its result is its last state.
struct Subprogram {
  std::string name{};
  std::string parameters{};  // as they are written; none for a value such as `final`
  std::vector<std::string>
      arguments{};        // those of them that are states, or the values that it reads
  int arity = 0;          // the states that a new call passes; 0 if it needs anything else
  bool is_block = false;  // then its result is made to fit its input
  std::vector<Instruction> instructions{};
  int names_made = 0;

  bool operator==(const Subprogram&) const = default;
};

struct Genome {
  std::vector<Subprogram> subprograms;  // each calls only later ones
  std::vector<double> constants;
  std::vector<std::string> dimensions;         // expressions, so that they follow the width
  std::vector<std::string> layers;             // empty if the seed has no such pattern
  int64_t heads = 0;                           // 0 for the seed's
  std::map<std::string, int64_t> counts;       // the `counts.` definitions that have been changed
  std::map<std::string, std::string> weights;  // and the shared weights, each a call of `param`
  std::string stem;  // of new names, which clashes with none of the seed's

  bool operator==(const Genome&) const = default;
};

// The highest input that a form has a hole for.
int count_inputs(const std::string& form);

// `form` with each mention of one name replaced.
std::string renamed(const std::string& form, const std::string& name, const std::string& other);

// The states that an instruction at `place` may read.
std::vector<std::string> states_before(const Subprogram& program, size_t place);

// For each instruction, whether the result or an effect depends on it.
std::vector<bool> live_instructions(const Subprogram& program);

// Its users read its first input instead.
void remove_instruction(Subprogram& program, size_t place);

std::string new_name(Subprogram& program, const std::string& stem);

// The right-hand side of its line.
std::string to_text(const Instruction& instruction, const Genome& genome);
// The definitions that they stand for, without the dead instructions.
std::string to_text(const Subprogram& program, const Genome& genome);
std::string to_text(const Genome& genome);

// Null if it has none of that name.
const Subprogram* find_subprogram(const Genome& genome, const std::string& name);

// `to`, with the edits that made `genome` from `from`, wherever the two seeds are alike.
Genome carry_over(const Genome& from, const Genome& genome, Genome to);

// The place of an item in a bank, to which it is added if need be.
template <typename Item>
int slot_for(std::vector<Item>& bank, const Item& item) {
  if (std::ranges::count(bank, item) == 0) bank.push_back(item);
  return static_cast<int>(std::ranges::find(bank, item) - bank.begin());
}

}  // namespace headway::search
