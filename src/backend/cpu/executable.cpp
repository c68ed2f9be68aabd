#include "backend/cpu/executable.h"

#include "backend/cpu/panel_buffer.h"
#include "backend/cpu/stages.h"
#include "base/machine.h"

namespace headway::cpu {
namespace {

size_t weights_operand(const Instruction& instruction) {
  return instruction.op == Op::gather ? 0 : 1;
}

struct StoredWeights {
  const StoredPanels* panels = nullptr;
  bool turned = false;  // the instruction multiplies by their transpose
};

// The instruction's weights, if they are held in panels that it can read.
StoredWeights stored_weights(const Plan& plan, const Instruction& instruction,
                             const Bindings& bindings) {
  const Op op = instruction.op;
  if (op != Op::linear && op != Op::head_loss && op != Op::head_gradient && op != Op::gather)
    return {};
  const Operand& weights = instruction.inputs[weights_operand(instruction)];
  const auto found = bindings.find(plan.buffers[weights.buffer].name);
  const auto* const held =
      found == bindings.end() ? nullptr : dynamic_cast<const PanelBuffer*>(found->second.get());
  if (held == nullptr) return {};
  const WeightMatrix& matrix = held->matrix();
  if (weights.shape.dims != Index{1, 1, matrix.rows(), matrix.width()}) return {};
  if (matrix.transposed == (op == Op::gather || instruction.attributes.transposed))
    return {&held->panels()};
  if (op != Op::linear) return {};
  return is_quantised(matrix.storage) ? StoredWeights{&held->turned()}
                                      : StoredWeights{&held->panels(), true};
}

// Other weights of a product, if the plan leaves them alone and wants them packed in advance.
std::optional<WeightShape> steady_weights(const Plan& plan, const Instruction& instruction,
                                          const Bindings& bindings) {
  if (!plan.steady_weights || instruction.op != Op::linear ||
      stored_weights(plan, instruction, bindings).panels != nullptr)
    return std::nullopt;
  const Operand& weights = instruction.inputs[1];
  const std::string& name = plan.buffers[weights.buffer].name;
  const auto input = std::ranges::find(plan.graph.inputs(), name, &Input::name);
  if (input == plan.graph.inputs().end() || input->shape.dims != weights.shape.dims ||
      weights.shape[1] != 1 || std::ranges::count(plan.graph.updates(), name, &NamedNode::name) > 0)
    return std::nullopt;
  return WeightShape{instruction.inputs[0].shape.width(), instruction.outputs[0].shape.width(),
                     instruction.attributes.transposed};
}

Task prepare(const Plan& plan, const Instruction& instruction, const Bindings& bindings,
             const Teams& teams) {
  const auto [stored, turned] = stored_weights(plan, instruction, bindings);
  const Team& team = teams.products;
  if (instruction.is_region()) return prepare_region(instruction, team);
  if (stored != nullptr && instruction.op == Op::linear) {
    // Only the team's ordinary product rounds to bfloat16.
    return turned || (plan.precision == Precision::bfloat16 && !is_quantised(stored->storage))
               ? prepare_expanding_product(instruction, team, *stored, turned)
               : prepare_panel_product(instruction, team, stored->storage);
  }
  if (steady_weights(plan, instruction, bindings))
    return prepare_panel_product(instruction, team, Storage::f32);
  if (stored != nullptr && instruction.op == Op::gather)
    return prepare_stored_gather(instruction, team, *stored);
  switch (instruction.op) {
    case Op::linear:
    case Op::outer:
    case Op::scores:
    case Op::mix:
    case Op::spread: return prepare_product(instruction, team);
    case Op::attention:
    case Op::attention_gradient: return prepare_attention(instruction, team);
    case Op::head_loss:
    case Op::head_gradient: return prepare_head(instruction, team, stored);
    case Op::join:
    case Op::scan: return prepare_sequence(instruction, team);
    case Op::nearest:
    case Op::hash_pairs:
    case Op::first_alike:
    case Op::route: return prepare_choice(instruction, teams.exact);
    case Op::expert_linear:
    case Op::expert_outer: return prepare_experts(instruction, team);
    case Op::exchange:
    case Op::exchange_wait: return prepare_exchange(instruction, team, *teams.cluster);
    default: return prepare_indexing(instruction, team);
  }
}

// A plan's tasks, and the layout of its working memory: the arena, the scratch that a task's
// threads share, then each thread's own.
struct Prepared {
  Prepared(const Plan& plan, const Bindings& bindings, const Teams& teams)
      : arena(plan.arena_bytes / int64_t{sizeof(float)}), threads(teams.exact.threads) {
    for (const Instruction& instruction : plan.instructions) {
      tasks.push_back(prepare(plan, instruction, bindings, teams));
      stacked = std::max(stacked, round_up(tasks.back().stacked_scratch, kSlack));
      own = std::max(own, round_up(tasks.back().thread_scratch, kSlack) + kSlack);
    }
    stages = plan_stages(plan, tasks, teams.exact.threads);
    shared = stages.shared_scratch;
  }

  [[nodiscard]] int64_t floats() const { return arena + shared + threads * own; }

  std::vector<Task> tasks;
  Stages stages;
  int64_t arena;
  int64_t threads;
  int64_t shared = 0;
  int64_t stacked = 0;
  int64_t own = 0;
};

class CpuExecutable final : public Executable {
 public:
  CpuExecutable(const Plan& plan, Bindings bindings, const Teams& teams,
                std::shared_ptr<Memory> working)
      : prepared_(plan, bindings, teams),
        team_(teams.exact),
        cluster_(teams.cluster),
        bindings_(std::move(bindings)),
        working_(std::move(working)) {
    if (working_->size() < prepared_.floats()) working_->reset(prepared_.floats());
    for (const Instruction& instruction : plan.instructions) {
      if (const auto shape = steady_weights(plan, instruction, bindings_))
        packed_.push_back(
            {&named(plan.buffers[instruction.inputs[1].buffer].name), *shape, places_.size() + 1});
      const StoredPanels* const stored = stored_weights(plan, instruction, bindings_).panels;
      first_operands_.push_back(places_.size());
      for (const auto* operands : {&instruction.inputs, &instruction.outputs}) {
        for (const Operand& operand : *operands) {
          const bool is_stored =
              stored != nullptr && &operand == &instruction.inputs[weights_operand(instruction)];
          places_.push_back(is_stored ? Place{reinterpret_cast<float*>(stored->data)}
                                      : place_of(plan, operand));
        }
        first_operands_.push_back(places_.size());
      }
    }
    pointers_.resize(places_.size());
    for (const NamedNode& update : plan.graph.updates()) updated_.push_back(&named(update.name));
  }

  void run() override {
    run_each(prepared_.stages.list.size(),
             [&](size_t number, float* shared, PoisonedArena& poisoned) {
               const Stage& stage = prepared_.stages.list[number];
               for (const int task : stage.tasks) allow_operands(task, poisoned);
               poisoned.open();
               run_stage(stage, shared);
             });
  }

  // They go through the tasks in step, each with an arena of its own.
  void run_with(std::span<Executable* const> others) override {
    if (others.empty()) return run();
    std::vector<CpuExecutable*> all = {this};
    for (Executable* const other : others) all.push_back(&dynamic_cast<CpuExecutable&>(*other));
    const int64_t arena = round_up(prepared_.arena, kSlack) + kSlack;
    const int64_t shared = std::max(prepared_.shared, std::ssize(all) * prepared_.stacked + kSlack);
    const int64_t floats = std::ssize(all) * arena + shared + prepared_.threads * prepared_.own;
    if (working_->size() < floats) working_->reset(floats);
    for (int64_t i = 0; i < std::ssize(all); ++i) all[i]->resolve(working_->data() + i * arena);

    float* const scratch = working_->data() + std::ssize(all) * arena;
    const FlushDenormals flush;
    PoisonedArena poisoned({working_->data(), scratch});
    // Between two products, each thread takes whole programs, if that leaves few idle.
    const std::vector<Task>& tasks = prepared_.tasks;
    const bool by_program = 2 * std::ssize(all) > team_.threads;
    for (size_t first = 0, end = 0; first < tasks.size(); first = end) {
      while (by_program && end < tasks.size() && tasks[end].self_contained) ++end;
      const bool side_by_side = end > first;
      end = std::max(end, first + 1);
      for (size_t number = first; number < end; ++number) {
        for (const CpuExecutable* const one : all) one->allow_operands(number, poisoned);
      }
      poisoned.open();
      if (side_by_side) {
        run_side_by_side(all, first, end, scratch + shared);
      } else {
        run_stacked(all, first, scratch, scratch + shared);
      }
      poisoned.close();
    }
    for (const CpuExecutable* const one : all) one->note_updates();
  }

  std::vector<double> time_instructions() override {
    std::vector<double> seconds;
    seconds.reserve(prepared_.tasks.size());
    Stopwatch clock;
    run_each(prepared_.tasks.size(), [&](size_t number, float* shared, PoisonedArena& poisoned) {
      allow_operands(number, poisoned);
      poisoned.open();
      run_task(team_, prepared_.tasks[number], frame_of(number, shared, shared + prepared_.shared));
      seconds.push_back(clock.lap());
    });
    return seconds;
  }

 private:
  struct Place {
    float* fixed = nullptr;
    int64_t offset = -1;  // in the arena
    size_t floats = 0;    // there
  };

  struct PackedOperand {
    CpuBuffer* buffer;
    WeightShape shape;
    size_t place;
  };

  void resolve(float* arena) {
    if (arena != resolved_arena_) {  // it moves when a larger plan is loaded
      std::ranges::transform(places_, pointers_.begin(), [&](const Place& place) {
        return place.offset < 0 ? place.fixed : arena + place.offset;
      });
      resolved_arena_ = arena;
    }
    for (const auto& [buffer, shape, place] : packed_)
      pointers_[place] = buffer->packed(shape, team_);
  }

  [[nodiscard]] Frame frame_of(size_t task, float* shared, float* own) const {
    const std::span<float* const> pointers = pointers_;
    const size_t* const first = &first_operands_[3 * task];
    return {.inputs = pointers.subspan(first[0], first[1] - first[0]),
            .outputs = pointers.subspan(first[1], first[2] - first[1]),
            .shared = shared,
            .own = own,
            .own_floats = prepared_.own};
  }

  void run_side_by_side(std::span<CpuExecutable* const> all, size_t first, size_t end,
                        float* scratch) const {
    const int parts = std::min(team_.threads, static_cast<int>(all.size()));
    in_parallel(team_.threads, parts, [&](int part) {
      for (size_t i = part; i < all.size(); i += parts) {
        for (size_t task = first; task < end; ++task) {
          run_task(team_, all[i]->prepared_.tasks[task],
                   all[i]->frame_of(task, nullptr, scratch).of_thread(part));
        }
      }
    });
  }

  // Or else one after another.
  void run_stacked(std::span<CpuExecutable* const> all, size_t number, float* shared,
                   float* own) const {
    std::vector<Frame> frames;
    for (const CpuExecutable* const one : all) frames.push_back(one->frame_of(number, shared, own));
    const auto has_same_weights = [&](const Frame& frame) {
      return frame.inputs[1] == frames[0].inputs[1];
    };
    const Task& task = prepared_.tasks[number];
    if (task.run_stacked && std::ranges::all_of(frames, has_same_weights))
      return task.run_stacked(frames);
    for (size_t i = 0; i < all.size(); ++i)
      run_task(team_, all[i]->prepared_.tasks[number], frames[i]);
  }

  void allow_operands(size_t task, PoisonedArena& poisoned) const {
    for (size_t i = first_operands_[3 * task]; i < first_operands_[3 * task + 2]; ++i) {
      if (places_[i].offset >= 0) poisoned.allow({pointers_[i], places_[i].floats});
    }
  }

  void note_updates() const {
    for (CpuBuffer* const buffer : updated_) buffer->changed();
  }

  void run_stage(const Stage& stage, float* shared) const {
    float* const own = shared + prepared_.shared;
    if (stage.parts.empty())
      return prepared_.tasks[stage.tasks[0]].lead(frame_of(stage.tasks[0], shared, own));
    const auto run_part = [&](int64_t item, int thread) {
      const auto [number, part, sums] = stage.parts[item];
      const Task& task = prepared_.tasks[number];
      const Frame frame = frame_of(number, shared + prepared_.stages.shared_offsets[number], own);
      (sums ? task.sum : task.pass).run(frame.of_thread(thread), part);
    };
    if (stage.starts.empty()) {
      for (int64_t item = 0; item < std::ssize(stage.parts); ++item) run_part(item, 0);
      return;
    }
    share_items(
        team_.threads,
        [&](int thread) {
          return Range{stage.starts[thread], stage.starts[thread + 1]};
        },
        run_part);
  }

  // Calls body(number, the shared scratch, the arena to open) for each number below `count`.
  template <typename Body>
  void run_each(size_t count, const Body& body) {
    resolve(working_->data());
    const FlushDenormals flush;
    float* const shared = working_->data() + prepared_.arena;
    // An exchange between ranks uses its buffer while other instructions run.
    PoisonedArena poisoned({working_->data(), cluster_->size() > 1 ? working_->data() : shared});
    for (size_t number = 0; number < count; ++number) {
      body(number, shared, poisoned);
      poisoned.close();
      cluster_->advance_exchanges();
    }
    note_updates();
  }

  [[nodiscard]] CpuBuffer& named(const std::string& name) const {
    Buffer& buffer = *bindings_.at(name);
    if (const auto* const held = dynamic_cast<const PanelBuffer*>(&buffer)) return held->expanded();
    return dynamic_cast<CpuBuffer&>(buffer);
  }

  [[nodiscard]] Place place_of(const Plan& plan, const Operand& operand) const {
    if (operand.buffer == kNoBuffer) return {};
    const PlanBuffer& buffer = plan.buffers[operand.buffer];
    if (buffer.name.empty())
      return {.offset = buffer.offset / int64_t{sizeof(float)},
              .floats = buffer.bytes / sizeof(float)};
    return {.fixed = named(buffer.name).data()};
  }

  Prepared prepared_;
  Team team_;
  std::shared_ptr<const Cluster> cluster_;
  Bindings bindings_;
  std::shared_ptr<Memory> working_;
  std::vector<Place> places_;
  std::vector<float*> pointers_;
  std::vector<PackedOperand> packed_;
  std::vector<CpuBuffer*> updated_;
  std::vector<size_t> first_operands_;  // three for each task: inputs, outputs, end
  float* resolved_arena_ = nullptr;
};

}  // namespace

int64_t working_floats(const Plan& plan, const Bindings& allocated, const Teams& teams) {
  std::map<std::pair<int, bool>, int64_t> packed;
  for (const Instruction& instruction : plan.instructions) {
    if (const auto weights = steady_weights(plan, instruction, allocated))
      packed[{instruction.inputs[1].buffer, weights->transposed}] = weights->packed_floats();
  }
  int64_t floats = Prepared(plan, allocated, teams).floats();
  for (const auto& [weights, size] : packed) floats += size;
  return floats;
}

std::unique_ptr<Executable> make_executable(const Plan& plan, const Bindings& bindings,
                                            const Teams& teams, std::shared_ptr<Memory> working) {
  return std::make_unique<CpuExecutable>(plan, bindings, teams, std::move(working));
}

}  // namespace headway::cpu
