// Timing the decoder, on untrained weights.
#pragma once

#include "decode/engine.h"

namespace headway {

struct DecodingTime {
  double token_seconds = 0;  // the mean over a pass, and the median over the passes
  int64_t weight_bytes = 0;  // of the matrices that every token reads
};

// Each pass feeds tokens one by one to an empty context, until it is full or has 512. They share
// the time of an encoder.
DecodingTime time_decoding(const Architecture& architecture, const Sizes& sizes, int64_t passes,
                           const std::shared_ptr<Backend>& backend);

struct Decodable {
  Architecture architecture;
  Sizes sizes;
};

// The seconds for a token of each. They take turns, so that a slow moment favours none.
std::vector<double> time_decoding_in_turns(const std::vector<Decodable>& models,
                                           const std::shared_ptr<Backend>& backend);

}  // namespace headway
