#include "decode/beam.h"

#include <algorithm>

namespace headway {
namespace {

bool is_live(const Hypothesis& hypothesis) { return std::isfinite(hypothesis.log_probability); }

// Few tokens can compete, so most are ruled out a stretch at a time, in a loop that vectorises.
constexpr size_t kStretch = 64;
bool reaches(const float* stretch, double bar) {
  const auto lowered = static_cast<float>(bar - 1e-3 * (1 + std::abs(bar)));  // past any rounding
  int count = 0;
  for (size_t i = 0; i < kStretch; ++i) count += stretch[i] > lowered ? 1 : 0;
  return count > 0;
}

void keep_best(std::vector<Hypothesis>& hypotheses, int count) {
  std::ranges::stable_sort(hypotheses, std::greater(), &Hypothesis::score);
  hypotheses.resize(std::min<size_t>(hypotheses.size(), count));
}

}  // namespace

Beam::Beam(Constraint constraint, const BeamOptions& options)
    : constraint_(std::move(constraint)), options_(options), slots_(options.width) {
  slots_[0].log_probability = 0;
}

TokenId Beam::last_token(int slot) const {
  return slots_[slot].tokens.empty() ? constraint_.end : slots_[slot].tokens.back();
}

double Beam::penalty(int64_t length) const {
  return std::pow(static_cast<double>(5 + length) / 6, options_.alpha);
}

// Twice the width, as up to half of them may end.
std::vector<Beam::Extension> Beam::best_extensions(std::span<float> log_probabilities) const {
  const size_t wanted = options_.width == 1 ? 1 : 2 * options_.width;
  const size_t vocab = log_probabilities.size() / slots_.size();
  std::vector<Extension> best;
  double bar = -HUGE_VAL;
  for (int slot = 0; slot < options_.width; ++slot) {
    const Hypothesis& parent = slots_[slot];
    if (!is_live(parent)) continue;
    const std::span<float> row = log_probabilities.subspan(slot * vocab, vocab);
    if (constraint_.restrict) constraint_.restrict(parent.tokens, row);
    for (size_t token = 0; token < vocab; ++token) {
      while (token % kStretch == 0 && token + kStretch < vocab &&
             !reaches(&row[token], bar - parent.log_probability))
        token += kStretch;
      const double total = parent.log_probability + row[token];
      if (!(total > bar)) continue;
      best.insert(
          std::ranges::upper_bound(best, total, std::greater(), &Extension::log_probability),
          {total, slot, static_cast<TokenId>(token)});
      if (best.size() > wanted) best.pop_back();
      if (best.size() == wanted) bar = best.back().log_probability;
    }
  }
  return best;
}

// A hypothesis's best child stays in its slot, and its others take those of the childless.
std::vector<CacheCopy> Beam::assign_slots(const std::vector<Extension>& extensions) {
  std::vector<Hypothesis> next(slots_.size());
  const auto place = [&](const Extension& extension, int slot) {
    next[slot] = {slots_[extension.slot].tokens, extension.log_probability,
                  extension.log_probability / penalty(length_)};
    next[slot].tokens.push_back(extension.token);
  };
  std::vector<Extension> others;
  for (const Extension& extension : extensions) {
    if (is_live(next[extension.slot])) {
      others.push_back(extension);
    } else {
      place(extension, extension.slot);
    }
  }
  std::vector<CacheCopy> moves;
  for (const Extension& extension : others) {
    const auto slot = static_cast<int>(std::ranges::find_if_not(next, is_live) - next.begin());
    place(extension, slot);
    // The caches agree on the start, and on the tokens that the two have in common.
    const std::vector<TokenId>& old = slots_[slot].tokens;
    const auto common = std::ranges::mismatch(old, slots_[extension.slot].tokens).in1 - old.begin();
    moves.push_back({extension.slot, slot, 1 + common});
  }
  slots_ = std::move(next);
  return moves;
}

std::vector<CacheCopy> Beam::advance(std::span<float> log_probabilities) {
  ++length_;
  std::vector<Extension> live;
  for (const Extension& extension : best_extensions(log_probabilities)) {
    if (extension.token == constraint_.end) {
      const double cost = constraint_.shortness_cost *
                          std::max(constraint_.usual_length - static_cast<double>(length_), 0.0);
      finished_.push_back({slots_[extension.slot].tokens, extension.log_probability,
                           (extension.log_probability - cost) / penalty(length_), true});
    } else if (std::ssize(live) < options_.width) {
      live.push_back(extension);
    }
  }
  keep_best(finished_, options_.best);
  done_ = live.empty() || length_ >= constraint_.limit ||
          (std::ssize(finished_) == options_.best &&
           finished_.back().score >= live[0].log_probability / penalty(constraint_.limit));
  return assign_slots(live);
}

std::vector<Hypothesis> Beam::results() const {
  if (!finished_.empty()) return finished_;
  std::vector<Hypothesis> cut;
  std::ranges::copy_if(slots_, std::back_inserter(cut), is_live);
  keep_best(cut, options_.best);
  return cut;
}

}  // namespace headway
