#include "decode/pair_rows.h"

#include <algorithm>

namespace headway {

PairRows::PairRows(const Architecture& architecture, const Sizes& sizes, Workspace weights)
    : sizes_(sizes),
      rows_(std::make_shared<Engine>(architecture, sizes, weights)),
      encoder_(architecture, sizes, rows_.engine().hoisted(), rows_.workspace()),
      positions_(sizes.batch),
      log_probabilities_(sizes.batch * sizes.vocab) {}

void PairRows::start(std::span<const std::vector<TokenId>> sources) {
  for (int64_t row = 0; row < std::ssize(sources); ++row)
    encoder_.give(sources, row, row, 1, rows_.program(Pass::step));
  std::ranges::fill(positions_, 0);
}

std::span<float> PairRows::feed(std::span<const TokenId> tokens) {
  rows_.give(Pass::step, tokens, positions_);
  for (int32_t& position : positions_) ++position;
  Rows::run(Pass::step, std::array{&rows_});
  rows_.program(Pass::step).read(kLogitsOutput, log_probabilities_);
  return log_probabilities_;
}

void PairRows::advance(Beam& beam, int64_t row, int64_t width, std::vector<int32_t>& from,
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

std::vector<std::vector<Hypothesis>> PairRows::search(std::span<const std::vector<TokenId>> sources,
                                                      const std::vector<Constraint>& constraints,
                                                      const BeamOptions& options,
                                                      const std::function<void()>& between_steps) {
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
          encoder_.give(sources, next, row, width, rows_.program(Pass::step));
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
    rows_.copy_cached(from, to);
  }
  std::vector<std::vector<Hypothesis>> results(beams.size());
  std::ranges::transform(beams, results.begin(), &Beam::results);
  return results;
}

}  // namespace headway
