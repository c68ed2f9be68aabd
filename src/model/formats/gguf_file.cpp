#include "model/formats/gguf_file.h"

#include <algorithm>
#include <numeric>

#include "base/numbers.h"

namespace headway::formats {
namespace {

constexpr int64_t kGgufAlignment = 32;

template <typename Value>
void put_value(const Value& value, std::string& to) {
  if constexpr (std::is_arithmetic_v<Value>) {
    to += bytes_of(std::array{value});
  } else {
    put_value(uint64_t{value.size()}, to);
    for (const auto& item : value) put_value(item, to);
  }
}

template <typename Value>
void put_type(std::string& to) {
  if constexpr (std::is_arithmetic_v<Value>) {
    put_value<uint32_t>(std::is_same_v<Value, uint32_t>  ? 4
                        : std::is_same_v<Value, int32_t> ? 5
                        : std::is_same_v<Value, float>   ? 6
                                                         : 7,
                        to);
  } else if constexpr (std::is_same_v<Value, std::string>) {
    put_value<uint32_t>(8, to);
  } else {
    put_value<uint32_t>(9, to);
    put_type<typename Value::value_type>(to);
  }
}

struct GgufType {
  uint32_t number;
  int64_t block_bytes;
};

GgufType gguf_type(Storage storage) {
  constexpr std::array<GgufType, 5> kTypes = {{{0, 128}, {30, 64}, {1, 64}, {8, 34}, {2, 18}}};
  return kTypes.at(static_cast<size_t>(storage));
}

void put_block(std::span<const float> block, Storage storage, std::string& to) {
  const float extreme =
      *std::ranges::max_element(block, {}, [](float value) { return std::abs(value); });
  const float scale = storage == Storage::q8 ? std::abs(extreme) / 127 : extreme / -8;
  const float inverse = std::isnormal(scale) ? 1 / scale : 0;
  put_value(to_float16(scale), to);
  if (storage == Storage::q8) {
    for (const float value : block) to += static_cast<char>(std::lround(value * inverse));
    return;
  }
  const auto level = [&](int64_t i) {
    return std::min(15, static_cast<int>(block[i] * inverse + 8.5F));
  };
  for (int64_t i = 0; i < kGgufBlock / 2; ++i)
    to += static_cast<char>(level(i) + 16 * level(i + kGgufBlock / 2));
}

void write_padded(AtomicFile& file, std::string bytes) {
  bytes.resize(round_up(std::ssize(bytes), kGgufAlignment));
  file.write(bytes);
}

}  // namespace

std::string gguf_bytes(std::span<const float> values, Storage storage) {
  if (!is_quantised(storage)) return stored_bytes(values, storage);
  std::string bytes;
  for (size_t at = 0; at < values.size(); at += kGgufBlock)
    put_block(values.subspan(at, kGgufBlock), storage, bytes);
  return bytes;
}

void write_gguf_file(AtomicFile& file, const GgufKeys& keys,
                     const std::vector<PublicTensor>& tensors) {
  std::string head = "GGUF";
  put_value<uint32_t>(3, head);
  put_value(uint64_t{tensors.size()}, head);
  put_value(uint64_t{keys.size()}, head);
  for (const auto& [key, value] : keys) {
    put_value(key, head);
    std::visit(
        [&]<typename Value>(const Value& own) {
          put_type<Value>(head);
          put_value(own, head);
        },
        value);
  }
  int64_t offset = 0;
  for (const PublicTensor& tensor : tensors) {
    const auto& [name, dims, storage] = tensor.declared;
    put_value(name, head);
    put_value(static_cast<uint32_t>(dims.size()), head);
    head += bytes_of(std::vector(dims.rbegin(), dims.rend()));
    put_value(gguf_type(storage).number, head);
    put_value(offset, head);
    const int64_t bytes = std::accumulate(dims.begin(), dims.end(), gguf_type(storage).block_bytes,
                                          std::multiplies()) /
                          kGgufBlock;
    offset += round_up(bytes, kGgufAlignment);
  }
  write_padded(file, std::move(head));
  for (const PublicTensor& tensor : tensors)
    write_padded(file, gguf_bytes(tensor.values(), tensor.declared.storage));
}

}  // namespace headway::formats
