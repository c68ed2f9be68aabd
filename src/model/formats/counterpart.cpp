#include "model/formats/counterpart.h"

#include <algorithm>

#include "arch/difference.h"
#include "base/fail.h"
#include "base/words.h"
#include "model/counts.h"

namespace headway::formats {
namespace {

// Of the logits, with the parameters' names and without how they start or learn. Nothing if the
// architecture cannot be built.
std::optional<uint64_t> function_of(const Architecture& architecture, const Sizes& sizes) {
  try {
    const Graph graph =
        keep_output(lower(architecture, sizes, Mode::inference), kLogitsOutput, true);
    Graph bare;
    rewrite(graph, bare, [&](NodeId id, const std::vector<Tensor>& /*copies*/) {
      if (graph[id].op != Op::input) return Tensor{};
      const Input& own = graph.input_of(id);
      return bare.input({.name = own.name,
                         .kind = own.kind,
                         .shape = own.shape,
                         .type = own.type,
                         .optimizer = own.name});
    });
    return structural_hash(bare);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

ModelFacts facts_of(const Model& model, Graph graph) {
  ModelFacts facts{
      {}, model.kind, settings_of(model.architecture, model.sizes(1)).numbers, model.context};
  for (const Input& input : graph.inputs()) {
    if (input.name == "positions") facts.positions = input.shape.rows();
  }
  for (NodeId id = 0; id < graph.size() && facts.epsilon == 0; ++id) {
    const Tensor root = graph.tensor(id);
    if (root.op() != Op::sqrt || root.operand(0).op() != Op::add) continue;
    facts.epsilon = root.operand(0).operand(0).constant().value_or(
        root.operand(0).operand(1).constant().value_or(0));
  }
  return facts;
}

struct Attempt {
  Counterpart counterpart;
  Architecture twin{};
  std::vector<std::string> unplaced{};  // parameters that the family has no name for
};

// Nothing if the family has no model of such sizes.
std::optional<Attempt> try_family(const Family& family, const ModelFacts& facts, const Model& model,
                                  const std::vector<Input>& parameters, const Adopt& adopt) {
  try {
    const nlohmann::json config = [&] {
      nlohmann::json own = family.describe(facts);
      own["model_type"] = family.type;
      return own;
    }();
    const Conversion conversion = family.convert(Config(kConfigFile, config));
    Attempt attempt{{family, config, conversion.origins}};
    for (const Input& parameter : parameters) {
      if (!conversion.origins.contains(parameter.name)) attempt.unplaced.push_back(parameter.name);
    }
    if (!attempt.unplaced.empty()) return attempt;
    Model twin = model;
    twin.architecture =
        with_definitions(load_architecture(conversion.preset), conversion.definitions);
    if (model.architecture.find(kTaskLogits) != nullptr)
      adopt(twin, model.kind, model.field<std::vector<std::string>>("labels"));
    attempt.twin = std::move(twin.architecture);
    return attempt;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

// Those of the model that would change what the twin computes.
std::vector<std::string> differing_definitions(const Model& model, const Architecture& twin) {
  const std::optional<uint64_t> own = function_of(twin, model.sizes(1));
  std::vector<std::string> names;
  for (const Definition& definition : model.architecture.definitions) {
    const Definition* const theirs = twin.find(definition.name);
    if (theirs == nullptr || definition.name.starts_with("train.") ||
        code_of(theirs) == code_of(&definition))
      continue;
    try {
      if (function_of(with_definitions(twin, code_of(&definition)), model.sizes(1)) == own)
        continue;
    } catch (const InputError&) {
      // On purpose: it uses a name that the twin lacks.
    }
    names.push_back(fmt::format("'{}'", definition.name));
  }
  return names;
}

[[noreturn]] void refuse_part(const Model& model, const std::vector<Attempt>& attempts) {
  if (attempts.empty())
    refuse("its architecture, {}, is of no family that transformers has", model.architecture.name);
  const Attempt& nearest = *std::ranges::min_element(
      attempts, {}, [](const Attempt& one) { return one.unplaced.size(); });
  const std::string_view type = nearest.counterpart.family.type;
  if (!nearest.unplaced.empty()) {
    refuse("{} has no counterpart in the nearest family, {}",
           is_head(nearest.unplaced[0]) ? "its head for the task"
                                        : "its parameter " + nearest.unplaced[0],
           type);
  }
  std::vector<std::string> fewest = differing_definitions(model, nearest.twin);
  for (const Attempt& other : attempts) {
    if (other.counterpart.family.type != type || !other.unplaced.empty()) continue;
    fewest = std::min(fewest, differing_definitions(model, other.twin),
                      [](const auto& a, const auto& b) { return a.size() < b.size(); });
  }
  refuse("its definition of {} has no counterpart in the nearest family, {}",
         fewest.empty() ? "'logits'" : join(fewest, " and "), type);
}

}  // namespace

std::string Counterpart::full_name(const std::string& tensor) const {
  const bool of_head = is_listed(
      "lm_head score classifier pre_classifier qa_outputs cls vocab_transform vocab_layer_norm "
      "vocab_projector final_logits_bias",
      tensor.substr(0, tensor.find('.')));
  return of_head ? tensor : std::string(family.prefix) + tensor;
}

Counterpart find_counterpart(Model model, const Adopt& adopt) {
  if (mixes_counts(model))
    refuse("its counts of n-grams and its cache of the document have no counterpart");
  model.architecture.adapter = {};
  const Graph graph = lower(model.architecture, model.sizes(1), Mode::inference);
  const std::optional<uint64_t> wanted = function_of(model.architecture, model.sizes(1));
  ModelFacts facts = facts_of(model, graph);
  std::vector<Family> families = all_families();
  std::ranges::stable_partition(
      families, [&](const Family& one) { return one.type == model.architecture.name; });
  std::vector<Attempt> attempts;
  for (const Family& family : families) {
    facts.type = family.type;
    for (const char* activation : {"silu", "gelu_new", "gelu", "relu"}) {
      facts.activation = activation;
      std::optional<Attempt> attempt =
          try_family(family, facts, model, parameters_of(graph), adopt);
      if (!attempt) continue;
      if (attempt->unplaced.empty() && function_of(attempt->twin, model.sizes(1)) == wanted)
        return attempt->counterpart;
      attempts.push_back(std::move(*attempt));
    }
  }
  refuse_part(model, attempts);
}

}  // namespace headway::formats
