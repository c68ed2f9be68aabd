// From an architecture to a graph.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "arch/architecture.h"
#include "graph/graph.h"

namespace headway {

struct Sizes {
  int64_t vocab = 0;
  int64_t context = 0;
  int64_t batch = 1;
  int64_t end_of_document = -1;  // its token, if the text has any
  int64_t micro_batches = 1;     // how many batches of this size make a step
  // Pairs come in batches of many lengths. Then `context` is that of this batch's targets, and
  // these are that of its sources and the model's own context. For both, 0 means `context`.
  int64_t source = 0;
  int64_t longest = 0;
  int64_t ranks = 1;    // that each take as many micro-batches
  bool packed = false;  // the rows are, so the graph has to go through `for_packed_rows`

  [[nodiscard]] int64_t source_steps() const { return source > 0 ? source : context; }
};

enum class Mode : uint8_t { training, inference };

// A lowered graph's data. Tokens and targets are [B, T, 1, 1]; the key is graph/noise.h's.
// The names of parameters never start with '@', so these cannot clash with them.
constexpr const char* kTokensInput = "@tokens";
constexpr const char* kTargetsInput = "@targets";
constexpr const char* kNoiseKeyInput = "@noise";
// Where a batch comes in parts, the key of its first, for noise that all its rows share.
constexpr const char* kSharedNoiseKeyInput = "@shared_noise";
// [B, 1, 1, 1]: how many tokens of its text each row has already read. 0 empties its memory.
constexpr const char* kPastInput = "@past";
// An encoder's tokens, [B, S, 1, 1], and how many of each row's are not padding, [B, 1, 1, 1].
constexpr const char* kSourceInput = "@source";
constexpr const char* kSourceLengthInput = "@source_length";
// [B, 1, 1, count]: for each example, the numbers that a task's loss compares its logits with.
constexpr const char* kTruthsInput = "@truths";
// A scalar: which part of the step this is.
constexpr const char* kMicroBatchInput = "@micro_batch";
// Its outputs: [B, T, 1, vocab] and [B, T, 1, 1].
constexpr const char* kLogitsOutput = "@logits";
constexpr const char* kLossOutput = "@loss";
// [B, T, 1, width]: in inference, the `final` of a model that has a cache of the document.
constexpr const char* kFinalOutput = "@final";
// Each `report` is a scalar output, and each `with_memory` a state, whose name starts so.
constexpr std::string_view kGaugePrefix = "@gauge/";
constexpr std::string_view kMemoryPrefix = "memory/";

// The definitions that mix counts into a language model (model/counts.h).
constexpr const char* kCountsOrder = "counts.order";
constexpr const char* kCountsLeast = "counts.least";
constexpr const char* kCountsCache = "counts.cache";
inline bool is_counts_setting(std::string_view name) {
  return name == kCountsOrder || name == kCountsLeast || name == kCountsCache;
}

inline bool has_memory(const Graph& graph) { return has_input(graph, kPastInput); }
inline bool reads_source(const Graph& graph) { return has_input(graph, kSourceInput); }
// Its logits run along the source, so each of them sees the whole text.
inline bool is_encoder(const Graph& graph) {
  return graph[graph.output(kLogitsOutput)].shape.roles[kTime] == Role::padded_time;
}
bool has_final(const Graph& graph);
// As keep_output, with the updates, and with kFinalOutput if the graph has it.
Graph keep_with_final(Graph graph, const std::vector<std::string>& outputs);
inline Tensor micro_batch(Graph& graph) {
  return graph.input({kMicroBatchInput, InputKind::data, {}, DType::int32});
}

// The graph is proved causal. For training, its loss is the architecture's `loss` if there is one;
// otherwise it is the plain cross-entropy. A fine-tuned model's `task_logits`, of any width, and
// its `task_loss` take the place of both.
Graph lower(const Architecture& architecture, const Sizes& sizes, Mode mode);

// The definitions in use that come out as plain numbers or as texts, without those that only
// serve to size a run.
struct Settings {
  std::map<std::string, double> numbers;
  std::map<std::string, std::string> texts;
};

Settings settings_of(const Architecture& architecture, const Sizes& sizes);
// Nothing unless it is defined, and comes out as a number.
std::optional<double> number_of(const Architecture& architecture, std::string_view name,
                                const Sizes& sizes);

}  // namespace headway
