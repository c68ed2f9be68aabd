#include "backend/cuda/steps/ordering.h"

#include <algorithm>
#include <deque>
#include <numeric>

#include "compile/arena.h"

namespace headway::cuda {
namespace {

// Who has used each range of addresses since it was last written, the writer first.
class UseMap {
 public:
  // Adds to `waits` the steps that this use must follow.
  void use(int64_t begin, int64_t end, int step, bool writes, std::vector<int>& waits) {
    const auto first = cut_at(begin);
    const auto last = cut_at(end);
    for (auto range = first; range != last; ++range) {
      std::vector<int>& users = range->second;
      waits.insert(waits.end(), users.begin(), writes ? users.end() : users.begin() + 1);
      if (writes) users.clear();
      users.push_back(step);
    }
    if (writes) ranges_.erase(std::next(first), last);
  }

 private:
  using Ranges = std::map<int64_t, std::vector<int>>;

  Ranges::iterator cut_at(int64_t address) {
    return ranges_.try_emplace(address, std::prev(ranges_.upper_bound(address))->second).first;
  }

  Ranges ranges_{{0, {-1}}};
};

// Leaves out the waits that others imply.
void prune_waits(std::vector<std::vector<int>>& waits) {
  std::vector<std::vector<uint64_t>> behind(waits.size());  // a bit for each step
  for (size_t step = 0; step < waits.size(); ++step) {
    std::vector<uint64_t>& own = behind[step];
    own.resize(step / 64 + 1);
    own[step / 64] = uint64_t{1} << step % 64;
    std::ranges::sort(waits[step], std::greater());
    std::vector<int> needed;
    for (const int other : waits[step]) {
      if (other < 0 || (own[other / 64] >> other % 64 & 1U) != 0) continue;
      needed.push_back(other);
      std::ranges::transform(behind[other], own, own.begin(), std::bit_or());
    }
    waits[step] = needed;
  }
}

}  // namespace

void place_temporaries(Schedule& schedule, int64_t resting_bytes) {
  std::vector<Memory>& memories = schedule.memories;
  std::vector<int> uses(memories.size());
  const auto each_temporary = [&](const Step& step, const auto& visit) {
    for (const View& view : step.views) {
      if (view && memories[view.memory].name.empty()) visit(view.memory);
    }
  };
  for (const Step& step : schedule.steps) each_temporary(step, [&](int m) { ++uses[m]; });
  ArenaPlanner arena(kMemoryAlignment);
  std::vector<bool> placed(memories.size());
  std::deque<const Memory*> resting;
  int64_t held = 0;
  for (const Step& step : schedule.steps) {
    each_temporary(step, [&](int m) {
      if (!placed[m]) memories[m].offset = arena.take(memories[m].bytes);
      placed[m] = true;
    });
    each_temporary(step, [&](int m) {
      if (--uses[m] == 0) held += resting.emplace_back(&memories[m])->bytes;
    });
    for (; held > resting_bytes; resting.pop_front()) {
      arena.give_back(resting.front()->offset, resting.front()->bytes);
      held -= resting.front()->bytes;
    }
  }
  schedule.arena_bytes = arena.peak();
}

std::vector<std::vector<int>> find_waits(const Schedule& schedule) {
  const auto count = static_cast<int>(schedule.steps.size());
  std::vector<std::vector<int>> waits(count + 1);
  UseMap uses;
  for (int i = 0; i < count; ++i) {
    const Step& step = schedule.steps[i];
    for (const View& view : step.views) {
      if (!view) continue;
      // Each named buffer stands for one byte beyond the arena.
      const Memory& memory = schedule.memories[view.memory];
      const bool named = !memory.name.empty();
      const int64_t begin = named ? schedule.arena_bytes + view.memory : memory.offset;
      uses.use(begin, begin + (named ? 1 : memory.bytes), i,
               std::ranges::count(step.written, view) > 0, waits[i]);
    }
  }
  waits.back().resize(count);
  std::iota(waits.back().begin(), waits.back().end(), 0);
  prune_waits(waits);
  return waits;
}

}  // namespace headway::cuda
