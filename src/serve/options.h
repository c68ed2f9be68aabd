// What a user asks of a server (docs/serving.md).
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace headway::serve {

struct Options {
  std::string model;
  std::string host = "127.0.0.1";
  int port = 8080;  // 0 takes any that is free
  std::string api_key;
  std::optional<int64_t> batch;    // inputs that are worked on at once
  std::optional<int64_t> context;  // in place of a language model's own
  int64_t queue = 64;              // requests that may wait
  int64_t body_bytes = 1 << 20;
  std::optional<int64_t> prompt_tokens;
  int64_t generated_tokens = 2048;
  bool quiet = false;
};

}  // namespace headway::serve
