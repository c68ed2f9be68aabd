#include "backend/cuda/executable.h"

#include "backend/cuda/buffer.h"
#include "backend/cuda/steps/ordering.h"

namespace headway::cuda {
namespace {

class CudaExecutable final : public Executable {
 public:
  CudaExecutable(std::shared_ptr<Device> device, const Plan& plan, Bindings bindings)
      : device_(std::move(device)),
        bindings_(std::move(bindings)),
        schedule_(make_schedule(*device_, plan)),
        instructions_(plan.instructions.size()) {
    device_->reserve_arena(schedule_.arena_bytes);
    functions_ = device_->compiler.load(schedule_.kernels);
  }

  // The first run is queued step by step, as libraries set themselves up in their first call, which
  // a graph cannot record. Later runs replay a graph.
  void run() override {
    const Gpu& gpu = device_->gpu;
    find_addresses();
    try {
      if (!std::exchange(has_run_, true)) {
        for (size_t i = 0; i < schedule_.steps.size(); ++i) queue(i);
        return;
      }
      if (!graph_) graph_ = gpu.capture([&] { queue_side_by_side(); });
    } catch (const Error&) {
      gpu.finish();  // a library's failure may only be the echo of a kernel's fault
      throw;
    }
    gpu.check(gpu.driver.cuGraphLaunch(graph_.get(), gpu.stream()), "launching a graph");
  }

  std::vector<double> time_instructions() override {
    const Gpu& gpu = device_->gpu;
    find_addresses();
    std::vector<Owned<CUevent>> marks(schedule_.steps.size() + 1);
    for (Owned<CUevent>& mark : marks) mark = gpu.make_event(true);
    for (size_t i = 0; i < marks.size(); ++i) {
      gpu.record(marks[i].get(), gpu.stream());
      if (i < schedule_.steps.size()) queue(i);
    }
    gpu.finish();
    std::vector<double> seconds(instructions_);
    for (size_t i = 0; i < schedule_.steps.size(); ++i) {
      float milliseconds = 0;
      gpu.check(gpu.driver.cuEventElapsedTime(&milliseconds, marks[i].get(), marks[i + 1].get()),
                "timing a step");
      seconds[schedule_.steps[i].instruction] += milliseconds / 1e3;
    }
    return seconds;
  }

 private:
  void queue(size_t i) const {
    const Step& step = schedule_.steps[i];
    step.queue(pointers_[i], step.kernel < 0 ? nullptr : functions_[step.kernel]);
  }

  // In a graph, a step waits only for those whose memory it shares. Most are far too small to fill
  // the GPU alone.
  void queue_side_by_side() const {
    const Gpu& gpu = device_->gpu;
    std::vector<std::vector<CUgraphNode>> ends;
    for (const std::vector<int>& waits : find_waits(schedule_)) {
      std::vector<CUgraphNode> before;
      for (const int i : waits) before.insert(before.end(), ends[i].begin(), ends[i].end());
      gpu.continue_after(before);
      if (ends.size() < schedule_.steps.size()) queue(ends.size());
      ends.push_back(gpu.last_nodes());
    }
  }

  [[nodiscard]] Pointer address_of(const View& view) const {
    if (!view) return nullptr;
    const Memory& memory = schedule_.memories[view.memory];
    if (memory.name.empty()) return advanced(device_->arena(), memory.offset + view.offset);
    return advanced(dynamic_cast<CudaBuffer&>(*bindings_.at(memory.name)).data(), view.offset);
  }

  // Again whenever a larger plan has moved the arena.
  void find_addresses() {
    device_->gpu.enter();
    device_->reserve_arena(schedule_.arena_bytes);  // which one that did not fit has emptied
    if (resolved_arena_ == device_->arena()) return;
    resolved_arena_ = device_->arena();
    graph_.reset();
    pointers_.assign(schedule_.steps.size(), {});
    for (size_t i = 0; i < pointers_.size(); ++i) {
      for (const View& view : schedule_.steps[i].views) pointers_[i].push_back(address_of(view));
    }
  }

  std::shared_ptr<Device> device_;
  Bindings bindings_;
  Schedule schedule_;
  size_t instructions_;
  std::vector<CUfunction> functions_;
  std::vector<std::vector<Pointer>> pointers_;  // of each step's views
  std::optional<Pointer> resolved_arena_;
  bool has_run_ = false;
  Owned<CUgraphExec> graph_;
};

}  // namespace

std::unique_ptr<Executable> make_executable(const std::shared_ptr<Device>& device, const Plan& plan,
                                            const Bindings& bindings) {
  return std::make_unique<CudaExecutable>(device, plan, bindings);
}

}  // namespace headway::cuda
