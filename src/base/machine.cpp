#include "base/machine.h"

#include <omp.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/numbers.h"

namespace headway {
namespace {

namespace fs = std::filesystem;

// The folders of this process's control group and its ancestors, for cgroup v1 and v2.
std::vector<fs::path> control_groups(const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream list("/proc/self/cgroup");
  for (std::string id, controllers, group; std::getline(list, id, ':') &&
                                           std::getline(list, controllers, ':') &&
                                           std::getline(list, group);) {
    const bool listed = ("," + controllers + ",").find("," + controller + ",") != std::string::npos;
    if (!controllers.empty() && !listed) continue;
    folders.push_back(fs::path("/sys/fs/cgroup") / controllers);
    for (const fs::path& part : fs::path(group).relative_path()) {
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

// The positive numbers that a file starts with. "max" and -1 mean no limit, and give none.
std::vector<int64_t> leading_numbers(const fs::path& path) {
  std::ifstream file(path);
  std::vector<int64_t> numbers;
  for (int64_t number = 0; file >> number && number > 0;) numbers.push_back(number);
  return numbers;
}

// A "Name: 123 kB" line of a file under /proc, in bytes.
std::optional<int64_t> proc_bytes(const char* path, const std::string& name) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(name)) return std::stoll(line.substr(name.size())) * 1024;
  }
  return std::nullopt;
}

// Under OMP_PROC_BIND or OMP_PLACES, OpenMP ties the first thread to one core as it loads. Every
// thread and process that it then starts would inherit that.
void untie_from_first_place() {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  for (int place = 0; place < omp_get_num_places(); ++place) {
    std::vector<int> cores(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, cores.data());
    for (const int core : cores) CPU_SET(core, &mask);
  }
  if (CPU_COUNT(&mask) > 0) ::sched_setaffinity(0, sizeof mask, &mask);
}

}  // namespace

std::vector<int> allowed_cores() {
  untie_from_first_place();
  std::vector<int> allowed(CPU_SETSIZE);
  cpu_set_t mask;
  if (::sched_getaffinity(0, sizeof mask, &mask) != 0) return allowed;
  for (int core = 0; core < CPU_SETSIZE; ++core) allowed[core] = CPU_ISSET(core, &mask) ? 1 : 0;
  return allowed;
}

int core_quota() {
  int64_t threads = std::numeric_limits<int>::max();
  for (const fs::path& group : control_groups("cpu")) {
    std::vector<int64_t> quota = leading_numbers(group / "cpu.max");  // time, then period
    if (quota.empty()) {
      for (const char* name : {"cpu.cfs_quota_us", "cpu.cfs_period_us"}) {
        for (const int64_t number : leading_numbers(group / name)) quota.push_back(number);
      }
    }
    if (quota.size() == 2) threads = std::min(threads, ceil_div(quota[0], quota[1]));
  }
  return static_cast<int>(threads);
}

int available_threads() {
  return std::clamp(static_cast<int>(std::ranges::count(allowed_cores(), 1)), 1, core_quota());
}

std::optional<int64_t> memory_left_in(const std::string& cgroup) {
  const auto least_in = [&](std::initializer_list<const char*> names) {
    std::optional<int64_t> least;
    for (const char* name : names) {
      for (const int64_t number : leading_numbers(fs::path(cgroup) / name))
        least = std::min(least.value_or(number), number);
    }
    return least;
  };
  const std::optional<int64_t> limit =
      least_in({"memory.max", "memory.high", "memory.limit_in_bytes"});
  if (!limit) return std::nullopt;
  std::map<std::string, int64_t> figures;
  std::ifstream file(fs::path(cgroup) / "memory.stat");
  for (std::string name; file >> name;) file >> figures[name];
  // Cached files make way for a run. Version 1 has its children's under other names.
  const std::string all = figures.contains("total_inactive_file") ? "total_" : "";
  const int64_t cached = figures[all + "inactive_file"] + figures[all + "active_file"];
  const int64_t used = least_in({"memory.current", "memory.usage_in_bytes"}).value_or(0);
  return *limit - std::max<int64_t>(used - cached, 0);
}

int64_t available_memory() {
  int64_t bytes =
      proc_bytes("/proc/meminfo", "MemAvailable:").value_or(std::numeric_limits<int64_t>::max());
  for (const fs::path& group : control_groups("memory"))
    bytes = std::min(bytes, memory_left_in(group).value_or(bytes));
  rlimit space{};
  if (::getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur != RLIM_INFINITY) {
    const int64_t mapped = proc_bytes("/proc/self/status", "VmSize:").value_or(0);
    bytes = std::min(bytes, static_cast<int64_t>(space.rlim_cur) - mapped);
  }
  return std::max<int64_t>(bytes, 0);
}

std::string processor_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "an unnamed processor";
}

Caches core_caches() {
  const auto asked = [](int name, int64_t usual) {
    const int64_t value = ::sysconf(name);
    return value > 0 ? value : usual;
  };
  const Caches usual;
  static const Caches kFound{asked(_SC_LEVEL1_DCACHE_SIZE, usual.first_bytes),
                             asked(_SC_LEVEL1_DCACHE_ASSOC, usual.first_ways),
                             asked(_SC_LEVEL2_CACHE_SIZE, usual.second_bytes)};
  return kFound;
}

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

int64_t peak_memory() { return proc_bytes("/proc/self/status", "VmHWM:").value_or(0); }

}  // namespace headway
