#include "decode/source_encoder.h"

#include <algorithm>

#include "base/fail.h"
#include "decode/engine.h"

namespace headway {
namespace {

// Enough that the encoder does not wait for its weights to arrive.
constexpr int64_t kSourcesAtOnce = 4;

const Input& updated_state(const Graph& graph, size_t number) {
  return *std::ranges::find(graph.inputs(), graph.updates().at(number).name, &Input::name);
}

}  // namespace

SourceEncoder::SourceEncoder(const Architecture& architecture, const Sizes& sizes,
                             const Graph& wide, Workspace& weights)
    : steps_(sizes.source_steps()),
      at_once_(std::min(sizes.batch, kSourcesAtOnce)),
      tokens_(sizes.batch * steps_),
      lengths_(sizes.batch, 1) {
  Sizes few = sizes;
  few.batch = at_once_;
  const Graph narrow = hoist_encoder(lower(architecture, few, Mode::inference), "fresh/").prepare;
  for (size_t i = 0; i < wide.updates().size(); ++i) {
    const Input& from = updated_state(narrow, i);
    const Input& to = updated_state(wide, i);
    const int64_t row_size = from.shape.size() / from.shape[kBatch];
    if (to.shape.size() != row_size * to.shape[kBatch] || to.type != DType::float32)
      refuse("what this model's decoder reads of its encoder cannot be kept for each row");
    states_.push_back({from.name, to.name, row_size, from.shape.roles[kBatch] == Role::batch});
  }
  const Plan plan = inference_plan(narrow, weights);
  weights.check_memory({&plan});
  program_ = weights.load(plan);
}

void SourceEncoder::encode(std::span<const std::vector<TokenId>> sources) {
  std::vector<TokenId> tokens(at_once_ * steps_);
  std::vector<int32_t> lengths(at_once_, 1);
  for (int64_t row = 0; row < std::min(at_once_, std::ssize(sources)); ++row) {
    std::ranges::copy(sources[row], &tokens.at(row * steps_));
    lengths[row] = static_cast<int32_t>(sources[row].size());
  }
  program_.write(kSourceInput, tokens);
  program_.write(kSourceLengthInput, lengths);
  program_.run();
}

void SourceEncoder::give(std::span<const std::vector<TokenId>> sources, int64_t number, int64_t row,
                         int64_t copies, Program& step) {
  if (number % at_once_ == 0) encode(sources.subspan(number));
  std::vector<float> values;
  for (const State& state : states_) {
    const auto to = step.buffers.find(state.wide_name);
    if (to == step.buffers.end() || (!state.by_row && number > 0)) continue;
    values.resize(state.row_size);
    program_.buffers.at(state.name)->read(values, number % at_once_ * state.row_size);
    if (!state.by_row) to->second->write(values);
    for (int64_t copy = 0; state.by_row && copy < copies; ++copy)
      to->second->write(values, (row + copy) * state.row_size);
  }
  for (int64_t copy = 0; copy < copies; ++copy) {
    const auto own = std::span(tokens_).subspan((row + copy) * steps_, steps_);
    std::ranges::fill(own, 0);
    std::ranges::copy(sources[number], own.begin());
    lengths_[row + copy] = static_cast<int32_t>(sources[number].size());
  }
  step.write(kSourceInput, tokens_);
  step.write(kSourceLengthInput, lengths_);
}

}  // namespace headway
