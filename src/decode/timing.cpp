#include "decode/timing.h"

#include <algorithm>
#include <deque>
#include <functional>
#include <set>

#include "base/machine.h"
#include "decode/pair_rows.h"
#include "decode/text_row.h"
#include "model/weights.h"

namespace headway {
namespace {

int64_t bytes_of_matrices(const Graph& graph) {
  std::set<NodeId> counted;
  int64_t bytes = 0;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const bool chooses = node.op == Op::expert_linear;
    if ((node.op != Op::linear && !chooses) || !counted.insert(node.operands[1]).second) continue;
    const Shape& weights = graph[node.operands[1]].shape;
    bytes += weights.size() / (chooses ? weights[1] : 1) * int64_t{sizeof(float)};
  }
  return bytes;
}

// Each reads or writes a text once, and gives the seconds for each of its tokens.
using TimedPass = std::function<double()>;

double time_feeding(const Sizes& sizes, Stopwatch clock, const std::function<void(TokenId)>& feed) {
  const int64_t tokens = std::clamp<int64_t>(sizes.context - 1, 1, 512);
  for (int64_t i = 0; i < tokens; ++i) feed(static_cast<TokenId>(i % sizes.vocab));
  return clock.seconds() / static_cast<double>(tokens);
}

TimedPass language_pass(const Architecture& architecture, const Sizes& sizes,
                        Workspace& workspace) {
  return [sizes, rows = std::make_shared<TextRow>(
                     std::make_shared<Engine>(architecture, sizes, workspace))] {
    rows->reset();
    rows->feed(std::array{0});  // this one also prepares the weights
    return time_feeding(sizes, {}, [&](TokenId token) { rows->feed(std::array{token}); });
  };
}

TimedPass translating_pass(const Architecture& architecture, const Sizes& sizes,
                           Workspace& workspace) {
  return [sizes, rows = std::make_shared<PairRows>(architecture, sizes, workspace)] {
    const Stopwatch clock;
    rows->start(std::array{std::vector<TokenId>(sizes.source_steps())});
    return time_feeding(sizes, clock, [&](TokenId token) { rows->feed(std::array{token}); });
  };
}

// As a classifier would run it: with the losses of no token.
TimedPass encoding_pass(const Graph& graph, const Sizes& sizes, Workspace& workspace) {
  const Plan plan = inference_plan(keep_output(graph, kLossOutput, false), workspace);
  workspace.check_memory({&plan});
  const auto program = std::make_shared<Program>(workspace.load(plan));
  program->write(kTargetsInput, std::vector<TokenId>(sizes.context, -1));
  program->write(kSourceLengthInput, std::array{static_cast<int32_t>(sizes.context)});
  return [sizes, program] {
    const Stopwatch clock;
    program->run();
    static_cast<void>(program->scalar(kLossOutput));
    return clock.seconds() / static_cast<double>(sizes.context);
  };
}

class DecodingTimer {
 public:
  DecodingTimer(const Architecture& architecture, const Sizes& sizes,
                const std::shared_ptr<Backend>& backend)
      : workspace_(backend) {
    const Graph graph = lower(architecture, sizes, Mode::inference);
    pass_ = is_encoder(graph)     ? encoding_pass(graph, sizes, workspace_)
            : reads_source(graph) ? translating_pass(architecture, sizes, workspace_)
                                  : language_pass(architecture, sizes, workspace_);
    initialise(workspace_, parameters_of(graph), 0);
    weight_bytes_ = bytes_of_matrices(keep_output(graph, kLogitsOutput, true));
  }

  void time_pass() { times_.push_back(pass_()); }
  [[nodiscard]] DecodingTime result() const { return {median_of(times_), weight_bytes_}; }

 private:
  Workspace workspace_;
  TimedPass pass_;
  int64_t weight_bytes_ = 0;
  std::vector<double> times_;
};

}  // namespace

DecodingTime time_decoding(const Architecture& architecture, const Sizes& sizes, int64_t passes,
                           const std::shared_ptr<Backend>& backend) {
  DecodingTimer timer(architecture, sizes, backend);
  for (int64_t pass = 0; pass < passes; ++pass) timer.time_pass();
  return timer.result();
}

std::vector<double> time_decoding_in_turns(const std::vector<Decodable>& models,
                                           const std::shared_ptr<Backend>& backend) {
  constexpr int kFewestRounds = 3;
  constexpr int kMostRounds = 21;
  std::deque<DecodingTimer> timers;
  for (const auto& [architecture, sizes] : models)
    timers.emplace_back(architecture, sizes, backend);
  const Stopwatch clock;
  for (int round = 0; round < (clock.seconds() < 1 ? kMostRounds : kFewestRounds); ++round) {
    for (DecodingTimer& timer : timers) timer.time_pass();
  }
  std::vector<double> seconds;
  seconds.reserve(timers.size());
  for (const DecodingTimer& timer : timers) seconds.push_back(timer.result().token_seconds);
  return seconds;
}

}  // namespace headway
