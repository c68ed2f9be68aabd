#include "backend/cpu/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/fail.h"
#include "base/numbers.h"
#include "base/words.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace headway::cpu {
namespace {

constexpr int64_t kCacheLine = 64;
constexpr int64_t kHugePage = 2 << 20;

[[noreturn]] void out_of_memory(int64_t bytes) {
  fail("could not get {} of memory", format_bytes(static_cast<double>(bytes)));
}

std::shared_ptr<char> map_pages(int64_t bytes, Pages pages = Pages::huge) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (pages == Pages::small ? MAP_NORESERVE : 0);
  const int64_t mapped = bytes + kHugePage;
  void* const mapping = ::mmap(nullptr, mapped, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (mapping == MAP_FAILED) out_of_memory(bytes);
  const auto address = reinterpret_cast<intptr_t>(mapping);
  char* const start = static_cast<char*>(mapping) + (round_up(address, kHugePage) - address);
  ::madvise(start, bytes, pages == Pages::huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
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

void Memory::reset(int64_t floats, Pages pages) {
  owner_.reset();
  data_ = nullptr;
  size_ = 0;
  const int64_t bytes = round_up((floats + kSlack) * int64_t{sizeof(float)}, kCacheLine);
  if (bytes >= kHugePage / 8) {
    owner_ =
        bytes < kHugePage && pages == Pages::huge ? share_pages(bytes) : map_pages(bytes, pages);
  } else {
    owner_ = {std::aligned_alloc(kCacheLine, bytes), std::free};
    if (!owner_) out_of_memory(bytes);
    std::memset(owner_.get(), 0, bytes);
  }
  data_ = static_cast<float*>(owner_.get());
  size_ = floats;
}

#ifdef __SANITIZE_ADDRESS__
PoisonedArena::PoisonedArena(std::span<float> arena) : arena_(arena) {
  __asan_poison_memory_region(arena_.data(), arena_.size_bytes());
}

PoisonedArena::~PoisonedArena() {
  __asan_unpoison_memory_region(arena_.data(), arena_.size_bytes());
}

void PoisonedArena::allow(std::span<float> buffer) {
  if (arena_.empty()) return;
  __asan_unpoison_memory_region(buffer.data(), buffer.size_bytes());
  float* const end = buffer.data() + buffer.size();
  allowed_.emplace_back(buffer.data(), std::min(end + kSlack, arena_.data() + arena_.size()));
}

void PoisonedArena::open() {
  for (const std::span<float> part : allowed_) {
    // What is still poisoned is in none of the buffers.
    for (float& value : part.last(std::min<size_t>(part.size(), kSlack))) {
      if (__asan_address_is_poisoned(&value) != 0) slack_.emplace_back(&value, 0);
    }
    __asan_unpoison_memory_region(part.data(), part.size_bytes());
  }
  for (auto& [place, bits] : slack_) bits = std::bit_cast<uint32_t>(*place);
}

void PoisonedArena::close() {
  std::erase_if(slack_,
                [](const auto& old) { return std::bit_cast<uint32_t>(*old.first) == old.second; });
  for (const std::span<float> part : allowed_)
    __asan_poison_memory_region(part.data(), part.size_bytes());
  allowed_.clear();
  // A report here means that the last instruction wrote just past the end of a buffer.
  for (const auto& [place, bits] : slack_) *static_cast<volatile float*>(place) = 0;
}
#endif

}  // namespace headway::cpu
