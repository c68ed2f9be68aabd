#include "model/counts.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"

namespace headway {

CountsWanted counts_wanted(const Model& model) {
  const Architecture& architecture = model.architecture;
  if (architecture.find(kTaskLogits) != nullptr) return {};
  const auto whole = [&](const char* name, int64_t usual, int64_t lowest, int64_t highest) {
    const Definition* const own = architecture.find(name);
    if (own == nullptr) return usual;
    const double value = number_of(architecture, name, model.sizes(1)).value_or(NAN);
    if (value != std::floor(value) || value < static_cast<double>(lowest) ||
        value > static_cast<double>(highest))
      refuse_at(own->place,
                fmt::format("{} must be a whole number from {} to {}", name, lowest, highest));
    return static_cast<int64_t>(value);
  };
  const CountsWanted wanted{{static_cast<int>(whole(kCountsOrder, 0, 0, kHighestOrder)),
                             whole(kCountsLeast, CountSettings().least, 1, 1'000'000)},
                            whole(kCountsCache, 0, 0, 1 << 24)};
  if (wanted.table.order > 0 && model.vocab() > kLargestCountedVocabulary) {
    refuse("counts need a vocabulary of at most {} tokens; give --set {}=0",
           kLargestCountedVocabulary, kCountsOrder);
  }
  return wanted;
}

bool mixes_counts(const Model& model) {
  const CountsWanted wanted = counts_wanted(model);
  return wanted.table.order > 0 || wanted.cache_tokens > 0;
}

std::optional<Mixture> mixture_of(const Model& model) {
  if (!mixes_counts(model)) return std::nullopt;
  const CountsWanted wanted = counts_wanted(model);
  Counts counts{.cache_tokens = wanted.cache_tokens};
  if (wanted.table.order > 0) counts.tables = model.tables;
  return Mixture(counts, model.vocab(), model.tokenizer.end_of_document());
}

Input gate_parameter() {
  return {.name = "counts.gate",
          .kind = InputKind::parameter,
          .shape = Shape{}.with(kChannel, kGateSize),
          .rank = 1,
          .rate = 0};
}

void read_gate(Workspace& workspace, Mixture& mixture) {
  workspace.buffer(gate_parameter()).read(mixture.gate);
}

States::States(const Graph& graph)
    : width_(has_final(graph) ? graph[graph.output(kFinalOutput)].shape.width() : 0) {}

void States::read(const Program& program, int64_t tokens) {
  values_.resize(tokens * width_);
  if (width_ > 0) program.read(kFinalOutput, values_);
}

void count_text(Model& model, const TokenFile& text, int64_t most_tokens, int threads) {
  CountSettings settings = counts_wanted(model).table;
  auto inherited = std::exchange(model.tables, {});
  if (settings.order == 0) return;
  settings.tokens = std::min(settings.tokens, most_tokens);
  model.tables.push_back(std::make_shared<const NgramTable>(
      count_ngrams(text, model.vocab(), model.start_token(), settings, threads)));
  std::erase_if(inherited,
                [&](const auto& table) { return table->stored() == model.tables[0]->stored(); });
  if (!inherited.empty())
    model.tables.push_back(std::ranges::max(inherited, {}, &NgramTable::size));
}

}  // namespace headway
