#include "data/counts/ngram_table.h"

#include <algorithm>
#include <cstring>

#include "base/fail.h"

namespace headway {
namespace {

struct TableHeader {
  std::array<char, 16> format{"headway-counts"};
  uint32_t version = 1;
  uint32_t order = 0;
  uint64_t vocab = 0;
};

}  // namespace

NgramTable::NgramTable(std::span<const Node> nodes, int64_t vocab, int order)
    : vocab_(vocab), order_(order) {
  const TableHeader header{.order = static_cast<uint32_t>(order),
                           .vocab = static_cast<uint64_t>(vocab)};
  stored_.reserve(sizeof header + nodes.size_bytes());
  stored_.append(reinterpret_cast<const char*>(&header), sizeof header);
  stored_.append(reinterpret_cast<const char*>(nodes.data()), nodes.size_bytes());
}

NgramTable::NgramTable(std::string stored, int64_t vocab, const std::string& file)
    : stored_(std::move(stored)), vocab_(vocab) {
  const TableHeader own;
  TableHeader header;
  if (stored_.size() < sizeof header + (vocab + 2) * sizeof(Node)) refuse("{} is cut short", file);
  std::memcpy(&header, stored_.data(), sizeof header);
  if (header.format == own.format && header.version > own.version) {
    refuse("{} has format version {}, and this Headway reads up to {}; update Headway", file,
           header.version, own.version);
  }
  order_ = static_cast<int>(header.order);
  const std::span<const Node> all = nodes();
  const auto is_sound = [&](const Node& node) {
    return node.token < vocab && node.first_child < all.size();
  };
  if (header.format != own.format || std::cmp_not_equal(header.vocab, vocab) || order_ < 1 ||
      order_ > kHighestOrder || all[0].first_child != 1 || all[1].first_child != vocab + 1 ||
      !std::ranges::all_of(all, is_sound) || !std::ranges::is_sorted(all, {}, &Node::first_child))
    refuse("{} is damaged, or is not the counts of this model", file);
}

std::span<const NgramTable::Node> NgramTable::nodes() const {
  return {reinterpret_cast<const Node*>(stored_.data() + sizeof(TableHeader)),
          (stored_.size() - sizeof(TableHeader)) / sizeof(Node)};
}

const NgramTable::Node* NgramTable::child(const Node& node, TokenId token) const {
  const std::span<const Node> own = children(node);
  if (std::ssize(own) == vocab_) return &own[token];
  const auto found = std::ranges::lower_bound(own, token, {}, &Node::token);
  return found != own.end() && found->token == token ? &*found : nullptr;
}

NgramTable::Context NgramTable::context_after(std::span<const TokenId> text) const {
  Context context;
  for (; context.size < order_ && context.size <= std::ssize(text); ++context.size) {
    const Node* node = nodes().data();
    for (const TokenId token : text.last(context.size))
      node = node != nullptr ? child(*node, token) : nullptr;
    if (node == nullptr || children(*node).empty()) break;
    context.nodes.at(context.size) = node;
  }
  return context;
}

float NgramTable::probability(const Context& context, TokenId token) const {
  float sum = 1 / static_cast<float>(vocab_);
  bool is_known = true;  // an n-gram is in the table only if its end is
  for (const Node* const node : std::span(context.nodes).first(context.size)) {
    const Node* const own = is_known ? child(*node, token) : nullptr;
    is_known = own != nullptr;
    sum = sum * node->backoff + (is_known ? own->probability() : 0);
  }
  return sum;
}

void NgramTable::add_probabilities(const Context& context, float weight,
                                   std::span<float> to) const {
  for (int length = context.size - 1; length >= 0; --length) {
    const Node& node = *context.nodes.at(length);
    for (const Node& next : children(node)) to[next.token] += weight * next.probability();
    weight *= node.backoff;
  }
  for (float& entry : to.first(vocab_)) entry += weight / static_cast<float>(vocab_);
}

}  // namespace headway
