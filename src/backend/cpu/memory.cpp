#include "backend/cpu/memory.h"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "support/fail.h"
#include "support/numbers.h"
#include "support/words.h"

namespace headway::cpu {
namespace {

constexpr int64_t kCacheLine = 64;
constexpr int64_t kHugePage = 2 << 20;

[[noreturn]] void out_of_memory(int64_t bytes) {
  fail("could not get {} of memory", format_bytes(static_cast<double>(bytes)));
}

}  // namespace

void Memory::reset(int64_t floats) {
  release();
  const int64_t bytes = round_up((floats + kSlack) * int64_t{sizeof(float)}, kCacheLine);
  if (bytes < kHugePage) {
    data_ = static_cast<float*>(std::aligned_alloc(kCacheLine, bytes));
    if (data_ == nullptr) out_of_memory(bytes);
    std::memset(data_, 0, bytes);
  } else {
    // Huge pages spare the TLB, which a product's strided rows would otherwise exhaust.
    void* const mapping = ::mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) out_of_memory(bytes);
    mapping_ = mapping;
    mapped_bytes_ = bytes + kHugePage;
    const auto address = reinterpret_cast<intptr_t>(mapping);
    data_ = static_cast<float*>(mapping) +
            (round_up(address, kHugePage) - address) / int64_t{sizeof(float)};
    ::madvise(data_, bytes, MADV_HUGEPAGE);
  }
  size_ = floats;
}

void Memory::release() {
  if (mapping_ != nullptr) {
    ::munmap(mapping_, mapped_bytes_);
  } else {
    std::free(data_);
  }
  mapping_ = data_ = nullptr;
  size_ = 0;
}

}  // namespace headway::cpu
