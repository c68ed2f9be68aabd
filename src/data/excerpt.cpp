#include "data/excerpt.h"

#include <array>
#include <utility>

#include "base/unicode.h"
#include "data/decompress.h"

namespace headway {
namespace {

constexpr uint64_t kPassageBytes = 1U << 16U;
constexpr double kUsualCompression = 3;
constexpr double kLeastShareOfStream = 1.0 / 8;

std::shared_ptr<File> file_of(const Source& source) {
  return source.copy ? source.copy : std::make_shared<File>(File::open(source.name));
}

std::string bytes_at(const File& file, uint64_t offset, size_t count) {
  std::string bytes(count, '\0');
  bytes.resize(file.read_at(offset, bytes.data(), count));
  return bytes;
}

double estimate_of(const File& file) {
  return static_cast<double>(file.size()) *
         (is_compressed(bytes_at(file, 0, 4)) ? kUsualCompression : 1);
}

// Takes a file's blocks in order, and copies the lines that start within the chosen ones. A record
// is always whole; other lines are cut if they are longer than a passage.
class PassageCopier {
 public:
  PassageCopier(File& out, bool records) : out_(out), records_(records) {}
  PassageCopier(const PassageCopier&) = delete;
  PassageCopier& operator=(const PassageCopier&) = delete;

  [[nodiscard]] bool within_line() const { return copying_; }

  void add(std::string_view block, bool chosen, bool starts_file) {
    const size_t newline = block.find('\n');
    const bool unbroken = newline == std::string_view::npos;
    size_t boundary = unbroken ? block.size() : newline + 1;
    if (unbroken && !records_) {
      for (boundary = 0; boundary < block.size() && (block[boundary] & 0xC0) == 0x80;) ++boundary;
    }
    if (starts_file) boundary = 0;
    if (copying_) out_.write(block.substr(0, boundary));
    if (unbroken && records_ && !starts_file) return;
    if (chosen) out_.write(block.substr(boundary));
    copying_ = chosen;
  }

 private:
  File& out_;
  bool records_;
  bool copying_ = false;
};

// `owed` is how many bytes the excerpt lacks so far.
void copy_by_seeking(const File& file, double share, double& owed, PassageCopier& copier) {
  const uint64_t size = file.size();
  for (uint64_t offset = 0; offset < size; offset += kPassageBytes) {
    const auto length = static_cast<double>(std::min(kPassageBytes, size - offset));
    owed += share * length;
    const bool chosen = owed > 0;
    owed -= chosen ? length : 0;
    if (!chosen && !copier.within_line()) continue;
    const std::string block = bytes_at(file, offset, kPassageBytes);
    const bool marked = offset == 0 && block.starts_with("\xEF\xBB\xBF");
    copier.add(std::string_view(block).substr(marked ? 3 : 0), chosen, offset == 0);
  }
}

void copy_in_order(const File& file, const std::string& name, double share, double& owed,
                   PassageCopier& copier) {
  owed += share * estimate_of(file);
  if (owed <= 0) return;
  TextDecoder decoder;
  std::string block;
  double lead = 0;  // how far the blocks that were chosen are ahead of their share
  bool starts_file = true;
  read_decompressed(file, name, [&](std::string_view bytes) {
    block.clear();
    decoder.decode(bytes, block);
    const auto length = static_cast<double>(bytes.size());
    const bool chosen = owed > 0 && lead <= 0;
    lead += ((chosen ? 1 : 0) - std::max(share, kLeastShareOfStream)) * length;
    owed -= chosen ? length : 0;
    copier.add(block, chosen, std::exchange(starts_file, false));
    return owed > 0 || copier.within_line();
  });
}

}  // namespace

double estimate_bytes(const Text& text) {
  double bytes = 0;
  for (const Source& source : text.sources) bytes += estimate_of(*file_of(source));
  return bytes;
}

Text take_excerpt(const Text& text, double share, const fs::path& scratch_folder) {
  std::array<Source, 2> copies = {{{"the excerpt.txt"}, {"the excerpt.jsonl"}}};
  for (Source& copy : copies) copy.copy = std::make_shared<File>(File::unnamed(scratch_folder));
  double owed = 0;
  for (const Source& source : text.sources) {
    const bool records = source.format.kind != FileFormat::Kind::text;
    if (records) copies[1].format = source.format;
    File& out = *copies[records ? 1 : 0].copy;
    const std::shared_ptr<File> file = file_of(source);
    const std::string start = bytes_at(*file, 0, 4);
    PassageCopier copier(out, records);
    if (is_compressed(start) || start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF")) {
      copy_in_order(*file, source.name, share, owed, copier);
    } else {
      copy_by_seeking(*file, share, owed, copier);
    }
    if (out.size() > 0 && bytes_at(out, out.size() - 1, 1) != "\n") out.write("\n");
  }
  Text excerpt{{}, text.format};
  for (const Source& copy : copies) {
    if (copy.copy->size() > 0) excerpt.sources.push_back(copy);
  }
  return excerpt;
}

}  // namespace headway
