#include "decode/pair_decoder.h"

#include <algorithm>

#include "compile/decoding_step.h"
#include "decode/decoder.h"
#include "graph/ops.h"

namespace headway {
namespace {

constexpr const char* kLogProbabilitiesOutput = "@log_probabilities";
constexpr const char* kCopyFromInput = "@copy_from";
constexpr const char* kCopyToInput = "@copy_to";
// Hypotheses mostly differ in their last few tokens, so few rows of a cache move in a step.
constexpr size_t kRowsInACopy = 64;

Graph with_log_probabilities(Graph graph) {
  const Tensor logits = graph.tensor(graph.output(kLogitsOutput));
  const Tensor lowered = logits - row_max(logits);
  graph.clear_outputs();
  graph.set_output(kLogProbabilitiesOutput,
                   lowered - apply(Op::log, row_sum(apply(Op::exp, lowered))));
  return prune(graph);
}

Graph copying_caches_of(const Graph& step) {
  Graph graph;
  for (const NamedNode& update : step.updates()) {
    const auto rows = [&](const char* name) {
      return graph.input({name, InputKind::data, Shape{}.with(kHead, kRowsInACopy), DType::int32});
    };
    const Tensor cache = graph.input(*std::ranges::find(step.inputs(), update.name, &Input::name));
    const Tensor moved = gather(cache, rows(kCopyFromInput));
    graph.set_update(cache, put(cache, moved, rows(kCopyToInput)));
  }
  return graph;
}

}  // namespace

PairDecoder::PairDecoder(const Architecture& architecture, const Sizes& sizes, Workspace weights)
    : sizes_(sizes), positions_(sizes.batch), log_probabilities_(sizes.batch * sizes.vocab) {
  const Hoisted hoisted = hoist_encoder(architecture, sizes, "encoded/");
  const Plan step =
      inference_plan(with_log_probabilities(derive_decoding_step(hoisted.rest, 1)), weights);
  const Plan copy = inference_plan(copying_caches_of(step.graph), weights);
  weights.check_memory({&step, &copy});
  step_ = weights.load(step);
  copy_ = weights.load(copy);
  encoder_.emplace(architecture, sizes, hoisted.prepare, weights);
}

void PairDecoder::start(std::span<const std::vector<TokenId>> sources) {
  for (int64_t row = 0; row < std::ssize(sources); ++row)
    encoder_->give(sources, row, row, 1, step_);
  std::ranges::fill(positions_, 0);
}

std::span<float> PairDecoder::feed(std::span<const TokenId> tokens) {
  step_.write(kTokensInput, tokens);
  step_.write(kPositionInput, positions_);
  for (int32_t& position : positions_) ++position;
  step_.run();
  step_.read(kLogProbabilitiesOutput, log_probabilities_);
  return log_probabilities_;
}

void PairDecoder::copy_cached(std::span<const int32_t> from, std::span<const int32_t> to) {
  for (size_t first = 0; first < from.size(); first += kRowsInACopy) {
    for (const auto& [name, rows] : {std::pair{kCopyFromInput, from}, {kCopyToInput, to}}) {
      std::vector<int32_t> part(kRowsInACopy, -1);
      std::copy_n(&rows[first], std::min(kRowsInACopy, rows.size() - first), part.begin());
      copy_.write(name, part);
    }
    copy_.run();
  }
}

void PairDecoder::advance(Beam& beam, int64_t row, int64_t width, std::vector<int32_t>& from,
                          std::vector<int32_t>& to) {
  const auto answers =
      std::span(log_probabilities_).subspan(row * sizes_.vocab, width * sizes_.vocab);
  const std::vector<CacheCopy> moves = beam.advance(answers);
  if (beam.done()) return;
  for (const CacheCopy& move : moves) {
    for (int64_t at = move.position; at < positions_[row]; ++at) {
      from.push_back(static_cast<int32_t>((row + move.from) * sizes_.context + at));
      to.push_back(static_cast<int32_t>((row + move.to) * sizes_.context + at));
    }
  }
}

std::vector<std::vector<Hypothesis>> PairDecoder::search(
    std::span<const std::vector<TokenId>> sources, const std::vector<Constraint>& constraints,
    const BeamOptions& options, const std::function<void()>& between_steps) {
  const int64_t width = options.width;
  std::vector<Beam> beams;
  beams.reserve(constraints.size());
  std::vector<Beam*> active(sizes_.batch / width);  // null where the rows are idle
  std::vector<TokenId> tokens(sizes_.batch);
  while (true) {
    for (int64_t row = 0; Beam * &beam : active) {
      if (beam == nullptr || beam->done()) {
        beam = nullptr;
        std::fill_n(&positions_[row], width, 0);
        if (const int64_t next = std::ssize(beams); next < std::ssize(sources)) {
          encoder_->give(sources, next, row, width, step_);
          beam = &beams.emplace_back(constraints[next], options);
        }
      }
      for (int slot = 0; slot < width; ++slot)
        tokens[row++] = beam == nullptr ? 0 : beam->last_token(slot);
    }
    if (std::ranges::count(active, nullptr) == std::ssize(active)) break;
    if (between_steps) between_steps();
    feed(tokens);
    std::vector<int32_t> from;
    std::vector<int32_t> to;
    for (int64_t group = 0; group < std::ssize(active); ++group) {
      if (active[group] != nullptr) advance(*active[group], group * width, width, from, to);
    }
    copy_cached(from, to);
  }
  std::vector<std::vector<Hypothesis>> results(beams.size());
  std::ranges::transform(beams, results.begin(), &Beam::results);
  return results;
}

}  // namespace headway
