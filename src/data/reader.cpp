#include "data/reader.h"

#include <algorithm>
#include <span>

#include "base/fail.h"
#include "base/unicode.h"
#include "base/words.h"
#include "data/decompress.h"
#include "data/folder.h"
#include "data/records.h"

namespace headway {
namespace {

constexpr int64_t kSampleLines = 1000;
constexpr size_t kSampleBytes = size_t{1} << 22U;

Source open_source(const std::string& path, const std::string& encoding,
                   const fs::path& scratch_folder) {
  if (std::error_code unknown; path != "-" && fs::is_regular_file(path, unknown))
    return {.name = path, .encoding = encoding};
  File stream = path == "-" ? File::standard_input() : File::open(path);
  const auto copy = std::make_shared<File>(File::unnamed(scratch_folder));
  std::string block(size_t{1} << 16U, '\0');
  while (const size_t count = stream.read(block.data(), block.size()))
    copy->write({block.data(), count});
  return {.name = stream.path().string(), .copy = copy, .encoding = encoding};
}

[[noreturn]] void refuse_invalid(const Source& source, int64_t line, char byte) {
  if (!source.encoding.empty())
    refuse("{0}:{1}: line {1} is not valid {2}", source.name, line, source.encoding);
  refuse(
      "{0}:{1}: line {1} is not valid UTF-8 (byte 0x{2:02X}); name the file's encoding, as in "
      "--encoding windows-1252",
      source.name, line, static_cast<uint8_t>(byte));
}

Lines lines_of(const Source& source, Reading reading) {
  Lines read{source.name};
  for_each_line(
      source, [&](std::string_view line) { read.lines.emplace_back(line); }, reading);
  return read;
}

}  // namespace

Text open_text(const std::vector<std::string>& paths, const TextFormat& format,
               const fs::path& scratch_folder, const fs::path& out) {
  Text text{{}, format};
  const TextDecoder known(format.encoding);  // or a folder's files would all be skipped for it
  for (const std::string& path : paths) {
    std::error_code unknown;  // File::open gives the reason
    const bool is_folder = path != "-" && fs::is_directory(path, unknown);
    TextFormat own = format;
    own.detect = format.detect && (!is_folder || format.expect_records);
    const size_t before = text.sources.size();
    is_folder ? add_folder(path, out, text)
              : text.sources.push_back(open_source(path, format.encoding, scratch_folder));
    for (Source& source : std::span(text.sources).subspan(before))
      source.format = detect_format(source, Purpose::text, own);
  }
  text.has_documents = format.detect && text.sources.size() > 1;
  return text;
}

fs::path scratch_folder() {
  std::error_code unknown;
  const fs::path temporary = fs::temp_directory_path(unknown);
  return unknown ? "." : temporary;
}

Source open_file(const std::string& path, const std::string& encoding) {
  std::error_code unknown;  // File::open gives the reason
  if (fs::is_directory(path, unknown)) refuse("{} is a folder; name a file", path);
  return open_source(path, encoding, scratch_folder());
}

bool read_pieces(const Source& source, const std::function<void(std::string_view, int64_t)>& take,
                 Reading reading) {
  const bool strict = reading != Reading::raw;
  TextDecoder decoder(source.encoding);
  std::string pending;
  int64_t line = 1;
  size_t taken = 0;
  const auto wants_more = [&] {
    return reading != Reading::sample || (line <= kSampleLines && taken < kSampleBytes);
  };
  const auto drain = [&](size_t keep) {
    std::string_view rest = pending;
    while (rest.size() > keep && wants_more()) {
      const std::string_view piece = rest.substr(0, first_piece_length(rest, kLongestPiece));
      if (const size_t valid = valid_utf8_length(piece); strict && valid < piece.size())
        refuse_invalid(source, line, piece[valid]);
      take(piece, line);
      taken += piece.size();
      line += piece.ends_with('\n') ? 1 : 0;
      rest.remove_prefix(piece.size());
    }
    pending.erase(0, pending.size() - rest.size());
  };

  std::string block;
  const auto add_block = [&](std::string_view bytes) {
    block.clear();
    decoder.decode(bytes, block);
    if (block.find('\0') != std::string::npos) {
      refuse(
          "{} is a binary file, not text: it holds zero bytes (UTF-16 without a byte-order mark "
          "needs --encoding)",
          source.name);
    }
    for (std::string_view rest = block; !rest.empty();) {
      const size_t end = std::min(rest.find('\n'), rest.size());
      pending += rest.substr(0, end);
      if (end == rest.size()) break;
      if (pending.ends_with('\r')) pending.pop_back();
      pending += '\n';
      rest.remove_prefix(end + 1);
    }
    // Cutting always sees beyond a whole piece, so the pieces do not depend on the blocks.
    drain(kLongestPiece + 2);
    return wants_more();
  };
  if (source.copy) {
    read_decompressed(*source.copy, source.name, add_block);
  } else {
    read_decompressed(File::open(source.name), source.name, add_block);
  }
  if (!wants_more()) return false;
  decoder.finish(pending);
  if (pending.empty() && strict) refuse("{} is empty", source.name);
  if (!pending.empty() && !pending.ends_with('\n')) pending += '\n';
  drain(0);
  return pending.empty();
}

void read_text(const Text& text, const std::function<void(const Piece&)>& take) {
  constexpr int64_t kPiecesBetweenCalls = 256;
  int64_t pieces = 0;
  const auto pass_on = [&](const Piece& piece) {
    if (++pieces % kPiecesBetweenCalls == 0 && text.while_reading) text.while_reading();
    take(piece);
  };
  for (const Source& source : text.sources) {
    if (source.format.kind == FileFormat::Kind::text) {
      read_pieces(source, [&](std::string_view piece, int64_t line) {
        pass_on({piece});
        if (piece.ends_with('\n') && std::ranges::binary_search(source.document_ends, line))
          pass_on({"", true});
      });
      if (text.has_documents && source.document_ends.empty()) pass_on({"", true});
      continue;
    }
    const int64_t before = pieces;
    read_records(source, [&](const Record& record) {
      const std::string own = text_of(record, source.format.fields, source.name);
      for (std::string_view rest = own; !rest.empty();) {
        const size_t length = first_piece_length(rest, kLongestPiece);
        pass_on({rest.substr(0, length), length == rest.size()});
        rest.remove_prefix(length);
      }
    });
    if (pieces == before) refuse("{} is empty: no record has any text", source.name);
  }
}

void for_each_line(const Source& source, const std::function<void(std::string_view)>& take,
                   Reading reading) {
  std::string line;
  const auto add = [&](std::string_view piece, int64_t /*number*/) {
    line += piece.substr(0, piece.find('\n'));
    if (!piece.ends_with('\n')) return;
    take(line);
    line.clear();
  };
  read_pieces(source, add, reading);
  if (!line.empty()) take(line);  // a sample may end within one
}

Lines read_lines(const std::string& path, const std::string& encoding) {
  return lines_of(open_file(path, encoding), Reading::all);
}

std::string read_prompt(const std::string& path) { return join(read_lines(path).lines, "\n"); }

Lines read_column(const std::string& path, const std::string& field, const std::string& encoding,
                  Reading reading) {
  Source source = open_file(path, encoding);
  Lines plain = lines_of(source, reading);
  const auto is_valid = [](const std::string& line) {
    return valid_utf8_length(line) == line.size();
  };
  if (field.empty() && (plain.lines.empty() || !std::ranges::all_of(plain.lines, is_valid)))
    return plain;
  source.format = detect_format(source, Purpose::text,
                                field.empty() ? TextFormat{} : TextFormat{{field}, true});
  if (source.format.kind == FileFormat::Kind::text) return plain;
  Lines read{source.name};
  read_records(source, [&](const Record& record) {
    read.lines.push_back(line_of(record, source.format.fields[0], source.name));
  });
  return read;
}

size_t first_piece_length(std::string_view text, size_t most) {
  const std::string_view start = text.substr(0, most);
  if (const size_t end = start.find('\n'); end != std::string_view::npos) return end + 1;
  if (text.size() <= most) return text.size();
  const size_t space = start.rfind(' ');
  const size_t word_end =
      space == std::string_view::npos ? space : start.find_last_not_of(' ', space);
  if (word_end != std::string_view::npos && word_end >= most / 2) return word_end + 1;
  return std::max({character_boundary(text, most), character_length(text), size_t{1}});
}

}  // namespace headway
