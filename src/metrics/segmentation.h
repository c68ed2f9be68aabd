// The field's standard ways to cut a sentence into the words that BLEU counts.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace headway::metrics {

enum class Segmentation : uint8_t { mteval_13a, international, characters, spaces, chinese };

// By sacreBLEU's names: "13a", "intl", "char", "none" and "zh".
Segmentation parse_segmentation(std::string_view name);
// "zh" for Chinese, "char" for other scripts that have no spaces between words, or else "13a".
Segmentation segmentation_for(const std::vector<std::string>& references);
std::string name_of(Segmentation segmentation);

std::vector<std::u32string> segment(std::string_view sentence, Segmentation segmentation,
                                    bool lower);

}  // namespace headway::metrics
