// Sharing work among threads. The split depends only on sizes and the thread count, so a run
// repeats bit for bit.
#pragma once

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <optional>
#include <span>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include "base/machine.h"
#include "base/numbers.h"

namespace headway::cpu {

// Treats denormal numbers as zero on this thread for as long as it lives. They cost up to a hundred
// cycles each, and decaying optimiser moments are full of them.
class FlushDenormals {
 public:
  FlushDenormals() : saved_(mode()) { set_mode(saved_ | kFlushBits); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals() { set_mode(saved_); }

 private:
#if defined(__x86_64__)
  static constexpr uint64_t kFlushBits = 0x8040;
  static uint64_t mode() { return _mm_getcsr(); }
  static void set_mode(uint64_t bits) { _mm_setcsr(bits); }
#elif defined(__aarch64__)
  static constexpr uint64_t kFlushBits = 1U << 24U;
  static uint64_t mode() {
    uint64_t bits = 0;
    asm volatile("mrs %0, fpcr" : "=r"(bits));
    return bits;
  }
  static void set_mode(uint64_t bits) { asm volatile("msr fpcr, %0" : : "r"(bits)); }
#else
  static constexpr uint64_t kFlushBits = 0;
  static uint64_t mode() { return 0; }
  static void set_mode(uint64_t /*bits*/) {}
#endif
  uint64_t saved_;
};

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  [[nodiscard]] int64_t size() const { return end - begin; }
};

// Part `part` of `parts` of [0, count), cut at multiples of `unit`.
inline Range share_of(int64_t count, int64_t part, int64_t parts, int64_t unit = 1) {
  const int64_t units = ceil_div(count, unit);
  return {std::min(count, units * part / parts * unit),
          std::min(count, units * (part + 1) / parts * unit)};
}

// How many threads are worth waking for `cycles` of work that comes in `pieces`.
inline int useful_threads(int threads, int64_t pieces, double cycles) {
  constexpr double kCyclesPerThread = 4000;
  const double most = std::min(static_cast<double>(pieces), cycles / kCyclesPerThread);
  return static_cast<int>(std::clamp<double>(most, 1, threads));
}

// How many parts to cut that work into. A large job gets a few for each thread, so that one which
// falls behind can be helped.
inline int useful_parts(int threads, int64_t pieces, double cycles) {
  constexpr double kCyclesPerPart = 200'000;
  const double each = std::min(static_cast<double>(pieces), cycles / kCyclesPerPart) / threads;
  return threads > 1 && each >= 2 ? threads * static_cast<int>(std::min(each, 8.0))
                                  : useful_threads(threads, pieces, cycles);
}

// While a thread has one of these, it times the teams that the thread leads.
class TeamWatch {
 public:
  TeamWatch() { current = this; }
  TeamWatch(const TeamWatch&) = delete;
  TeamWatch& operator=(const TeamWatch&) = delete;
  ~TeamWatch() { current = nullptr; }

  static inline thread_local TeamWatch* current = nullptr;
  double team_seconds = 0;
  double working_seconds = 0;  // of all its threads together
  int64_t meetings = 0;
};

// Moves each thread of the caller's team to a core of its own, as the system may leave two on one
// for a second. If it `pins`, all but the caller, whose children would inherit that, stay there.
// It does nothing unless the team has all the cores, and the user has not told OpenMP how to bind.
void spread_team(int threads, bool pins);

// Calls body(part) for each part below `parts`, which is at most `threads`. The whole team always
// starts, because OpenMP ends the threads that a smaller team leaves out. A member of a team
// runs all the parts itself.
template <typename Body>
void in_parallel(int threads, int parts, const Body& body) {
  if (parts == 1 || omp_in_parallel() != 0) {
    for (int part = 0; part < parts; ++part) body(part);
    return;
  }
  TeamWatch* const watch = TeamWatch::current;
  std::optional<Stopwatch> clock;
  if (watch != nullptr) clock.emplace();
#pragma omp parallel for schedule(static, 1) num_threads(threads)
  for (int part = 0; part < parts; ++part) {
    const FlushDenormals flush;
    const double start = clock ? clock->seconds() : 0;
    body(part);
    if (clock) std::atomic_ref(watch->working_seconds) += clock->seconds() - start;
  }
  if (!clock) return;
  ++watch->meetings;
  watch->team_seconds += clock->seconds();
}

// The next item of one thread's share, on a cache line of its own.
struct alignas(64) Cursor {
  int64_t next = 0;
  int64_t end = 0;
};

// The calling thread's, which last until it calls again.
std::span<Cursor> cursors_for(int threads);

// Calls body(item, thread) for each item of each own(thread). A thread that has done its own takes
// what its next neighbours have not begun, so no result may depend on who computes it.
template <typename Own, typename Body>
void share_items(int threads, const Own& own, const Body& body) {
  constexpr int kMostHelped = 3;
  const std::span<Cursor> cursors = cursors_for(threads);
  for (int thread = 0; thread < threads; ++thread) {
    const Range items = own(thread);
    cursors[thread] = {items.begin, items.end};
  }
  in_parallel(threads, threads, [&](int thread) {
    for (int turn = 0; turn < std::min(threads, kMostHelped + 1); ++turn) {
      Cursor& cursor = cursors[(thread + turn) % threads];
      const std::atomic_ref next(cursor.next);
      while (next.load(std::memory_order_relaxed) < cursor.end) {
        const int64_t item = next.fetch_add(1, std::memory_order_relaxed);
        if (item < cursor.end) body(item, thread);
      }
    }
  });
}

// Calls body(part, thread) for any number of parts.
template <typename Body>
void share_parts(int threads, int parts, const Body& body) {
  if (threads == 1 || omp_in_parallel() != 0) {
    for (int part = 0; part < parts; ++part) body(part, 0);
  } else if (parts <= threads) {
    in_parallel(threads, parts, [&](int part) { body(part, part); });
  } else {
    share_items(
        threads, [&](int thread) { return share_of(parts, thread, threads); },
        [&](int64_t part, int thread) { body(static_cast<int>(part), thread); });
  }
}

}  // namespace headway::cpu
