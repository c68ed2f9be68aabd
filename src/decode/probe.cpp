#include "decode/probe.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/numbers.h"
#include "data/batches.h"
#include "decode/pair_rows.h"
#include "decode/text_row.h"
#include "model/weights.h"

namespace headway {
namespace {

std::vector<TokenId> probe_tokens(const Shape& logits, int64_t segment) {
  std::vector<TokenId> tokens(logits.rows());
  for (size_t i = 0; i < tokens.size(); ++i)
    tokens[i] = static_cast<TokenId>(fold_in(segment, i) % logits.width());
  return tokens;
}

class FullPass {
 public:
  FullPass(Graph graph, Workspace& workspace) : shape_(graph[graph.output(kLogitsOutput)].shape) {
    const Plan plan = make_plan(workspace.tune(std::move(graph)));
    workspace.check_memory({&plan});
    program_ = workspace.load(plan);
  }

  [[nodiscard]] const Shape& shape() const { return shape_; }

  // Each row's source, padded to the context with `filler`.
  void set_sources(const std::vector<std::vector<TokenId>>& sources, TokenId filler) {
    std::vector<TokenId> tokens(shape_.rows(), filler);
    std::vector<int32_t> lengths(sources.size());
    for (size_t row = 0; row < sources.size(); ++row) {
      std::ranges::copy(sources[row], &tokens[row * shape_[kTime]]);
      lengths[row] = static_cast<int32_t>(sources[row].size());
    }
    program_.write(kSourceInput, tokens);
    program_.write(kSourceLengthInput, lengths);
  }

  // The logits, after changing every token from number `changed_from` of the batch on.
  std::vector<float> logits(int64_t changed_from, int64_t segment = 0) {
    std::vector<TokenId> tokens = probe_tokens(shape_, segment);
    for (TokenId& token : std::span(tokens).subspan(changed_from)) {
      token = static_cast<TokenId>((token + 1) % shape_.width());
    }
    std::vector<float> values(shape_.size());
    program_.write(kTokensInput, tokens);
    program_.write(kPastInput, std::vector(shape_[kBatch], past_input(segment * shape_[kTime])));
    program_.run();
    program_.read(kLogitsOutput, values);
    if (!std::ranges::all_of(values, [](float x) { return std::isfinite(x); })) {
      refuse(
          "with random weights the logits are not finite; look for a division by zero, or a "
          "log or sqrt of a negative number");
    }
    return values;
  }

 private:
  Shape shape_;
  Program program_;
};

double relative_change(std::span<const float> from, std::span<const float> to) {
  double change = 0;
  double largest = 1e-30;
  for (size_t i = 0; i < to.size(); ++i) {
    change = std::max<double>(change, std::isnan(to[i]) ? HUGE_VAL : std::abs(from[i] - to[i]));
    largest = std::max<double>(largest, std::abs(from[i]));
  }
  return change / largest;
}

// For two rows.
std::vector<std::vector<TokenId>> probe_sources(const Shape& logits) {
  const std::vector<TokenId> tokens = probe_tokens(logits, 2);
  return {{tokens.begin(), tokens.begin() + ceil_div(logits[kTime], 2)},
          {tokens.begin() + logits[kTime], tokens.end()}};
}

Probe probe_translator(const Architecture& architecture, const Sizes& sizes, const Graph& graph,
                       Workspace& workspace) {
  FullPass pass(graph, workspace);
  initialise_with_noise(workspace, parameters_of(graph), 0);
  Probe probe = probe_causality(graph, workspace);
  const auto sources = probe_sources(pass.shape());
  pass.set_sources(sources, 0);
  const std::vector<float> full = pass.logits(pass.shape().rows());

  Sizes wider = sizes;
  wider.source = sizes.context + 3;
  PairRows rows(architecture, wider, workspace);
  rows.start(sources);
  const std::vector<TokenId> tokens = probe_tokens(pass.shape(), 0);
  std::vector<float> cached(full.size());
  for (int64_t step = 0; step < sizes.context; ++step) {
    const auto answers = rows.feed(std::array{tokens[step], tokens[sizes.context + step]});
    for (int64_t row = 0; row < 2; ++row) {
      // Log-probabilities are the logits less a constant.
      const int64_t at = (row * sizes.context + step) * sizes.vocab;
      for (int64_t i = 0; i < sizes.vocab; ++i)
        cached[at + i] = answers[row * sizes.vocab + i] - answers[row * sizes.vocab] + full[at];
    }
  }
  probe.from_caching = relative_change(full, cached);
  return probe;
}

// It has no future to hide and no cache.
Probe probe_encoder(const Graph& graph, Workspace& workspace) {
  FullPass pass(graph, workspace);
  initialise_with_noise(workspace, parameters_of(graph), 0);
  auto sources = probe_sources(pass.shape());
  const auto first_row = [&](TokenId filler) {
    pass.set_sources(sources, filler);
    std::vector<float> logits = pass.logits(0);
    logits.resize(sources[0].size() * pass.shape().width());
    return logits;
  };
  const std::vector<float> plain = first_row(0);
  Probe probe{.from_padding = relative_change(plain, first_row(1))};
  sources[1] = {1};
  probe.from_other_rows = relative_change(plain, first_row(0));
  return probe;
}

}  // namespace

Probe probe_causality(const Graph& graph, Workspace& workspace) {
  FullPass pass(graph, workspace);
  const int64_t context = pass.shape()[kTime];
  if (reads_source(graph)) pass.set_sources(probe_sources(pass.shape()), 0);
  // The second segment, so that a memory has its part in the result.
  const auto logits = [&](int64_t changed_from) {
    pass.logits(changed_from == context ? context : pass.shape().rows());
    return pass.logits(changed_from, 1);
  };
  const std::vector<float> plain = logits(pass.shape().rows());
  const auto change_before = [&](int64_t token) {
    return relative_change(
        plain, std::span<const float>(logits(token)).first(token * pass.shape().width()));
  };
  Probe probe{.from_other_rows = change_before(context)};
  for (const int64_t step : {int64_t{1}, context / 2, context - 1}) {
    probe.from_later_tokens = std::max(probe.from_later_tokens, change_before(step));
  }
  if (reads_source(graph)) {
    pass.set_sources(probe_sources(pass.shape()), 1);
    probe.from_padding = relative_change(plain, logits(pass.shape().rows()));
  }
  return probe;
}

Probe probe_architecture(const Architecture& architecture, int64_t vocab, int64_t context,
                         const std::shared_ptr<Backend>& backend) {
  Workspace workspace(backend);
  const Graph graph = lower(architecture, {vocab, context, 2}, Mode::inference);
  if (!has_input(graph, kTokensInput)) return probe_encoder(graph, workspace);
  if (reads_source(graph))
    return probe_translator(architecture, {vocab, context, 2}, graph, workspace);
  TextRow text_row(std::make_shared<Engine>(architecture, Sizes{vocab, context}, workspace));
  initialise_with_noise(workspace, parameters_of(text_row.graph()), 0);
  Probe probe = probe_causality(graph, workspace);

  FullPass pass(graph, workspace);
  for (int64_t segment = 0; segment < (has_memory(graph) ? 3 : 1); ++segment) {
    const std::vector<float> full = pass.logits(pass.shape().rows(), segment);
    const std::vector<TokenId> tokens = probe_tokens(pass.shape(), segment);
    // First a third of the context in one go, as a prompt would be; then one token at a time.
    for (int64_t fed = 0, count = context / 3 + 1; fed < context; fed += count, count = 1) {
      const std::span<const float> cached = text_row.feed(std::span(tokens).subspan(fed, count));
      probe.from_caching =
          std::max(probe.from_caching,
                   relative_change(std::span(full).subspan((fed + count - 1) * vocab), cached));
    }
  }
  return probe;
}

}  // namespace headway
