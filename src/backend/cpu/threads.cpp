#include "backend/cpu/threads.h"

#include <sched.h>

#include <cstdlib>
#include <vector>

namespace headway::cpu {

void spread_team(int threads, bool pins) {
  const std::vector<int> allowed = allowed_cores();
  std::vector<int> cores;
  for (int core = 0; core < std::ssize(allowed); ++core) {
    if (allowed[core] != 0) cores.push_back(core);
  }
  if (threads == 1 || std::ssize(cores) != threads || std::getenv("OMP_PROC_BIND") != nullptr ||
      omp_get_num_places() > 0)
    return;
  const auto allow = [](std::span<const int> chosen) {
    cpu_set_t mask;
    CPU_ZERO(&mask);
    for (const int core : chosen) CPU_SET(core, &mask);
    ::sched_setaffinity(0, sizeof mask, &mask);
  };
  in_parallel(threads, threads, [&](int /*part*/) {
    const int thread = omp_get_thread_num();
    allow({&cores[thread], 1});
    if (thread == 0 || !pins) allow(cores);
  });
}

std::span<Cursor> cursors_for(int threads) {
  thread_local std::vector<Cursor> cursors;
  cursors.resize(threads);
  return cursors;
}

}  // namespace headway::cpu
