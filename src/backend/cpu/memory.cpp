#include "backend/cpu/memory.h"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/fail.h"
#include "base/numbers.h"
#include "base/words.h"

namespace headway::cpu {
namespace {

constexpr int64_t kCacheLine = 64;
constexpr int64_t kHugePage = 2 << 20;

[[noreturn]] void out_of_memory(int64_t bytes) {
  fail("could not get {} of memory", format_bytes(static_cast<double>(bytes)));
}

// Zeros, in huge pages. They spare the TLB, which strided rows would otherwise exhaust.
std::shared_ptr<char> map_pages(int64_t bytes) {
  const int64_t mapped = bytes + kHugePage;
  void* const mapping =
      ::mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) out_of_memory(bytes);
  const auto address = reinterpret_cast<intptr_t>(mapping);
  char* const start = static_cast<char*>(mapping) + (round_up(address, kHugePage) - address);
  ::madvise(start, bytes, MADV_HUGEPAGE);
  return {start, [mapping, mapped](char* /*start*/) { ::munmap(mapping, mapped); }};
}

// A part of a few huge pages, which go back to the system when all their parts have.
std::shared_ptr<char> share_pages(int64_t bytes) {
  constexpr int64_t kSharedBytes = 8 * kHugePage;
  thread_local std::weak_ptr<char> latest;
  thread_local int64_t used = 0;
  std::shared_ptr<char> pages = latest.lock();
  if (!pages || used + bytes > kSharedBytes) {
    latest = pages = map_pages(kSharedBytes);
    used = 0;
  }
  return {pages, pages.get() + std::exchange(used, used + bytes)};
}

}  // namespace

void Memory::reset(int64_t floats) {
  owner_.reset();
  data_ = nullptr;
  size_ = 0;
  const int64_t bytes = round_up((floats + kSlack) * int64_t{sizeof(float)}, kCacheLine);
  if (bytes >= kHugePage / 8) {
    owner_ = bytes < kHugePage ? share_pages(bytes) : map_pages(bytes);
  } else {
    owner_ = {std::aligned_alloc(kCacheLine, bytes), std::free};
    if (!owner_) out_of_memory(bytes);
    std::memset(owner_.get(), 0, bytes);
  }
  data_ = static_cast<float*>(owner_.get());
  size_ = floats;
}

}  // namespace headway::cpu
