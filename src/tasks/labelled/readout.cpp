#include "tasks/labelled/readout.h"

#include "compile/frozen_part.h"
#include "model/batch_input.h"
#include "tasks/bucketed.h"

namespace headway::labelled {
namespace {

constexpr int64_t kPredictedTokensInABatch = 1024;
constexpr int64_t kPredictedNgramsInABatch = 32768;

// What the head's weight multiplies, or kNoNode.
NodeId under_head(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (node.op == Op::linear && graph[node.operands[1]].op == Op::input &&
        graph.input_of(node.operands[1]).name == kHeadWeight)
      return node.operands[0];
  }
  return kNoNode;
}

}  // namespace

bool has_linear_head(const Model& model) {
  const Graph graph = lower(model.architecture, model.sizes(1), Mode::inference);
  return under_head(graph) != kNoNode && has_input(graph, kHeadBias);
}

void Reader::cache_frozen(const std::set<std::string>& changing, int64_t most_bytes) {
  changing_ = changing;
  cache_ = FrozenCache(most_bytes);
}

Reader::Compiled Reader::compile(const PairShape& shape) {
  const Sizes sizes = sizes_for(model_, shape);
  Graph graph =
      keep_output(lower(model_.architecture, sizes, Mode::inference), kLogitsOutput, false);
  if (layer_ == Layer::under_head) {
    const NodeId node = under_head(graph);
    graph.clear_outputs();
    graph.set_output(kLogitsOutput, graph.tensor(node));
  }
  Compiled made{sizes, graph[graph.output(kLogitsOutput)].shape};
  std::optional<FrozenSplit> split =
      changing_.empty() ? std::nullopt : split_frozen(graph, changing_);
  if (split) made.frozen.emplace(make_plan(workspace_.tune(std::move(split->frozen))), workspace_);
  made.program = load_output(split ? split->rest : graph, kLogitsOutput, workspace_);
  return made;
}

std::vector<Readout> Reader::read(const Sequences& sequences, const PairBatch& batch) {
  // Each program has its own copy of the logits, so only one that frozen layers make cheap is kept.
  if (!compiled_.contains(batch.shape)) {
    if (changing_.empty()) compiled_.clear();
    compiled_.emplace(batch.shape, compile(batch.shape));
  }
  auto& [sizes, shape, program, frozen] = compiled_.at(batch.shape);
  Batch filled(sizes.batch, sizes.context, sizes.source_steps());
  fill_pairs(sequences.pairs, batch.members, layout_for(model_), filled);
  write_batch(program, filled);
  if (frozen) cache_.supply(*frozen, filled, program);
  program.run();
  std::vector<float> values(shape.size());
  program.read(kLogitsOutput, values);
  std::vector<Readout> readouts;
  for (size_t row = 0; row < batch.members.size(); ++row) {
    const auto at = [&, &own = shape](size_t place) {
      const std::span found =
          std::span(values).subspan((row * own[kTime] + place) * own.width(), own.width());
      return std::vector(found.begin(), found.end());
    };
    const Reading& reading = sequences.readings[batch.members[row]];
    readouts.push_back(
        {at(reading.at), reading.end_at == reading.at ? std::vector<float>() : at(reading.end_at)});
  }
  return readouts;
}

std::vector<Readout> Reader::read(const Sequences& sequences,
                                  const std::function<bool(double)>& keep_going) {
  const PairBatches batches(sequences.pairs,
                            {.tokens = model_.tokenizer.gives_ngrams() ? kPredictedNgramsInABatch
                                                                       : kPredictedTokensInABatch});
  std::vector<Readout> readouts(sequences.pairs.size());
  for (int64_t number = 0; number < batches.size(); ++number) {
    if (keep_going &&
        !keep_going(static_cast<double>(number) / static_cast<double>(batches.size())))
      return {};
    const PairBatch batch = batches.in_order(number);
    std::vector<Readout> own = read(sequences, batch);
    for (size_t row = 0; row < own.size(); ++row)
      readouts[batch.members[row]] = std::move(own[row]);
  }
  return readouts;
}

}  // namespace headway::labelled
