// BLEU (Papineni et al. 2002) and chrF (Popović 2015), with sacreBLEU's defaults.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "base/lines.h"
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

// A system's whole output against whole references, which must line up.
Tally tally_sentences(const Lines& output, const std::vector<Lines>& references,
                      const std::function<Counts(std::string_view, const References&)>& count);

// How many lines end as tokenised text does, in a space and a full stop.
int64_t count_tokenised_lines(const Lines& text);

}  // namespace headway::metrics
