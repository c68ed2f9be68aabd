#include "decode/engine.h"

#include <algorithm>

#include "base/fail.h"
#include "base/numbers.h"
#include "base/words.h"
#include "compile/decoding_step.h"
#include "graph/ops.h"

namespace headway {
namespace {

constexpr int64_t kScoredTokens = 8;
constexpr int64_t kTokensInAGrowth = 256;
constexpr const char* kCopyFromInput = "@copy_from";
constexpr const char* kCopyToInput = "@copy_to";
// Hypotheses mostly differ in their last few tokens, so few rows of a cache move in a step.
constexpr size_t kRowsInACopy = 64;

// The others are compiled when they are first asked for.
std::vector<Pass> usual_passes(const Graph& graph) {
  if (reads_source(graph)) return {Pass::step, Pass::copy};
  return {Pass::step, Pass::tail, Pass::prepare, Pass::remember};
}

Graph with_log_probabilities(Graph graph) {
  const Tensor logits = graph.tensor(graph.output(kLogitsOutput));
  const Tensor lowered = logits - row_max(logits);
  graph.clear_outputs();
  graph.set_output(kLogitsOutput, lowered - apply(Op::log, row_sum(apply(Op::exp, lowered))));
  return prune(graph);
}

Graph copying_caches_of(const Graph& step) {
  Graph graph;
  for (const NamedNode& update : step.updates()) {
    const auto rows = [&](const char* name) {
      return graph.input({name, InputKind::data, Shape{}.with(kHead, kRowsInACopy), DType::int32});
    };
    const Tensor cache = graph.input(*std::ranges::find(step.inputs(), update.name, &Input::name));
    const Tensor moved = gather(cache, rows(kCopyFromInput));
    graph.set_update(cache, put(cache, moved, rows(kCopyToInput)));
  }
  return graph;
}

}  // namespace

Plan inference_plan(Graph graph, const Workspace& workspace) {
  Plan made = make_plan(workspace.tune(std::move(graph)));
  made.steady_weights = true;
  return made;
}

Hoisted hoist_encoder(const Graph& lowered, std::string_view prefix) {
  return hoist(keep_output(lowered, kLogitsOutput, false), prefix,
               {kSourceInput, kSourceLengthInput});
}

Engine::Engine(const Architecture& architecture, const Sizes& sizes, Workspace& weights,
               int64_t chunk)
    : sizes_(sizes),
      chunk_(chunk),
      weights_(weights),
      graph_(lower(architecture, sizes, Mode::inference)) {
  if (reads_source(graph_)) {
    hoisted_ = hoist_encoder(graph_, "encoded/");
  } else {
    Graph reading = graph_ = keep_with_final(std::move(graph_), {kLogitsOutput});
    reading.clear_updates();
    hoisted_ = hoist(prune(reading), "decoder/", {kMemoryPrefix, kPastInput});
  }
  std::vector<const Plan*> plans;
  for (const Pass pass : usual_passes(graph_)) plans.push_back(&plan(pass));
  weights.check_memory(plans);
  for (const Input& parameter : parameters_of(graph_)) weights.buffer(parameter);
  weights_ = weights;
  for (const Input& input : plan(Pass::step).graph.inputs()) {
    if (weights.grows(input)) growth_ += input.shape.width() * bytes_per_element(input.type);
  }
}

int64_t Engine::tokens_in(Pass pass) const {
  switch (pass) {
    case Pass::step: return 1;
    case Pass::chunk: return std::min(sizes_.context, chunk_);
    case Pass::tail: return std::min(sizes_.context, ceil_div(chunk_, 4));
    case Pass::score: return std::min(sizes_.context, kScoredTokens);
    case Pass::remember: return sizes_.context;
    default: return 0;
  }
}

Graph Engine::graph_for(Pass pass) {
  if (pass == Pass::prepare) return hoisted_.prepare;
  if (pass == Pass::copy) return copying_caches_of(plan(Pass::step).graph);
  if (pass == Pass::remember) {
    Graph updating = graph_;
    updating.clear_outputs();
    return prune(updating);
  }
  Graph step = derive_decoding_step(hoisted_.rest, tokens_in(pass));
  if (pass == Pass::chunk || pass == Pass::tail) return keep_with_final(std::move(step), {});
  return reads_source(graph_) ? with_log_probabilities(std::move(step)) : std::move(step);
}

const Plan& Engine::plan(Pass pass) {
  std::optional<Plan>& made = plans_[static_cast<size_t>(pass)];
  if (!made) made = inference_plan(graph_for(pass), weights_);
  return *made;
}

Rows::Rows(std::shared_ptr<Engine> engine)
    : engine_(std::move(engine)), workspace_(engine_->weights_) {
  if (engine_->growth_ == 0) workspace_.check_memory({&engine_->plan(Pass::step)});
  program(Pass::step);
}

Program& Rows::program(Pass pass) {
  Program& loaded = programs_[static_cast<size_t>(pass)];
  if (!loaded.executable) loaded = workspace_.load(engine_->plan(pass));
  return loaded;
}

void Rows::give(Pass pass, std::span<const int32_t> tokens, std::span<const int32_t> positions) {
  if (const int64_t end = positions[0] + std::ssize(tokens); engine_->growth_ > 0 && end > room_) {
    const int64_t room = round_up(end, kTokensInAGrowth);
    const int64_t needed = (room - room_) * engine_->growth_;
    if (needed > workspace_.backend().free_bytes()) {
      fail("there is no memory for the {} that the caches need to hold more than {} tokens",
           format_bytes(static_cast<double>(needed)), room_);
    }
    room_ = room;
  }
  program(pass).write(kTokensInput, tokens);
  program(pass).write(kPositionInput, positions);
}

void Rows::run(Pass pass, std::span<Rows* const> all) {
  std::vector<Executable*> programs;
  for (Rows* const rows : all) programs.push_back(rows->program(pass).executable.get());
  if (!programs.empty()) programs[0]->run_with(std::span(programs).subspan(1));
}

void Rows::copy_cached(std::span<const int32_t> from, std::span<const int32_t> to) {
  Program& copy = program(Pass::copy);
  for (size_t first = 0; first < from.size(); first += kRowsInACopy) {
    for (const auto& [name, rows] : {std::pair{kCopyFromInput, from}, {kCopyToInput, to}}) {
      std::vector<int32_t> part(kRowsInACopy, -1);
      std::copy_n(&rows[first], std::min(kRowsInACopy, rows.size() - first), part.begin());
      copy.write(name, part);
    }
    copy.run();
  }
}

}  // namespace headway
