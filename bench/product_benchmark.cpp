// The matrix product on the shapes that training and decoding meet, on one thread. Each is checked
// against a plain sum before it is timed. If oneDNN was found, `of_onednn` is the speed as a
// multiple of its own, taking turns with it.
#include <benchmark/benchmark.h>

#ifdef HEADWAY_ONEDNN
#include <dnnl.h>
#include <omp.h>
#endif

#include <cmath>
#include <vector>

#include "backend/cpu/cpu.h"
#include "backend/workspace.h"
#include "base/numbers.h"
#include "graph/ops.h"

namespace headway {
namespace {

enum class Form : uint8_t { forward, input_gradient, weight_gradient };

std::vector<float> fill(Program& program, const Input& input) {
  std::vector<float> values(input.shape.size());
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<float>(unit_interval(fold_in(0, i)) - 0.5);
  program.write(input.name, values);
  return values;
}

// c [m, n] from a sum over k.
void product(benchmark::State& state, Form form) {
  const int64_t m = state.range(0);
  const int64_t n = state.range(1);
  const int64_t k = state.range(2);
  const bool a_turned = form == Form::weight_gradient;
  const bool b_turned = form == Form::input_gradient;
  const Input a{"a", InputKind::data, a_turned ? Shape{{1, 1, k, m}} : Shape{{1, 1, m, k}}};
  const Input b{"b", InputKind::data, b_turned ? Shape{{1, 1, n, k}} : Shape{{1, 1, k, n}}};
  Graph graph;
  graph.set_output("c", a_turned ? outer(graph.input(a), graph.input(b), 1)
                                 : linear(graph.input(a), graph.input(b), b_turned));
  Workspace workspace(make_cpu_backend({.threads = 1}));
  Program program = workspace.load(make_plan(graph));
  const std::vector<float> left = fill(program, a);
  const std::vector<float> right = fill(program, b);

  program.run();
  double first = 0;
  for (int64_t i = 0; i < k; ++i) first += left[a_turned ? i * m : i] * right[b_turned ? i : i * n];
  if (std::abs(first - program.scalar("c")) > 1e-3) state.SkipWithError("the result is wrong");

#ifdef HEADWAY_ONEDNN
  omp_set_num_threads(1);
  std::vector<float> result(m * n);
  std::vector<double> ratios;
  for (const Stopwatch all; all.seconds() < 0.5;) {
    Stopwatch clock;
    dnnl_sgemm(a_turned ? 'T' : 'N', b_turned ? 'T' : 'N', m, n, k, 1, left.data(),
               a_turned ? m : k, right.data(), b_turned ? k : n, 0, result.data(), n);
    const double theirs = clock.lap();
    program.run();
    ratios.push_back(theirs / clock.lap());
  }
  if (std::abs(first - result[0]) > 1e-3) state.SkipWithError("oneDNN's result is wrong");
  state.counters["of_onednn"] = median_of(ratios);
#endif
  while (state.KeepRunning()) program.run();
  state.counters["FLOP/s"] = {count_flops(graph), benchmark::Counter::kIsIterationInvariantRate};
}

void layer_shapes(benchmark::internal::Benchmark* runs) {
  runs->Args({384, 128, 128})->Args({384, 512, 128})->Args({384, 128, 512});
  runs->Args({1024, 512, 512})
      ->Args({1024, 2048, 512})
      ->Args({1024, 512, 2048})
      ->Args({1, 2048, 512});
}

void weight_shapes(benchmark::internal::Benchmark* runs) {
  runs->Args({64, 128, 768})->Args({128, 256, 768})->Args({256, 128, 768});
  runs->Args({256, 512, 2048})->Args({512, 1024, 2048})->Args({1024, 512, 2048});
}

BENCHMARK_CAPTURE(product, forward, Form::forward)->Apply(layer_shapes);
BENCHMARK_CAPTURE(product, input_gradient, Form::input_gradient)->Apply(layer_shapes);
BENCHMARK_CAPTURE(product, weight_gradient, Form::weight_gradient)->Apply(weight_shapes);

}  // namespace
}  // namespace headway
