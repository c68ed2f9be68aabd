// BLEU (Papineni et al. 2002) and chrF (Popović 2015), with sacreBLEU's defaults.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "metrics/segmentation.h"
#include "metrics/tally.h"

namespace headway::metrics {

constexpr int kBleuOrders = 4;
constexpr int kChrfOrders = 6;

using References = std::vector<std::string_view>;  // of one sentence; at least one

Counts bleu_counts(std::string_view output, const References& references, Segmentation segmentation,
                   bool lower);

struct Bleu {
  double score = 0;                              // out of 100
  std::array<double, kBleuOrders> precisions{};  // likewise
  double brevity_penalty = 1;
  int64_t output_length = 0;
  int64_t reference_length = 0;
};

Bleu bleu_of(const Counts& counts);

Counts chrf_counts(std::string_view output, const References& references, bool lower);
double chrf_of(const Counts& counts);

}  // namespace headway::metrics
