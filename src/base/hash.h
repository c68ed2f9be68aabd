// Content hashes (XXH3, 128 bits), for cache keys and for noticing damaged files.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

struct XXH3_state_s;

namespace headway {

class Hasher {
 public:
  Hasher();
  void add(std::string_view bytes);
  [[nodiscard]] std::string hex() const;

 private:
  std::shared_ptr<XXH3_state_s> state_;
};

std::string hash_hex(std::string_view bytes);
uint64_t hash64(std::string_view bytes);

}  // namespace headway
