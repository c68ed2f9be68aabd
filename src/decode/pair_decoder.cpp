#include "decode/pair_decoder.h"

#include <algorithm>

#include "compile/decoding_step.h"
#include "compile/hoisting.h"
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
    : sizes_(sizes), log_probabilities_(sizes.batch * sizes.vocab) {
  const auto plan = [&](Graph graph) {
    Plan made = make_plan(weights.tune(std::move(graph)));
    made.steady_weights = true;
    return made;
  };
  const Hoisted hoisted =
      hoist(keep_output(lower(architecture, sizes, Mode::inference), kLogitsOutput, false),
            "encoded/", {kSourceInput, kSourceLengthInput});
  const Plan encode = plan(hoisted.prepare);
  const Plan step = plan(with_log_probabilities(derive_decoding_step(hoisted.rest, 1)));
  const Plan copy = plan(copying_caches_of(step.graph));
  weights.check_memory({&encode, &step, &copy});
  encode_ = weights.load(encode);
  step_ = weights.load(step);
  copy_ = weights.load(copy);
}

void PairDecoder::start(std::span<const std::vector<TokenId>> sources, int64_t copies) {
  std::vector<TokenId> tokens(sizes_.batch * sizes_.source_steps());
  std::vector<int32_t> lengths(sizes_.batch, 1);
  for (int64_t row = 0; row < std::ssize(sources) * copies; ++row) {
    std::ranges::copy(sources[row / copies], &tokens.at(row * sizes_.source_steps()));
    lengths[row] = static_cast<int32_t>(sources[row / copies].size());
  }
  for (Program* const program : {&encode_, &step_}) {
    program->write(kSourceInput, tokens);
    program->write(kSourceLengthInput, lengths);
  }
  encode_.run();
  position_ = 0;
}

std::span<float> PairDecoder::feed(std::span<const TokenId> tokens) {
  step_.write(kTokensInput, tokens);
  step_.write(kPositionInput, std::vector(sizes_.batch, position_++));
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

std::vector<std::vector<Hypothesis>> PairDecoder::search(
    std::span<const std::vector<TokenId>> sources, const std::vector<Guide>& guides,
    const BeamOptions& options) {
  const int64_t width = options.width;
  start(sources, width);
  std::vector<Beam> beams;
  beams.reserve(guides.size());
  for (const Guide& guide : guides) beams.emplace_back(guide, options);

  std::vector<TokenId> tokens(sizes_.batch);
  while (!std::ranges::all_of(beams, &Beam::done)) {
    for (int64_t row = 0; row < std::ssize(beams) * width; ++row)
      tokens[row] = beams[row / width].last_token(static_cast<int>(row % width));
    const std::span<float> answers = feed(tokens);
    std::vector<int32_t> from;
    std::vector<int32_t> to;
    for (int64_t i = 0; i < std::ssize(beams); ++i) {
      if (beams[i].done()) continue;
      const int64_t share = width * sizes_.vocab;
      for (const Inheritance& move : beams[i].advance(answers.subspan(i * share, share))) {
        for (int64_t at = move.position; at < position_; ++at) {
          from.push_back(static_cast<int32_t>((i * width + move.from) * sizes_.context + at));
          to.push_back(static_cast<int32_t>((i * width + move.to) * sizes_.context + at));
        }
      }
    }
    copy_cached(from, to);
  }
  std::vector<std::vector<Hypothesis>> results(beams.size());
  std::ranges::transform(beams, results.begin(), &Beam::results);
  return results;
}

}  // namespace headway
