#include "model/tensor_file.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "model/panel_order.h"

namespace headway {
namespace {

// A file with float32 alone has the older version, so that an older Headway can read it too.
constexpr const char* kFloat32Version = "1";
constexpr const char* kVersion = "2";
constexpr const char* kVersionKey = "format_version";
constexpr const char* kChecksumKey = "headway_checksum";
constexpr int64_t kBlockFloats = 1 << 16;

constexpr std::array kOrderNames = {"", "column-panels", "row-panels"};

std::string order_key(const std::string& tensor) { return "order/" + tensor; }

// Calls visit(block, its offset in elements) until the tensor is covered.
template <typename Visit>
void in_blocks(const Input& tensor, const Visit& visit) {
  const int64_t elements = tensor.shape.size();
  const int64_t most = tensor.order == Order::column_panels
                           ? elements
                           : round_up(kBlockFloats, kRowsInAWrite * tensor.shape.width());
  std::vector<float> block(std::min(elements, most));
  for (int64_t at = 0; at < elements; at += most)
    visit(std::span(block).first(std::min(most, elements - at)), at);
}

// Gives `take` the tensor's bytes as a file holds them, a part at a time.
template <typename Take>
void read_tensor(Workspace& workspace, const HostTensors& on_host, const Input& tensor,
                 const Take& take) {
  const auto take_values = [&](std::span<const float> values) {
    if (tensor.storage == Storage::f32) return take(bytes_of(values));
    return take(stored_bytes(values, tensor.storage));
  };
  if (on_host.contains(tensor.name)) return take_values(on_host.at(tensor.name));
  const Buffer& buffer = workspace.buffer(tensor);
  in_blocks(tensor, [&](std::span<float> block, int64_t at) {
    buffer.read(block, at);
    if (tensor.order == Order::plain) return take_values(block);
    take_values(in_panels(block, tensor.shape.width(), tensor.order));
  });
}

// The checksum covers the other metadata, then each tensor's name, shape, type (unless that is
// F32) and bytes, by name.
Hasher start_checksum(Metadata metadata) {
  metadata.erase(kChecksumKey);
  Hasher checksum;
  checksum.add(nlohmann::json(metadata).dump());
  return checksum;
}

void add_heading(Hasher& checksum, const std::string& name, const std::vector<int64_t>& dims,
                 std::string_view type) {
  checksum.add(name);
  checksum.add(bytes_of(dims));
  if (type != "F32") checksum.add(type);
}

}  // namespace

void save_tensors(const fs::path& path, Workspace& workspace, const std::vector<Input>& tensors,
                  Metadata metadata, const HostTensors& on_host) {
  std::vector<Input> sorted = tensors;
  std::ranges::sort(sorted, {}, &Input::name);
  const bool all_float32 =
      std::ranges::count(sorted, Storage::f32, &Input::storage) == std::ssize(sorted);
  metadata.insert_or_assign(kVersionKey, std::string(all_float32 ? kFloat32Version : kVersion));
  for (const Input& tensor : sorted) {
    if (tensor.order != Order::plain)
      metadata[order_key(tensor.name)] = kOrderNames[static_cast<size_t>(tensor.order)];
  }
  Hasher checksum = start_checksum(metadata);
  for (const Input& tensor : sorted) {
    add_heading(checksum, tensor.name, declared_dims(tensor, tensor.order),
                safetensors_type(tensor.storage));
    read_tensor(workspace, on_host, tensor, [&](std::string_view bytes) { checksum.add(bytes); });
  }
  // Panels come first, so that each starts on a cache line.
  std::ranges::stable_sort(sorted, {}, [](const Input& one) { return one.order == Order::plain; });
  std::vector<DeclaredTensor> declared(sorted.size());
  std::ranges::transform(sorted, declared.begin(), [](const Input& tensor) {
    return DeclaredTensor{tensor.name, declared_dims(tensor, tensor.order), tensor.storage};
  });
  metadata[kChecksumKey] = checksum.hex();

  AtomicFile file(path);
  file.write(tensor_header(declared, metadata));
  for (const Input& tensor : sorted) {
    read_tensor(workspace, on_host, tensor, [&](std::string_view bytes) { file.write(bytes); });
  }
  file.commit();
}

TensorFile::TensorFile(const fs::path& path)
    : file_(File::open(path)), header_(read_tensor_header(file_)) {
  if (!header_.metadata.contains(kVersionKey))
    refuse("{} was not written by Headway, or has been edited", path.string());
  if (header_.metadata[kVersionKey] != kVersion &&
      header_.metadata[kVersionKey] != kFloat32Version) {
    refuse("{} has format version {}, and this Headway reads up to version {}; upgrade Headway",
           path.string(), header_.metadata[kVersionKey], kVersion);
  }
  verify();
}

void TensorFile::verify() const {
  Hasher checksum = start_checksum(header_.metadata);
  std::string block(kBlockFloats * sizeof(float), '\0');
  for (const auto& [name, entry] : header_.entries) {
    if (!stored_type(entry)) refuse_damaged_tensors(file_, name + " is not F32, BF16 or F16");
    add_heading(checksum, name, entry.dims, entry.type);
    for (uint64_t at = 0; at < entry.bytes; at += block.size()) {
      const size_t wanted = std::min<uint64_t>(block.size(), entry.bytes - at);
      checksum.add({block.data(), file_.read_at(entry.offset + at, block.data(), wanted)});
    }
  }
  const auto stored = header_.metadata.find(kChecksumKey);
  if (stored == header_.metadata.end() || stored->second != checksum.hex()) {
    refuse_damaged_tensors(file_,
                           "its checksum does not match, so it has been edited or corrupted");
  }
}

const TensorEntry& TensorFile::entry_for(const Input& tensor) const {
  const auto found = header_.entries.find(tensor.name);
  if (found == header_.entries.end())
    refuse("{} has no tensor {}, which the architecture needs", file_.path().string(), tensor.name);
  const TensorEntry& entry = found->second;
  if (const auto dims = declared_dims(tensor, order(tensor)); entry.dims != dims) {
    refuse("{} holds {} with the shape {}, but the architecture and context need {}",
           file_.path().string(), tensor.name, entry.dims, dims);
  }
  return entry;
}

Order TensorFile::order(const Input& tensor) const {
  const auto named = header_.metadata.find(order_key(tensor.name));
  if (named == header_.metadata.end()) return Order::plain;
  const auto* const known = std::ranges::find(kOrderNames, named->second);
  if (known == kOrderNames.end())
    refuse_damaged_tensors(file_, tensor.name + " has no known order");
  return static_cast<Order>(known - kOrderNames.begin());
}

std::vector<float> TensorFile::values(const Input& tensor) const {
  const TensorEntry& entry = entry_for(tensor);
  std::vector<float> values(tensor.shape.size());
  read_rows(file_, entry, order(tensor), 0, values);
  return values;
}

void TensorFile::load(Workspace& workspace, const Input& tensor) const {
  const TensorEntry& entry = entry_for(tensor);
  Buffer& buffer = workspace.buffer(tensor);
  in_blocks(tensor, [&](std::span<float> block, int64_t at) {
    read_rows(file_, entry, order(tensor), at, block);
    buffer.write(block, at);
  });
}

void TensorFile::load_matrix(Workspace& workspace, const Input& tensor, WeightMatrix matrix) const {
  const TensorEntry& entry = entry_for(tensor);
  if (!is_quantised(matrix.storage)) matrix.storage = stored_type(entry).value();
  if (order(tensor) != Order::plain && order(tensor) == matrix.mappable_order() &&
      entry.offset % 2 == 0 && workspace.backend().maps(matrix)) {
    if (!mapped_) mapped_ = std::make_shared<const MappedFile>(file_);
    workspace.add_matrix(tensor, matrix, {mapped_, mapped_->bytes().data() + entry.offset});
  } else {
    workspace.add_matrix(tensor, matrix);
    load(workspace, tensor);
  }
}

}  // namespace headway
