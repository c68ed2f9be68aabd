#include "tasks/labelled/naive_bayes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace headway::labelled {
namespace {

constexpr std::array kWorthOfKind = {3.0F, 1.0F, 1.7F, 1.0F};  // by NgramKind

// Over the texts that have an n-gram: their weight, and for each label, its part of that. For a
// regression, that part is the sum of the scores, in deviations from the mean.
struct NgramCounts {
  size_t labels = 0;
  std::vector<int32_t> texts{};
  std::vector<float> weights{};
  std::vector<float> sums{};   // [vocab, labels]
  std::vector<float> usual{};  // each label's share, over all n-grams
};

NgramCounts count_by_label(const Model& model, const Sequences& train, const Truths& truths) {
  const Output output = output_of(model).value();
  const Spread spread = spread_of(model);
  const size_t labels = std::max<size_t>(names_in(model, kLabels).size(), 1);
  const auto vocab = static_cast<size_t>(model.vocab());
  NgramCounts counts{labels, std::vector<int32_t>(vocab), std::vector<float>(vocab),
                     std::vector<float>(vocab * labels)};
  std::vector<double> totals(labels);
  double total = 0;
  std::vector<float> own(truths.width());
  const std::vector<int32_t> only = {0};
  for (size_t item = 0; item < train.pairs.size(); ++item) {
    truths.write(item, own);
    const float weight = output == Output::label ? own[0] : 1;
    const float part = output == Output::score
                           ? static_cast<float>((own[0] - spread.mean) / spread.deviation)
                           : weight;
    const std::vector<int32_t>& has = output == Output::score ? only : truths.labels_of(item);
    const std::vector<TokenId>& ids = train.pairs[item].source;
    for (const TokenId id : ids) {
      ++counts.texts[id];
      counts.weights[id] += weight;
      for (const int32_t label : has) counts.sums[id * labels + label] += part;
    }
    total += weight * static_cast<double>(ids.size());
    for (const int32_t label : has) totals[label] += part * static_cast<double>(ids.size());
  }
  for (const double part : totals)
    counts.usual.push_back(
        static_cast<float>(output == Output::score ? 0 : std::clamp(part / total, 1e-6, 1 - 1e-6)));
  return counts;
}

// Each n-gram is taken to have been in so many more texts, whose labels are the usual mix. The
// longer a text is, the less its label says of any one of its n-grams.
float prior_texts_for(const NgramCounts& counts, size_t examples) {
  constexpr double kInSentence = 200;
  const double in_text = std::accumulate(counts.texts.begin(), counts.texts.end(), 0.0) /
                         static_cast<double>(examples);
  return static_cast<float>(2 * std::pow(std::max(in_text / kInSentence, 1.0), 1.5));
}

// Turns an n-gram's sums into what it adds to each logit. Gives how far it moves the labels from
// their usual shares, as a Kullback-Leibler divergence.
float weigh_evidence(Output output, float weight, float prior_texts, std::span<const float> usual,
                     std::span<float> sums) {
  float divergence = 0;
  for (size_t i = 0; i < sums.size(); ++i) {
    const float share = (sums[i] + prior_texts * usual[i]) / (weight + prior_texts);
    sums[i] = output == Output::score ? share : std::log(share / usual[i]);
    divergence += share * sums[i];
    if (output != Output::labels) continue;
    const float against = std::log(std::max(1 - share, 1e-7F) / (1 - usual[i]));
    divergence += (1 - share) * against;
    sums[i] -= against;
  }
  // A softmax is the same for any shift of all its logits.
  const float mean = output == Output::label
                         ? std::reduce(sums.begin(), sums.end()) / static_cast<float>(sums.size())
                         : 0;
  for (float& sum : sums) sum -= mean;
  const float length = std::sqrt(std::inner_product(sums.begin(), sums.end(), sums.begin(), 0.0F));
  for (float& sum : sums) sum /= length + 1e-4F;
  return std::max(divergence, 0.0F);
}

}  // namespace

void count_ngrams(const Model& model, const Sequences& train, const Truths& truths,
                  Workspace& workspace) {
  const Output output = output_of(model).value();
  NgramCounts counts = count_by_label(model, train, truths);
  const float prior_texts = prior_texts_for(counts, train.pairs.size());
  std::vector<float> importance(counts.texts.size());
  std::ranges::fill(std::span(counts.sums).first(counts.labels), 0.0F);  // of the end token
  for (const auto& [hash, id] : model.tokenizer.ngrams().entries()) {
    if (hash == 0 || counts.texts[id] == 0) continue;
    const float divergence =
        weigh_evidence(output, counts.weights[id], prior_texts, counts.usual,
                       std::span(counts.sums).subspan(id * counts.labels, counts.labels));
    const float rarity = 1 + std::log(static_cast<float>(train.pairs.size() + 1) /
                                      static_cast<float>(counts.texts[id] + 1));
    importance[id] = kWorthOfKind.at(static_cast<size_t>(kind_of_ngram(hash))) * std::sqrt(rarity) *
                     std::pow(divergence + 1e-4F, 0.4F);
  }
  for (const Input& parameter : model.parameters(Mode::training)) {
    for (const auto& [name, values] :
         {std::pair{"importance", &importance}, {"naive_bayes", &counts.sums}}) {
      if (parameter.name == name && parameter.shape.size() == std::ssize(*values))
        workspace.buffer(parameter).write(*values);
    }
  }
}

}  // namespace headway::labelled
