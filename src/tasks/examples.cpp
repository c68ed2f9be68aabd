#include "tasks/examples.h"

#include <numeric>

#include "base/numbers.h"
#include "data/masks.h"
#include "data/spans.h"

namespace headway {
namespace {

// Of the text. An encoder's has a token before it and one after.
int64_t window_of(const Model& model) { return model.context - (model.bidirectional ? 2 : 0); }

TokenPair corrupted(const Model& model, std::span<const TokenId> window, uint64_t key) {
  if (model.bidirectional) {
    return mask_tokens(window,
                       {model.start_token(), model.tokenizer.end_of_document(), model.mask_token(),
                        model.tokenizer.size()},
                       key);
  }
  return corrupt_spans(window, model.tokenizer.end_of_document(), model.vocab(), key);
}

std::vector<TokenId> tokens_from(const TokenFile& file, int64_t first, int64_t most) {
  std::vector<TokenId> tokens(std::min(most, file.size() - first));
  for (int64_t i = 0; i < std::ssize(tokens); ++i) tokens[i] = file[first + i];
  return tokens;
}

}  // namespace

void write_packed_pairs(const fs::path& path, const Model& model,
                        const std::vector<TokenPair>& pairs) {
  TokenFileWriter writer(path, model.vocab());
  for (const TokenPair& pair : pairs) {
    for (std::vector<TokenId> side : {pair.source, pair.target}) {
      side.resize(model.context, model.tokenizer.end_of_document());
      writer.add(side);
    }
  }
  writer.finish();
}

TokenFile half_of(const Model& model, const TokenFile& file, bool second) {
  const int64_t unit = learns_from_pairs(model.kind) ? 2 * model.context : 1;
  const int64_t half = file.size() / unit / 2 * unit;
  return second ? file.part(half, file.size() - half) : file.part(0, half);
}

// A last window of one token has no span to hide.
int64_t count_examples(const Model& model, const TokenFile& file) {
  if (model.bidirectional) return ceil_div(file.size(), window_of(model));
  return learns_from_pairs(model.kind) ? file.size() / (2 * model.context)
                                       : ceil_div(file.size() - 1, model.context);
}

TokenPair example_at(const Model& model, const TokenFile& file, int64_t number) {
  if (!learns_from_pairs(model.kind))
    return corrupted(model, tokens_from(file, number * window_of(model), window_of(model)), number);
  const auto side = [&](int64_t which) {
    std::vector<TokenId> tokens =
        tokens_from(file, (2 * number + which) * model.context, model.context);
    const auto end = std::find(tokens.begin(), tokens.end() - 1, model.tokenizer.end_of_document());
    tokens.erase(end + 1, tokens.end());
    return tokens;
  };
  return {side(0), side(1)};
}

int64_t count_scored(const Model& model, const TokenFile& text) {
  if (model.kind == ModelKind::language) return text.size();
  const auto scored = [&](int64_t window) -> int64_t {
    if (model.bidirectional) return window == 0 ? 0 : count_masked(window);
    return window < 2 ? 0 : corrupted_shape(1, window).target;
  };
  const int64_t window = window_of(model);
  return text.size() / window * scored(window) + scored(text.size() % window);
}

void fill_examples(const Model& model, const TokenFile& file, const DataOrder& order, int64_t first,
                   Batch& batch) {
  if (model.kind == ModelKind::language) return fill_batch(file, order, first, batch);
  const int64_t rows = std::ssize(batch.past);
  std::vector<TokenPair> pairs(rows);
  if (!learns_from_pairs(model.kind)) {
    Batch windows(rows, model.context);
    fill_batch(file, order, first, windows);
    for (int64_t row = 0; row < rows; ++row) {
      pairs[row] =
          corrupted(model, std::span(windows.tokens).subspan(row * model.context, window_of(model)),
                    fold_in(fold_in(order.seed, 2), first + row));
    }
  } else {
    const int64_t count = count_examples(model, file);
    for (int64_t row = 0; row < rows; ++row)
      pairs[row] = example_at(model, file, sequence_start(count, 1, order.seed, first + row));
  }
  fill_pairs(model, pairs, batch);
}

void fill_pairs(const Model& model, const std::vector<TokenPair>& pairs, Batch& batch) {
  std::vector<int64_t> all(pairs.size());
  std::iota(all.begin(), all.end(), 0);
  fill_pairs(pairs, all, layout_of(model), batch);
}

}  // namespace headway
