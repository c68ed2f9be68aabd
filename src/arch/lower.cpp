#include "arch/lower.h"

#include <algorithm>

#include "arch/evaluator.h"
#include "arch/sizing.h"
#include "base/fail.h"
#include "graph/causality.h"
#include "graph/ops.h"

namespace headway {
namespace {

Tensor result_of(Evaluator& evaluator, const Definition& definition, const Shape& wanted,
                 std::string_view advice) {
  // A head that has pooled the source gives one row for the whole of it.
  const bool may_be_pooled = definition.name == kTaskLogits || definition.name == kTaskLoss;
  const Value value = evaluator.value_of(definition);
  const auto* const tensor = std::get_if<Tensor>(&value);
  if (tensor == nullptr || (tensor->shape().dims != wanted.dims &&
                            !(may_be_pooled && tensor->shape() == wanted.with(kTime, 1)))) {
    refuse_at(definition.place,
              fmt::format("'{}' must be a tensor {}, but is {}; {}", definition.name,
                          to_string(wanted), describe(value), advice));
  }
  return broadcast(*tensor, wanted);
}

// With the losses that the layers added, and the gauges that they report.
Tensor add_effects(Tensor loss, const Effects& effects) {
  for (const Tensor extra : effects.losses) loss = loss + extra;
  for (const auto& [name, readings] : effects.gauges) {
    Tensor mean = loss.graph->constant(0);
    for (const Tensor reading : readings)
      mean = mean + reading / static_cast<double>(readings.size());
    loss.graph->set_output(std::string(kGaugePrefix) + name, mean);
  }
  return loss;
}

// Only if the logits have asked for it, and it is a row for each token.
void add_final(Graph& graph, const Evaluator& evaluator, const Shape& per_token) {
  const auto known = evaluator.known_values().find("final");
  if (known == evaluator.known_values().end()) return;
  const auto* const state = std::get_if<Tensor>(&known->second);
  if (state != nullptr && live_nodes(graph)[state->id] &&
      state->shape().with(kChannel, 1).dims == per_token.dims)
    graph.set_output(kFinalOutput, *state);
}

}  // namespace

bool has_final(const Graph& graph) {
  return std::ranges::count(graph.outputs(), kFinalOutput, &NamedNode::name) > 0;
}

Graph keep_with_final(Graph graph, const std::vector<std::string>& outputs) {
  const std::vector<NamedNode> all = graph.outputs();
  graph.clear_outputs();
  for (const auto& [name, node] : all) {
    if (name == kFinalOutput || std::ranges::count(outputs, name) > 0)
      graph.set_output(name, graph.tensor(node));
  }
  return prune(graph);
}

Graph lower(const Architecture& architecture, const Sizes& sizes, Mode mode) {
  const Definition* const head = architecture.find(kTaskLogits);
  const Definition* const defined = head != nullptr ? head : architecture.find("logits");
  if (defined == nullptr) {
    refuse(
        "{} does not define 'logits', so it is not a model; define it, or start the file with "
        "'extends vanilla'",
        architecture.name);
  }
  Graph graph;
  Evaluator evaluator(architecture, sizes, mode, graph);
  const Value value = evaluator.value_of(*defined);
  const auto* const tensor = std::get_if<Tensor>(&value);
  const bool encodes = tensor != nullptr && tensor->shape().roles[kTime] == Role::padded_time;
  const Shape per_token =
      encodes ? sequence_shape(sizes.batch, sizes.source_steps(), 1, Role::padded_time)
              : sequence_shape(sizes.batch, sizes.context);
  const Shape wanted = head != nullptr && tensor != nullptr
                           ? per_token.with(kChannel, tensor->shape())
                           : per_token.with(kChannel, sizes.vocab);
  const Tensor logits =
      result_of(evaluator, *defined, wanted, "end with a projection to 'vocab' channels");
  graph.set_output(kLogitsOutput, logits);
  if (const Graph live = prune(graph);
      has_input(live, kTargetsInput) || has_input(live, kTruthsInput)) {
    refuse_at(defined->place,
              "the logits depend on 'targets', which are the future; use them in 'loss' only");
  }
  check_causal(graph, logits.id);
  for (const char* name : {kCountsOrder, kCountsCache}) {
    if (reads_source(graph) && number_of(architecture, name, sizes).value_or(0) != 0)
      refuse_at(architecture.find(name)->place, "counts are for language models, with no encoder");
  }
  if (mode == Mode::inference && head == nullptr &&
      number_of(architecture, kCountsCache, sizes).value_or(0) > 0)
    add_final(graph, evaluator, per_token);

  // An encoder's targets lie along its source, and whoever asks for them later gets these.
  if (encodes) graph.input({kTargetsInput, InputKind::data, per_token, DType::int32});
  const Definition* const loss =
      mode == Mode::training ? architecture.find(head == nullptr ? "loss" : kTaskLoss) : nullptr;
  const Tensor own =
      loss != nullptr
          ? result_of(evaluator, *loss, per_token, "give one number for each token")
          : cross_entropy(logits, std::get<Tensor>(builtin_value("targets", evaluator)));
  graph.set_output(kLossOutput, add_effects(own, evaluator.effects()));
  return architecture.adapter ? with_adapter(std::move(graph), architecture.adapter) : prune(graph);
}

Trace trace_evaluation(const Architecture& architecture, const Sizes& sizes,
                       const std::string& pattern) {
  Trace trace;
  for (const Mode mode : {Mode::training, Mode::inference}) {
    Graph graph;
    Evaluator evaluator(architecture, sizes, mode, graph, &trace);
    for (const Definition& definition : architecture.definitions) {
      if (definition.name == "logits" || (definition.name == "loss" && mode == Mode::training))
        evaluator.value_of(definition);
    }
    const auto layers = evaluator.known_values().find(pattern);
    if (mode != Mode::training || layers == evaluator.known_values().end()) continue;
    if (const auto* const blocks = std::get_if<Pattern>(&layers->second)) {
      for (const Function& block : *blocks)
        trace.layers.push_back(block.defined != nullptr ? block.defined->name
                                                        : block.builtin->name);
    }
  }
  return trace;
}

Settings settings_of(const Architecture& architecture, const Sizes& sizes) {
  Graph graph;
  Evaluator evaluator(architecture, sizes, Mode::training, graph);
  Settings settings;
  // What the model never asks for may well be meaningless under its other settings.
  for (const Definition& definition : architecture.definitions) {
    // A task's loss needs the targets that only `lower` declares.
    if (is_entry_point(definition.name) && !sizes_a_run(definition) && definition.name != kTaskLoss)
      evaluator.value_of(definition);
  }
  for (const auto& [name, value] : evaluator.known_values()) {
    if (sizes_a_run(*architecture.find(name))) continue;
    if (const auto* const number = std::get_if<double>(&value)) settings.numbers[name] = *number;
    if (const auto* const text = std::get_if<std::string>(&value)) settings.texts[name] = *text;
    const bool is_text = is_training_text(name);
    if (is_training_setting(name) &&
        !(is_text ? settings.texts.contains(name) : settings.numbers.contains(name))) {
      refuse_at(architecture.find(name)->place,
                fmt::format("{} must be a {}", name, is_text ? "text" : "number"));
    }
  }
  return settings;
}

std::optional<double> number_of(const Architecture& architecture, std::string_view name,
                                const Sizes& sizes) {
  const Definition* const definition = architecture.find(name);
  if (definition == nullptr) return std::nullopt;
  Graph graph;
  const Value value = Evaluator(architecture, sizes, Mode::training, graph).value_of(*definition);
  const auto* const number = std::get_if<double>(&value);
  return number != nullptr ? std::optional(*number) : std::nullopt;
}

}  // namespace headway
