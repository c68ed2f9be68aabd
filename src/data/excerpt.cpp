#include "data/excerpt.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/unicode.h"
#include "data/decompress.h"
#include "data/records.h"

namespace headway {
namespace {

constexpr uint64_t kPassageBytes = 1U << 16U;
constexpr double kUsualCompression = 3;
constexpr double kFewestStreams = 32;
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
  [[nodiscard]] int64_t lines() const { return lines_; }

  void end_file() {
    if (out_.size() > 0 && bytes_at(out_, out_.size() - 1, 1) != "\n") write("\n");
  }

  void add(std::string_view block, bool chosen, bool starts_file) {
    const size_t newline = block.find('\n');
    const bool unbroken = newline == std::string_view::npos;
    size_t boundary = unbroken ? block.size() : newline + 1;
    if (unbroken && !records_) {
      for (boundary = 0; boundary < block.size() && (block[boundary] & 0xC0) == 0x80;) ++boundary;
    }
    if (starts_file) boundary = 0;
    if (copying_) write(block.substr(0, boundary));
    if (unbroken && records_ && !starts_file) return;
    if (chosen) write(block.substr(boundary));
    copying_ = chosen;
  }

 private:
  void write(std::string_view bytes) {
    out_.write(bytes);
    lines_ += std::ranges::count(bytes, '\n');
  }

  File& out_;
  int64_t lines_ = 0;
  bool records_;
  bool copying_ = false;
};

// Whether to take the next `length` bytes. `owed` is how many the excerpt lacks so far.
bool choose(size_t length, double share, double& owed) {
  owed += share * static_cast<double>(length);
  const bool chosen = owed > 0;
  owed -= chosen ? static_cast<double>(length) : 0;
  return chosen;
}

void copy_by_seeking(const File& file, double share, double& owed, PassageCopier& copier) {
  const uint64_t size = file.size();
  for (uint64_t offset = 0; offset < size; offset += kPassageBytes) {
    const bool chosen = choose(std::min(kPassageBytes, size - offset), share, owed);
    if (!chosen && !copier.within_line()) continue;
    const std::string block = bytes_at(file, offset, kPassageBytes);
    const bool marked = offset == 0 && block.starts_with("\xEF\xBB\xBF");
    copier.add(std::string_view(block).substr(marked ? 3 : 0), chosen, offset == 0);
  }
}

// Without TextFormat::detect, the passages come from a part at the start, eight times their size.
void copy_in_order(const Text& text, const Source& source, double share, double& owed,
                   PassageCopier& copier) {
  const std::shared_ptr<File> file = file_of(source);
  const bool spread = text.format.detect;
  if (!spread) owed += share * estimate_of(*file);
  if (!spread && owed <= 0) return;
  TextDecoder decoder(source.encoding);
  std::string block;
  double lag = 0;  // how far the blocks that were chosen are behind their share of the part
  bool starts_file = true;
  read_decompressed(*file, source.name, [&](std::string_view bytes) {
    if (text.while_reading) text.while_reading();
    block.clear();
    decoder.decode(bytes, block);
    const auto length = static_cast<double>(bytes.size());
    const bool chosen = spread ? choose(bytes.size(), share, owed) : owed > 0 && lag >= 0;
    lag += (std::max(share, kLeastShareOfStream) - (chosen ? 1 : 0)) * length;
    owed -= chosen && !spread ? length : 0;
    copier.add(block, chosen, std::exchange(starts_file, false));
    return spread || owed > 0 || copier.within_line();
  });
}

// For files in which a line need not start a record.
void copy_records(const Text& text, const Source& source, double share, double& owed, File& out) {
  int64_t count = 0;
  read_records(source, [&](const Record& record) {
    if (++count % 256 == 0 && text.while_reading) text.while_reading();
    const std::string own = text_of(record, source.format.fields, source.name);
    if (choose(own.size(), share, owed)) out.write(nlohmann::json{{"text", own}}.dump() + '\n');
  });
}

}  // namespace

double estimate_bytes(const Text& text) {
  double bytes = 0;
  for (const Source& source : text.sources) bytes += estimate_of(*file_of(source));
  return bytes;
}

Text take_excerpt(const Text& text, double share, const fs::path& scratch_folder) {
  using Kind = FileFormat::Kind;
  std::array<Source, 3> copies = {{{"the excerpt.txt"},
                                   {"the excerpt.jsonl"},
                                   {"the excerpt's records", {}, {Kind::json_lines, {"text"}}}}};
  for (Source& copy : copies) copy.copy = std::make_shared<File>(File::unnamed(scratch_folder));
  FileFormat& lines = copies[1].format;
  const auto is_seekable = [](const Source& source) {
    const std::string start = bytes_at(*file_of(source), 0, 4);
    return source.format.kind <= Kind::json_lines && source.encoding.empty() &&
           !is_compressed(start) && !start.starts_with("\xFF\xFE") &&
           !start.starts_with("\xFE\xFF");
  };
  // Of the files that have to be read through, one stands for this many.
  const auto unseekable = static_cast<double>(std::ssize(text.sources) -
                                              std::ranges::count_if(text.sources, is_seekable));
  const auto stride = static_cast<int64_t>(
      text.format.detect
          ? std::max(1.0, std::min(kLeastShareOfStream / share, unseekable / kFewestStreams))
          : 1);
  int64_t streams = 0;
  double owed = 0;
  for (const Source& source : text.sources) {
    const bool seekable = is_seekable(source);
    if (!seekable && streams++ % stride != 0) continue;
    const double own_share = seekable ? share : share * static_cast<double>(stride);
    const Kind kind = source.format.kind;
    if (kind == Kind::json_lines && lines.fields.empty()) lines = source.format;
    const bool records = kind == Kind::json_lines && source.format.fields == lines.fields;
    if (kind != Kind::text && !records) {
      copy_records(text, source, own_share, owed, *copies[2].copy);
      continue;
    }
    PassageCopier copier(*copies[records ? 1 : 0].copy, records);
    if (seekable) {
      copy_by_seeking(*file_of(source), share, owed, copier);
    } else {
      copy_in_order(text, source, own_share, owed, copier);
    }
    copier.end_file();
    std::vector<int64_t>& ends = copies[0].document_ends;
    if (text.has_documents && !records && copier.lines() > 0)
      ends.push_back((ends.empty() ? 0 : ends.back()) + copier.lines());
  }
  Text excerpt{{}, text.format, text.has_documents};
  for (const Source& copy : copies) {
    if (copy.copy->size() > 0) excerpt.sources.push_back(copy);
  }
  return excerpt;
}

}  // namespace headway
