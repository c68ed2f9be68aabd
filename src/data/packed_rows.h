// Packs examples into rows. Those in a row share whatever their prompts begin with, so a system
// message or a passage is computed once. compile/packing.h has the layout of such a row.
#pragma once

#include "data/pair_batches.h"

namespace headway {

// The tokens of an aligned pair before the first that has a target.
std::span<const TokenId> prompt_of(const TokenPair& example);

struct PrefixGroups {
  int64_t common = 0;  // tokens that all the prompts begin with
  // Those of a group share much more. They are in the order of their prompts.
  std::vector<std::vector<int64_t>> groups{};
};

PrefixGroups group_by_prefix(std::span<const std::span<const TokenId>> prompts);

struct PackedRow {
  std::vector<int64_t> members{};  // in the order of their prompts
  int64_t tokens = 0;
};

struct RowSize {
  int64_t usual = 0;  // 0 gives each example a row of its own
  int64_t most = 0;   // which no example is longer than

  // Each length needs a plan of its own, so they are rounded up.
  [[nodiscard]] int64_t padded(int64_t tokens) const;
  // Of a row that begins with so long an example. A long one leaves room for its siblings' ends.
  [[nodiscard]] int64_t room(int64_t first) const;
};

class RowPacker {
 public:
  // Keeps a reference to `examples`, which are aligned.
  RowPacker(const std::vector<TokenPair>& examples, RowSize size);

  // Every example once, in an order that follows from `key`.
  [[nodiscard]] std::vector<PackedRow> deal(uint64_t key) const;
  // The batch's further rows are left empty.
  void fill(std::span<const PackedRow> rows, Batch& batch) const;

 private:
  [[nodiscard]] int64_t length_of(int64_t example) const {
    return std::ssize(examples_[example].source);
  }
  [[nodiscard]] int64_t added_tokens(const PackedRow& row, int64_t example) const;
  void add(PackedRow& row, int64_t example) const;
  [[nodiscard]] std::vector<PackedRow> cut_groups(uint64_t key) const;

  const std::vector<TokenPair>& examples_;
  RowSize size_;
  std::vector<std::span<const TokenId>> prompts_;
  PrefixGroups grouped_;
  std::vector<int64_t> places_;  // of each example, in the order of the prompts
};

}  // namespace headway
