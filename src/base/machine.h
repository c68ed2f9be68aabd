// What this process may use: cores, memory and time.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace headway {

// For each core that a machine could have, 1 if it is in the affinity mask and otherwise 0.
std::vector<int> allowed_cores();
// How many cores' worth of time the cgroup allows.
int core_quota();
// The cores in the affinity mask, capped by the cgroup's quota.
int available_threads();

// What the cgroup with that folder may still take, in bytes. Nothing if it has no limit.
std::optional<int64_t> memory_left_in(const std::string& cgroup);
// The least of free memory, what the cgroups have left and the address-space limit, in bytes.
int64_t available_memory();

int64_t peak_memory();

std::string processor_name();

// One core's data caches. What the system does not say is that of a common small core.
struct Caches {
  int64_t first_bytes = int64_t{32} << 10;
  int64_t first_ways = 8;
  int64_t second_bytes = int64_t{512} << 10;
};
Caches core_caches();

// Of some timings, of which there is at least one.
double median_of(std::vector<double> values);

// Reads the monotonic clock, which stands still while the machine sleeps.
class Stopwatch {
 public:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

  // The seconds so far; starts again from zero.
  double lap() {
    const auto before = start_;
    start_ = std::chrono::steady_clock::now();
    return std::chrono::duration<double>(start_ - before).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace headway
