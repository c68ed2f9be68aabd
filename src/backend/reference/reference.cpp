#include "backend/reference/reference.h"

#include <algorithm>

#include "base/fail.h"
#include "base/machine.h"

namespace headway {
namespace {

struct ReferenceBuffer final : Buffer {
  explicit ReferenceBuffer(int64_t elements) : values(elements) {}

  void write(std::span<const float> from, int64_t offset) override {
    std::ranges::copy(from, values.begin() + offset);
  }
  void write(std::span<const int32_t> from) override { std::ranges::copy(from, values.begin()); }
  void read(std::span<float> to, int64_t offset) const override {
    for (float& value : to) value = static_cast<float>(values[offset++]);
  }

  std::vector<double> values;
};

class ReferenceExecutable final : public Executable {
 public:
  ReferenceExecutable(Graph graph, Bindings bindings)
      : graph_(std::move(graph)), bindings_(std::move(bindings)) {}

  void run() override {
    NamedValues inputs;
    for (const Input& input : graph_.inputs()) inputs[input.name] = values_of(input.name);
    for (auto& [name, values] : evaluate_reference(graph_, inputs))
      values_of(name) = std::move(values);
  }

  std::vector<double> time_instructions() override {
    refuse("the reference back end has no kernels to profile; use --device cpu");
  }

 private:
  std::vector<double>& values_of(const std::string& name) {
    return dynamic_cast<ReferenceBuffer&>(*bindings_.at(name)).values;
  }

  Graph graph_;
  Bindings bindings_;
};

class ReferenceBackend final : public Backend {
 public:
  [[nodiscard]] std::string description() const override { return "float64 reference"; }
  [[nodiscard]] int parallelism() const override { return 1; }
  [[nodiscard]] bool has_kernel(const Composite& /*composite*/,
                                Precision /*precision*/) const override {
    return false;
  }
  [[nodiscard]] int64_t free_bytes() const override { return available_memory(); }

  [[nodiscard]] int64_t working_bytes(const Plan& plan,
                                      const Bindings& /*allocated*/) const override {
    int64_t elements = 0;
    for (NodeId id = 0; id < plan.graph.size(); ++id) elements += plan.graph[id].shape.size();
    return elements * int64_t{sizeof(double)};
  }

  [[nodiscard]] bool has_precision(Precision precision) const override {
    return precision == Precision::float32;
  }
  [[nodiscard]] Precision fastest_precision() const override { return Precision::float32; }
  // Rough figures, as nobody runs it for speed.
  [[nodiscard]] double measure_flops(Precision /*precision*/) const override { return 1e9; }
  [[nodiscard]] double measure_reading(int64_t /*bytes*/) const override {
    refuse("the reference back end is not timed against memory; use --device cpu");
  }

  std::shared_ptr<Buffer> allocate(int64_t elements, DType /*type*/) override {
    return std::make_shared<ReferenceBuffer>(elements);
  }

  std::unique_ptr<Executable> load(const Plan& plan, const Bindings& bindings) override {
    if (std::ranges::count(plan.instructions, Op::exchange, &Instruction::op) > 0)
      refuse("the reference back end runs on one rank only; use --device cpu");
    return std::make_unique<ReferenceExecutable>(plan.graph, bindings);
  }
};

}  // namespace

std::shared_ptr<Backend> make_reference_backend() { return std::make_shared<ReferenceBackend>(); }

}  // namespace headway
