// A Kneser-Ney model of a text's n-grams, as a trie in one array (docs/formats.md).
#pragma once

#include <array>
#include <bit>
#include <span>
#include <string>

#include "tokenize/tokenizer.h"

namespace headway {

constexpr int kHighestOrder = 5;
constexpr int64_t kLargestCountedVocabulary = 65535;

class NgramTable {
 public:
  // An n-gram. The first is the empty one, every token follows, and the last only ends the array.
  struct Node {
    uint16_t token = 0;  // its last
    uint16_t own = 0;    // its discounted probability after the rest, as a bfloat16
    float backoff = 1;   // what its children leave to the next shorter context
    uint32_t first_child = 0;

    [[nodiscard]] float probability() const { return std::bit_cast<float>(uint32_t{own} << 16U); }
  };

  // The last 0, 1, 2, ... tokens, as far as they are in the table.
  struct Context {
    std::array<const Node*, kHighestOrder> nodes{};
    int size = 0;
  };

  NgramTable(std::span<const Node> nodes, int64_t vocab, int order);
  // Throws if `stored` is damaged, or is not for this vocabulary. Errors name `file`.
  NgramTable(std::string stored, int64_t vocab, const std::string& file);

  [[nodiscard]] const std::string& stored() const { return stored_; }
  [[nodiscard]] int64_t size() const { return std::ssize(nodes()); }

  [[nodiscard]] Context context_after(std::span<const TokenId> text) const;
  [[nodiscard]] std::span<const Node> children(const Node& node) const {
    return nodes().subspan(node.first_child, (&node)[1].first_child - node.first_child);
  }
  // Null if there is none.
  [[nodiscard]] const Node* child(const Node& node, TokenId token) const;

  [[nodiscard]] float probability(const Context& context, TokenId token) const;
  // Adds `weight` times that to each token's entry.
  void add_probabilities(const Context& context, float weight, std::span<float> to) const;

 private:
  [[nodiscard]] std::span<const Node> nodes() const;

  std::string stored_;
  int64_t vocab_;
  int order_ = 0;
};

}  // namespace headway
