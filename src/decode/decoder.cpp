#include "decode/decoder.h"

#include <algorithm>
#include <utility>

#include "compile/decoding_step.h"
#include "compile/hoisting.h"
#include "data/batches.h"
#include "decode/sampling.h"

namespace headway {
namespace {

constexpr int64_t kScoredTokens = 8;

Graph without_outputs(Graph graph) {
  graph.clear_outputs();
  return graph;
}

void run_together(std::span<Executable* const> programs) {
  if (!programs.empty()) programs[0]->run_with(programs.subspan(1));
}

}  // namespace

Plan inference_plan(Graph graph, const Workspace& workspace) {
  Plan made = make_plan(workspace.tune(std::move(graph)));
  made.steady_weights = true;
  return made;
}

Decoder::Decoder(const Architecture& architecture, const Sizes& sizes, Workspace& workspace,
                 int64_t chunk)
    : workspace_(workspace),
      graph_(keep_with_final(lower(architecture, sizes, Mode::inference), {kLogitsOutput})),
      context_(sizes.context),
      chunk_(std::min(context_, chunk)),
      states_(graph_) {
  Graph reading = graph_;
  reading.clear_updates();
  const Hoisted hoisted = hoist(prune(reading), "decoder/", {kMemoryPrefix, kPastInput});
  per_token_ = hoisted.rest;
  const Plan prepare = inference_plan(hoisted.prepare, workspace);
  const Plan prefill =
      inference_plan(keep_with_final(derive_decoding_step(hoisted.rest, chunk_), {}), workspace);
  const Plan step = inference_plan(derive_decoding_step(hoisted.rest, 1), workspace);
  const Plan remember = inference_plan(without_outputs(graph_), workspace);
  workspace.check_memory({&prepare, &prefill, &step, &remember});
  prepare_ = workspace.load(prepare);
  prefill_ = workspace.load(prefill);
  step_ = workspace.load(step);
  remember_ = workspace.load(remember);
  logits_.resize(sizes.vocab);
}

void Decoder::use_counts(const Model& model) {
  mixture_ = mixture_of(model);
  if (mixture_) read_gate(workspace_, *mixture_);
}

void Decoder::reset() {
  if (mixture_) mixture_->reset();
  window_.clear();
  cached_ = chunked_ = past_ = 0;
  prepared_ = false;
}

int64_t Decoder::known(std::span<const TokenId> prompt) const {
  // A mixture and a memory have state that cannot be wound back.
  if (mixture_ || has_memory(graph_) || prompt.empty() || std::ssize(prompt) > context_) return 0;
  const int64_t same =
      std::ranges::mismatch(window_, prompt.first(prompt.size() - 1)).in1 - window_.begin();
  return std::min(same, chunked_) / chunk_ * chunk_;
}

void Decoder::start(std::span<const TokenId> prompt) {
  const int64_t kept = known(prompt);
  if (kept == 0) reset();
  window_.resize(kept);
  cached_ = chunked_ = kept;
  take(prompt.subspan(kept));
}

void Decoder::warm_up() {
  feed(std::array{TokenId{0}});
  reset();
}

void Decoder::write(Program& program, std::span<const TokenId> tokens) const {
  program.write(kTokensInput, tokens);
  program.write(kPositionInput, std::array{static_cast<int32_t>(cached_)});
  program.write(kPastInput, std::array{past_input(past_)});
}

void Decoder::run(Program& program, std::span<const TokenId> tokens) const {
  write(program, tokens);
  program.run();
}

Executable* Decoder::queue(Program& program, int64_t tokens) {
  write(program, std::span(window_).subspan(cached_, tokens));
  cached_ += tokens;
  return program.executable.get();
}

void Decoder::observe(const Program& program, int64_t rows, int64_t tokens) {
  if (!mixture_) return;
  states_.read(program, rows);
  for (int64_t i = 0; i < tokens; ++i) mixture_->observe(states_[i], unread() + tokens - 1 - i);
}

void Decoder::drop(int64_t tokens) {
  // Every position changes, so the caches have to be filled again.
  window_.erase(window_.begin(), window_.begin() + tokens);
  cached_ = chunked_ = 0;
}

void Decoder::take(std::span<const TokenId> tokens) {
  if (mixture_) mixture_->add(tokens);
  window_.insert(window_.end(), tokens.begin(), tokens.end());
  if (std::ssize(window_) > context_ && !has_memory(graph_))
    drop(std::ssize(window_) - std::clamp(std::ssize(tokens), (context_ + 1) / 2, context_));
}

bool Decoder::get_ready() {
  if (std::ssize(window_) > context_) {
    run(remember_, std::span(window_).first(context_));
    past_ += context_;
    prepared_ = false;
    drop(context_);
  }
  if (std::ssize(window_) > context_) return false;
  if (!std::exchange(prepared_, true)) run(prepare_, {});
  return true;
}

void Decoder::advance(std::span<Decoder* const> all) {
  std::vector<Decoder*> decoders;
  std::ranges::copy_if(all, std::back_inserter(decoders), &Decoder::get_ready);
  // A short last chunk leaves stale entries beyond it. They are masked until they are replaced.
  std::vector<Executable*> programs;
  std::vector<std::pair<Decoder*, int64_t>> chunks;
  for (Decoder* const one : decoders) {
    if (one->unread() <= 1) continue;
    chunks.emplace_back(one, std::min(one->chunk_, one->unread() - 1));
    programs.push_back(one->queue(one->prefill_, chunks.back().second));
  }
  run_together(programs);
  for (const auto& [one, tokens] : chunks) {
    one->observe(one->prefill_, one->chunk_, tokens);
    if (tokens == one->chunk_ && one->cached_ == one->chunked_ + tokens) one->chunked_ += tokens;
  }

  programs.clear();
  std::vector<Decoder*> stepping;
  for (Decoder* const one : decoders) {
    if (one->unread() != 1) continue;
    programs.push_back(one->queue(one->step_, 1));
    stepping.push_back(one);
  }
  run_together(programs);
  for (Decoder* const one : stepping) {
    one->step_.read(kLogitsOutput, one->logits_);
    one->observe(one->step_, 1, 1);
  }
}

std::span<const float> Decoder::logits(int64_t ignored) {
  if (!has_logits()) return {};
  if (!mixture_) return logits_;
  mixed_ = logits_;
  mixture_->mix(mixed_, ignored);
  return mixed_;
}

std::span<const float> Decoder::feed(std::span<const TokenId> tokens) {
  take(tokens);
  while (unread() > 0) advance(std::array{this});
  return logits();
}

std::vector<float> Decoder::likelihoods(std::span<const TokenId> prompt,
                                        const std::vector<std::vector<TokenId>>& continuations) {
  reset();
  const std::span<const float> first = feed(prompt);
  const double first_total = log_sum_exp(first);
  const size_t chunk = std::min(context_, kScoredTokens);
  std::vector<float> logits(chunk * first.size());
  std::vector<float> results;
  for (const std::span<const TokenId> tokens : continuations) {
    double sum = tokens.empty() ? 0 : first[tokens[0]] - first_total;
    std::optional<Mixture> mixture = tokens.size() > 1 ? mixture_ : std::nullopt;
    for (size_t done = 0; done + 1 < tokens.size(); done += chunk) {
      if (!scoring_)
        scoring_ = workspace_.load(inference_plan(
            derive_decoding_step(per_token_, std::min(context_, kScoredTokens)), workspace_));
      const size_t count = std::min(chunk, tokens.size() - 1 - done);
      cached_ = static_cast<int64_t>(window_.size() + done);
      run(*scoring_, tokens.subspan(done, count));
      scoring_->read(kLogitsOutput, logits);
      states_.read(*scoring_, static_cast<int64_t>(chunk));
      for (size_t i = 0; i < count; ++i) {
        const std::span row = std::span(logits).subspan(i * first.size(), first.size());
        if (mixture) {
          mixture->add(tokens[done + i]);
          mixture->observe(states_[static_cast<int64_t>(i)]);
          mixture->mix(row);
        }
        sum += row[tokens[done + i + 1]] - log_sum_exp(row);
      }
    }
    results.push_back(static_cast<float>(sum));
  }
  cached_ = std::ssize(window_);
  return results;
}

}  // namespace headway
