#include "model/tensor_file.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/hash.h"
#include "base/numbers.h"

namespace headway {
namespace {

constexpr const char* kVersion = "1";
constexpr const char* kVersionKey = "format_version";
constexpr const char* kChecksumKey = "headway_checksum";
constexpr int64_t kBlockFloats = 1 << 16;

std::vector<int64_t> declared_dims(const Input& tensor) {
  return {tensor.shape.dims.end() - tensor.rank, tensor.shape.dims.end()};
}

// Calls visit(block, its offset in elements) until `elements` are covered.
template <typename Visit>
void in_blocks(int64_t elements, const Visit& visit) {
  std::vector<float> block(std::min(elements, kBlockFloats));
  for (int64_t at = 0; at < elements; at += kBlockFloats) {
    visit(std::span(block).first(std::min(kBlockFloats, elements - at)), at);
  }
}

template <typename Take>
void read_tensor(Workspace& workspace, const HostTensors& on_host, const Input& tensor,
                 const Take& take) {
  if (on_host.contains(tensor.name)) return take(bytes_of(on_host.at(tensor.name)));
  const Buffer& buffer = workspace.buffer(tensor);
  in_blocks(tensor.shape.size(), [&](std::span<float> block, int64_t at) {
    buffer.read(block, at);
    take(bytes_of(block));
  });
}

// The checksum covers the other metadata, then each tensor's name, shape and bytes, by name.
Hasher start_checksum(Metadata metadata) {
  metadata.erase(kChecksumKey);
  Hasher checksum;
  checksum.add(nlohmann::json(metadata).dump());
  return checksum;
}

void add_heading(Hasher& checksum, const std::string& name, const std::vector<int64_t>& dims) {
  checksum.add(name);
  checksum.add(bytes_of(dims));
}

}  // namespace

void save_tensors(const fs::path& path, Workspace& workspace, const std::vector<Input>& tensors,
                  Metadata metadata, const HostTensors& on_host) {
  std::vector<Input> sorted = tensors;
  std::ranges::sort(sorted, {}, &Input::name);
  metadata.insert_or_assign(kVersionKey, std::string(kVersion));
  Hasher checksum = start_checksum(metadata);
  nlohmann::json header;
  int64_t offset = 0;
  for (const Input& tensor : sorted) {
    const int64_t end = offset + tensor.shape.size() * int64_t{sizeof(float)};
    header[tensor.name] = {
        {"dtype", "F32"}, {"shape", declared_dims(tensor)}, {"data_offsets", {offset, end}}};
    offset = end;
    add_heading(checksum, tensor.name, declared_dims(tensor));
    read_tensor(workspace, on_host, tensor, [&](std::string_view bytes) { checksum.add(bytes); });
  }
  metadata[kChecksumKey] = checksum.hex();
  header["__metadata__"] = metadata;
  std::string text = header.dump();
  text.resize(round_up(std::ssize(text), 8), ' ');

  AtomicFile file(path);
  file.write(bytes_of(std::array<uint64_t, 1>{text.size()}));
  file.write(text);
  for (const Input& tensor : sorted) {
    read_tensor(workspace, on_host, tensor, [&](std::string_view bytes) { file.write(bytes); });
  }
  file.commit();
}

TensorFile::TensorFile(const fs::path& path)
    : file_(File::open(path)), header_(read_tensor_header(file_)) {
  if (!header_.metadata.contains(kVersionKey))
    refuse("{} was not written by Headway, or has been edited", path.string());
  if (header_.metadata[kVersionKey] != kVersion) {
    refuse("{} has format version {}, and this Headway reads version {}; upgrade Headway",
           path.string(), header_.metadata[kVersionKey], kVersion);
  }
  verify();
}

void TensorFile::verify() const {
  Hasher checksum = start_checksum(header_.metadata);
  for (const auto& named : header_.entries) {
    const TensorEntry& entry = named.second;
    if (entry.type != "F32") refuse_damaged_tensors(file_, named.first + " is not float32");
    add_heading(checksum, named.first, entry.dims);
    in_blocks(static_cast<int64_t>(entry.bytes / sizeof(float)),
              [&](std::span<float> block, int64_t at) {
                file_.read_at(entry.offset + at * sizeof(float),
                              reinterpret_cast<char*>(block.data()), block.size_bytes());
                checksum.add(bytes_of(block));
              });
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
  if (entry.dims != declared_dims(tensor)) {
    refuse("{} holds {} with the shape {}, but the architecture and context need {}",
           file_.path().string(), tensor.name, entry.dims, declared_dims(tensor));
  }
  return entry;
}

std::vector<float> TensorFile::values(const Input& tensor) const {
  const TensorEntry& entry = entry_for(tensor);
  std::vector<float> values(tensor.shape.size());
  file_.read_at(entry.offset, reinterpret_cast<char*>(values.data()), entry.bytes);
  return values;
}

void TensorFile::load(Workspace& workspace, const Input& tensor) const {
  const TensorEntry& entry = entry_for(tensor);
  Buffer& buffer = workspace.buffer(tensor);
  in_blocks(tensor.shape.size(), [&](std::span<float> block, int64_t at) {
    file_.read_at(entry.offset + at * sizeof(float), reinterpret_cast<char*>(block.data()),
                  block.size_bytes());
    buffer.write(block, at);
  });
}

}  // namespace headway
