#include "compile/exchanges.h"

#include <algorithm>
#include <map>

#include "graph/ops.h"

namespace headway {
namespace {

// The last bucket overlaps with nothing, so more are better, until each is mostly latency.
constexpr int64_t kBucketsWanted = 8;
constexpr int64_t kFewestInBucket = 1 << 18;
constexpr int64_t kMostInBucket = 1 << 23;  // unless one tensor is larger

// `rows` is the `length` of Op::exchange.
std::vector<Tensor> exchange_in_buckets(const std::vector<Tensor>& parts, int64_t rows) {
  std::map<NodeId, Tensor> whole;  // in the graph's order, and each once
  int64_t total = 0;
  for (const Tensor part : parts) {
    if (whole.emplace(part.id, Tensor{}).second) total += part.shape().size();
  }
  const int64_t enough = std::clamp(total / kBucketsWanted, kFewestInBucket, kMostInBucket);
  for (auto next = whole.begin(); next != whole.end();) {
    Graph& graph = *parts.front().graph;
    std::vector<Tensor> bucket;
    for (int64_t size = 0; size < enough && next != whole.end(); ++next)
      size += bucket.emplace_back(graph.tensor(next->first)).shape().size();
    const Tensor wait = apply(Op::exchange_wait, graph.add(Op::exchange, bucket, {.length = rows}));
    for (int i = 0; i < std::ssize(bucket); ++i) {
      Shape shape = bucket[i].shape();
      shape.dims[kHead] *= rows;
      whole[bucket[i].id] = result(wait, i, shape);
    }
  }
  std::vector<Tensor> results(parts.size());
  std::ranges::transform(parts, results.begin(), [&](Tensor part) { return whole.at(part.id); });
  return results;
}

bool feeds(const Instruction& writer, const Instruction& reader) {
  return std::ranges::any_of(writer.outputs, [&](const Operand& output) {
    return std::ranges::count(reader.inputs, output.buffer, &Operand::buffer) > 0;
  });
}

// Without the size of an unused result, nobody could find the ones after it in the bucket.
void complete_outputs(Instruction& wait, const Instruction& start) {
  wait.outputs.resize(start.inputs.size());
  for (size_t i = 0; i < start.inputs.size(); ++i) {
    if (wait.outputs[i].buffer != kNoBuffer) continue;
    wait.outputs[i].shape = start.inputs[i].shape;
    wait.outputs[i].shape.dims[kHead] *= start.attributes.length;
  }
}

}  // namespace

std::vector<Tensor> sum_over_ranks(const std::vector<Tensor>& parts) {
  return exchange_in_buckets(parts, 1);
}

std::vector<Tensor> gather_over_ranks(const std::vector<Tensor>& parts, int64_t ranks) {
  return exchange_in_buckets(parts, ranks);
}

void start_exchanges_early(std::vector<Instruction>& instructions) {
  for (auto start = instructions.begin(); start != instructions.end(); ++start) {
    if (start->op != Op::exchange) continue;
    const auto is_its_wait = [&](const Instruction& later) { return feeds(*start, later); };
    complete_outputs(*std::find_if(start, instructions.end(), is_its_wait), *start);
    auto place = start;
    while (place != instructions.begin() && !feeds(place[-1], *start)) --place;
    while (place != start && place->op == Op::exchange) ++place;  // first come, first sent
    std::rotate(place, start, start + 1);
  }
}

Traffic traffic_of(const Plan& plan) {
  Traffic traffic;
  for (const Instruction& instruction : plan.instructions) {
    if (instruction.op != Op::exchange) continue;
    const Operand& bucket = instruction.outputs[0];
    (instruction.attributes.length == 1 ? traffic.summed : traffic.gathered) +=
        bucket.shape.size() * bytes_per_element(bucket.type);
  }
  return traffic;
}

}  // namespace headway
