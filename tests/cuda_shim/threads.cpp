// Runs a kernel's threads as fibers. One warp runs as far as it can before the next starts, and
// the order turns round from block to block, so a missing barrier gives wrong numbers.
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "shim.h"

namespace shim {
namespace {

constexpr unsigned kWarp = 32;
constexpr size_t kStackBytes = 256 << 10;

enum class State : uint8_t { ready, at_warp, at_block, ended };

// The compiler's own jumps, as swapcontext makes a system call each time.
using Jump = std::array<void*, 5>;

struct Fiber {
  Jump place{};
  std::unique_ptr<char[]> stack{new char[kStackBytes]};  // NOLINT(*-avoid-c-arrays)
};

struct Thread {
  State state = State::ready;
  Fiber* fiber = nullptr;
  unsigned brought = 0;
};

struct Block {
  Hooks hooks{};
  Entry entry = nullptr;
  void** parameters = nullptr;
  std::vector<Thread> threads;
  std::array<unsigned, kWarp> shared{};  // at the last meeting of a warp
  Jump scheduler{};
  std::vector<std::unique_ptr<Fiber>> fibers;
  std::vector<Fiber*> idle;
};

Block block;

[[gnu::noinline]] void jump_to(Jump& place) { __builtin_longjmp(place.data(), 1); }

// Through a pointer, or the compiler would assume which registers and memory it leaves alone.
void (*volatile const switch_to)(Jump&, Jump&) = [](Jump& from, Jump& to) {
  if (__builtin_setjmp(from.data()) == 0) jump_to(to);
};

void pause(State state) {
  Thread& own = block.threads[block.hooks.thread.x];
  own.state = state;
  switch_to(own.fiber->place, block.scheduler);
}

void run_threads() {
  for (;;) {
    block.entry(&block.hooks, block.parameters);
    block.idle.push_back(block.threads[block.hooks.thread.x].fiber);
    pause(State::ended);
  }
}

void (*volatile const start_fiber)(Thread&) = [](Thread& thread) {
  thread.fiber = block.fibers.emplace_back(std::make_unique<Fiber>()).get();
  ucontext_t context{};
  getcontext(&context);
  context.uc_stack = {.ss_sp = thread.fiber->stack.get(), .ss_flags = 0, .ss_size = kStackBytes};
  makecontext(&context, run_threads, 0);
  if (__builtin_setjmp(block.scheduler.data()) == 0) setcontext(&context);
};

void resume(unsigned number) {
  block.hooks.thread.x = number;
  Thread& thread = block.threads[number];
  if (thread.fiber == nullptr) {
    if (block.idle.empty()) return start_fiber(thread);
    thread.fiber = block.idle.back();
    block.idle.pop_back();
  }
  switch_to(block.scheduler, thread.fiber->place);
}

// Until all of it has ended, or is at the block's barrier.
void run_warp(unsigned first, bool backwards) {
  const unsigned lanes = std::min(kWarp, block.hooks.block_size.x - first);
  for (;;) {
    unsigned meeting = 0;
    for (unsigned i = 0; i < lanes; ++i) {
      const unsigned number = first + (backwards ? lanes - 1 - i : i);
      resume(number);
      meeting += block.threads[number].state == State::at_warp ? 1 : 0;
    }
    if (meeting == 0) return;
    if (meeting != kWarp) require(false, "all 32 lanes must come to a warp's shuffle");
    for (unsigned i = 0; i < kWarp; ++i) block.shared[i] = block.threads[first + i].brought;
  }
}

void run_block(bool backwards) {
  const unsigned size = block.hooks.block_size.x;
  const unsigned warps = (size + kWarp - 1) / kWarp;
  block.threads.assign(size, {});
  for (;;) {
    for (unsigned i = 0; i < warps; ++i)
      run_warp((backwards ? warps - 1 - i : i) * kWarp, backwards);
    const auto ended = std::ranges::count(block.threads, State::ended, &Thread::state);
    if (ended == size) return;
    if (ended > 0) require(false, "all of a block's threads must come to its barrier");
  }
}

}  // namespace

void run_grid(Entry entry, unsigned blocks, unsigned block_threads, void** parameters) {
  static unsigned launches = 0;
  block.entry = entry;
  block.parameters = parameters;
  block.hooks.block_size.x = block_threads;
  block.hooks.meet_block = [] { pause(State::at_block); };
  block.hooks.meet_warp = [](unsigned brought) -> const unsigned* {
    block.threads[block.hooks.thread.x].brought = brought;
    pause(State::at_warp);
    return block.shared.data();
  };
  const bool backwards = ++launches % 2 == 0;
  for (unsigned i = 0; i < blocks; ++i) {
    block.hooks.block.x = backwards ? blocks - 1 - i : i;
    run_block((launches + i) % 3 == 0);
  }
}

}  // namespace shim
