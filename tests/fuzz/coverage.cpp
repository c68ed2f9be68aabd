// libFuzzer is made for Clang's coverage counters. GCC only calls a function in each block, so this
// keeps the counters, and one sanitized build serves both the tests and the fuzzer.
#include <array>
#include <cstdint>

namespace {

constexpr uintptr_t kCounters = 1U << 16U;

[[gnu::used,
  gnu::section("__libfuzzer_extra_counters")]] alignas(64) std::array<uint8_t, kCounters> counters;
thread_local uintptr_t previous_block = 0;

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {

// The linker renames the calls, as libFuzzer has a function of the plain name that only complains.
void __wrap___sanitizer_cov_trace_pc() {
  // From a fixed point of the program, so that a seeded run repeats wherever it is loaded.
  const uintptr_t block = reinterpret_cast<uintptr_t>(__builtin_return_address(0)) -
                          reinterpret_cast<uintptr_t>(&counters);
  const uintptr_t mixed = block * 0x9E3779B97F4A7C15U >> 40U;
  ++counters[(mixed ^ previous_block) % kCounters];
  previous_block = mixed >> 1U;
}

void __sanitizer_cov_trace_cmpf(float /*a*/, float /*b*/) {}
void __sanitizer_cov_trace_cmpd(double /*a*/, double /*b*/) {}
}
// NOLINTEND(bugprone-reserved-identifier)
