#include "decode/decoder.h"

#include <algorithm>

#include "compile/decoding_step.h"

namespace headway {
namespace {

constexpr int64_t kPrefillTokens = 24;

Graph logits_only(Graph graph) {
  const Tensor logits = graph.tensor(graph.output(kLogitsOutput));
  graph.clear_outputs();
  graph.set_output(kLogitsOutput, logits);
  return prune(graph);
}

}  // namespace

Decoder::Decoder(const Architecture& architecture, int64_t vocab, int64_t context,
                 Workspace& workspace)
    : graph_(logits_only(lower(architecture, {vocab, context, 1}, Mode::inference))),
      context_(context),
      chunk_(std::min(context, kPrefillTokens)) {
  Graph chunk = derive_decoding_step(graph_, chunk_);
  chunk.clear_outputs();
  const Plan prefill = make_plan(workspace.tune(std::move(chunk)));
  const Plan step = make_plan(workspace.tune(derive_decoding_step(graph_, 1)));
  workspace.check_memory({&prefill, &step});
  prefill_ = workspace.load(prefill);
  step_ = workspace.load(step);
  logits_.resize(vocab);
}

void Decoder::reset() {
  window_.clear();
  cached_ = 0;
}

void Decoder::run(Program& program, std::span<const TokenId> tokens) {
  program.write(kTokensInput, tokens);
  program.write(kPositionInput, std::array{static_cast<int32_t>(cached_)});
  program.run();
  cached_ += std::ssize(tokens);
}

std::span<const float> Decoder::feed(std::span<const TokenId> tokens) {
  window_.insert(window_.end(), tokens.begin(), tokens.end());
  if (std::ssize(window_) > context_) {
    // Every position changes, so the caches have to be filled again.
    const int64_t kept = std::clamp(std::ssize(tokens), (context_ + 1) / 2, context_);
    window_.erase(window_.begin(), window_.end() - kept);
    cached_ = 0;
  }
  // A short last chunk leaves stale entries beyond it. They are masked until they are replaced.
  const std::span<const TokenId> window = window_;
  while (cached_ + 1 < std::ssize(window)) {
    run(prefill_, window.subspan(cached_, std::min(chunk_, std::ssize(window) - 1 - cached_)));
  }
  run(step_, window.last(1));
  step_.read(kLogitsOutput, logits_);
  return logits_;
}

}  // namespace headway
