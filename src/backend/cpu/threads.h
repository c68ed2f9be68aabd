// Sharing work among threads. The split depends only on sizes and the thread count, so a run
// repeats bit for bit.
#pragma once

#include <omp.h>

#include <algorithm>
#include <cstdint>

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

// While a thread has one of these, it counts the teams that the thread leads.
class TeamWatch {
 public:
  TeamWatch() { current = this; }
  TeamWatch(const TeamWatch&) = delete;
  TeamWatch& operator=(const TeamWatch&) = delete;
  ~TeamWatch() { current = nullptr; }

  static inline thread_local TeamWatch* current = nullptr;
  Stopwatch alone;  // since the last meeting
  double seconds_alone = 0;
  int64_t meetings = 0;
};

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
  if (watch != nullptr) watch->seconds_alone += watch->alone.seconds();
#pragma omp parallel for schedule(static, 1) num_threads(threads)
  for (int part = 0; part < parts; ++part) {
    const FlushDenormals flush;
    body(part);
  }
  if (watch == nullptr) return;
  ++watch->meetings;
  watch->alone.lap();
}

}  // namespace headway::cpu
