#include "model/tensor_file.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "support/fail.h"
#include "support/hash.h"
#include "support/numbers.h"

namespace headway {
namespace {

constexpr const char* kVersion = "1";
constexpr const char* kVersionKey = "format_version";
constexpr const char* kChecksumKey = "headway_checksum";
constexpr int64_t kBlockFloats = 1 << 16;
constexpr uint64_t kLargestHeader = 100'000'000;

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

TensorFile::TensorFile(const fs::path& path) : file_(File::open(path)) {
  try {
    read_header();
  } catch (const nlohmann::json::exception&) {
    refuse_damaged("its header is not valid safetensors JSON");
  }
  if (!metadata_.contains(kVersionKey))
    refuse("{} was not written by Headway, or has been edited", path.string());
  if (metadata_[kVersionKey] != kVersion) {
    refuse("{} has format version {}, and this Headway reads version {}; upgrade Headway",
           path.string(), metadata_[kVersionKey], kVersion);
  }
  verify();
}

void TensorFile::refuse_damaged(std::string_view why) const {
  refuse("{} is damaged: {}; restore it from a copy", file_.path().string(), why);
}

void TensorFile::read_header() {
  uint64_t length = 0;
  const uint64_t size = file_.size();
  if (file_.read_at(0, reinterpret_cast<char*>(&length), sizeof length) < sizeof length ||
      length > std::min(kLargestHeader, size - sizeof length)) {
    refuse_damaged("it is truncated within its header, or is no safetensors file");
  }
  std::string text(length, '\0');
  file_.read_at(sizeof length, text.data(), length);
  const uint64_t start = sizeof length + length;
  uint64_t total = start;
  const auto header = nlohmann::json::parse(text);
  for (const auto& [name, value] : header.items()) {
    if (name == "__metadata__") {
      metadata_ = value.get<Metadata>();
      continue;
    }
    const auto [begin, end] = value.at("data_offsets").get<std::array<uint64_t, 2>>();
    const Entry entry{value.at("shape").get<std::vector<int64_t>>(), start + begin, end - begin};
    double bytes = sizeof(float);
    for (const int64_t dim : entry.dims) bytes *= static_cast<double>(dim);
    if (value.at("dtype") != "F32" || end < begin || bytes != static_cast<double>(entry.bytes)) {
      refuse_damaged(fmt::format("the type, shape and size of {} disagree", name));
    }
    if (end > size - start)
      refuse_damaged(fmt::format("it is truncated before the end of {}", name));
    total += entry.bytes;
    entries_[name] = entry;
  }
  if (total != size)
    refuse_damaged(fmt::format("it has {} bytes, but its header describes {}", size, total));
}

void TensorFile::verify() const {
  Hasher checksum = start_checksum(metadata_);
  for (const auto& named : entries_) {
    const Entry& entry = named.second;
    add_heading(checksum, named.first, entry.dims);
    in_blocks(static_cast<int64_t>(entry.bytes / sizeof(float)),
              [&](std::span<float> block, int64_t at) {
                file_.read_at(entry.offset + at * sizeof(float),
                              reinterpret_cast<char*>(block.data()), block.size_bytes());
                checksum.add(bytes_of(block));
              });
  }
  const auto stored = metadata_.find(kChecksumKey);
  if (stored == metadata_.end() || stored->second != checksum.hex()) {
    refuse_damaged("its checksum does not match, so it has been edited or corrupted");
  }
}

const TensorFile::Entry& TensorFile::entry_for(const Input& tensor) const {
  const auto found = entries_.find(tensor.name);
  if (found == entries_.end())
    refuse("{} has no tensor {}, which the architecture needs", file_.path().string(), tensor.name);
  const Entry& entry = found->second;
  if (entry.dims != declared_dims(tensor)) {
    refuse("{} holds {} with the shape {}, but the architecture and context need {}",
           file_.path().string(), tensor.name, entry.dims, declared_dims(tensor));
  }
  return entry;
}

std::vector<float> TensorFile::values(const Input& tensor) const {
  const Entry& entry = entry_for(tensor);
  std::vector<float> values(tensor.shape.size());
  file_.read_at(entry.offset, reinterpret_cast<char*>(values.data()), entry.bytes);
  return values;
}

void TensorFile::load(Workspace& workspace, const Input& tensor) const {
  const Entry& entry = entry_for(tensor);
  Buffer& buffer = workspace.buffer(tensor);
  in_blocks(tensor.shape.size(), [&](std::span<float> block, int64_t at) {
    file_.read_at(entry.offset + at * sizeof(float), reinterpret_cast<char*>(block.data()),
                  block.size_bytes());
    buffer.write(block, at);
  });
}

}  // namespace headway
