#include "data/reader.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/fail.h"
#include "base/unicode.h"
#include "base/words.h"
#include "data/decompress.h"

namespace headway {
namespace {

using Take = std::function<void(const Piece&)>;

Source copy_stream(File stream, const fs::path& scratch_folder) {
  const auto copy = std::make_shared<File>(File::unnamed(scratch_folder));
  std::string block(size_t{1} << 16U, '\0');
  while (const size_t count = stream.read(block.data(), block.size()))
    copy->write({block.data(), count});
  return {stream.path().string(), copy};
}

// Follows links, but not round in a circle.
void list_files(const fs::path& folder, const fs::path& skipped, std::set<fs::path> enclosing,
                std::vector<std::string>& names) {
  if (!enclosing.insert(fs::canonical(folder)).second) return;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    std::error_code absent;
    if (entry.path().filename().string().starts_with('.') || fs::equivalent(entry, skipped, absent))
      continue;
    if (!entry.exists(absent)) refuse("{} is a link to nothing", entry.path().string());
    if (entry.is_directory()) list_files(entry, skipped, enclosing, names);
    if (entry.is_regular_file()) names.push_back(entry.path().string());
  }
}

void add_folder(const fs::path& folder, const fs::path& skipped, std::vector<Source>& sources) {
  if (std::error_code absent; fs::equivalent(folder, skipped, absent))
    refuse("{} is both the text and --out; choose another --out", folder.string());
  std::vector<std::string> names;
  try {
    list_files(folder, skipped, {}, names);
  } catch (const fs::filesystem_error& error) {
    refuse("cannot read the folder {}: {}", folder.string(), error.code().message());
  }
  if (names.empty()) refuse("the folder {} holds no files", folder.string());
  std::ranges::sort(names);
  for (std::string& name : names) sources.push_back({std::move(name)});
}

// Calls take(piece, line number) for the cleaned pieces of one file.
void read_pieces(const Source& source, const std::function<void(std::string_view, int64_t)>& take,
                 bool strict = true) {
  TextDecoder decoder;
  std::string pending;
  int64_t line = 1;
  bool empty = true;
  const auto drain = [&](size_t keep) {
    std::string_view rest = pending;
    while (rest.size() > keep) {
      const std::string_view piece = rest.substr(0, first_piece_length(rest, kLongestPiece));
      if (const size_t valid = valid_utf8_length(piece); strict && valid < piece.size()) {
        refuse_invalid_utf8(source.name, line, piece[valid]);
      }
      take(piece, line);
      empty = false;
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
          "{} is a binary file, not text: it holds zero bytes (if it is UTF-16, it needs a "
          "byte-order mark)",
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
    return true;
  };
  if (source.copy) {
    read_decompressed(*source.copy, source.name, add_block);
  } else {
    read_decompressed(File::open(source.name), source.name, add_block);
  }
  decoder.finish(pending);
  if (pending.empty() && empty && !strict) return;
  if (pending.empty() && empty) refuse("{} is empty", source.name);
  if (!pending.ends_with('\n')) pending += '\n';
  drain(0);
}

std::string text_of_record(const std::string& json, const std::vector<std::string>& fields,
                           const std::string& place) {
  const auto record = nlohmann::json::parse(json, nullptr, false);
  if (!record.is_object()) {
    refuse("{}: this line is not a JSON object; JSON Lines has one whole {{...}} on each line",
           place);
  }
  std::vector<std::string> parts;
  for (const std::string& field : fields) {
    const auto value = record.find(field);
    if (value == record.end()) {
      std::vector<std::string> present;
      for (const auto& item : record.items()) present.push_back(item.key());
      refuse("{}: the record has no field \"{}\"; choose with --text-field from: {}", place, field,
             join(present));
    }
    if (value->is_null()) continue;
    if (!value->is_string())
      refuse("{}: the field \"{}\" holds {}, not a string", place, field, value->type_name());
    if (!value->get_ref<const std::string&>().empty()) parts.push_back(value->get<std::string>());
  }
  return join(parts, "\n");
}

void read_records(const Source& source, const TextFormat& format, const Take& take) {
  const std::vector<std::string> fields =
      format.fields.empty() ? std::vector<std::string>{"text"} : format.fields;
  std::string json;
  bool empty = true;
  read_pieces(source, [&](std::string_view piece, int64_t line) {
    json += piece;
    if (!piece.ends_with('\n')) return;
    const bool blank = json.find_first_not_of(" \t\r\n") == std::string::npos;
    const std::string text =
        blank ? "" : text_of_record(json, fields, fmt::format("{}:{}", source.name, line));
    json.clear();
    for (std::string_view rest = text; !rest.empty(); empty = false) {
      const size_t length = first_piece_length(rest, kLongestPiece);
      take({rest.substr(0, length), length == rest.size()});
      rest.remove_prefix(length);
    }
  });
  if (empty) refuse("{} is empty: no record has any text", source.name);
}

Lines lines_of(const std::string& path, bool strict) {
  std::error_code unknown;
  if (fs::is_directory(path, unknown)) refuse("{} is a folder; name a file", path);
  const fs::path scratch = fs::temp_directory_path(unknown);
  const Source source = open_text({path}, {}, unknown ? "." : scratch).sources[0];
  Lines read{source.name};
  const auto add = [&](std::string_view piece, int64_t line) {
    read.lines.resize(line);
    read.lines.back() += piece.substr(0, piece.find('\n'));
  };
  read_pieces(source, add, strict);
  return read;
}

}  // namespace

Text open_text(const std::vector<std::string>& paths, const TextFormat& format,
               const fs::path& scratch_folder, const fs::path& skipped) {
  Text text{{}, format};
  for (const std::string& path : paths) {
    std::error_code unknown;  // File::open gives the reason
    if (path == "-") {
      text.sources.push_back(copy_stream(File::standard_input(), scratch_folder));
    } else if (fs::is_directory(path, unknown)) {
      add_folder(path, skipped, text.sources);
    } else if (fs::is_regular_file(path, unknown)) {
      text.sources.push_back({path});
    } else {
      text.sources.push_back(copy_stream(File::open(path), scratch_folder));
    }
  }
  return text;
}

bool holds_records(std::string name, const TextFormat& format) {
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  fs::path path = name;
  if (path.extension() == ".gz" || path.extension() == ".zst") path.replace_extension();
  const fs::path extension = path.extension();
  return extension == ".jsonl" || extension == ".ndjson" ||
         (format.expect_records && extension != ".txt" && extension != ".md");
}

void read_text(const Text& text, const Take& take) {
  constexpr int64_t kPiecesBetweenCalls = 256;
  int64_t pieces = 0;
  const Take pass_on = [&](const Piece& piece) {
    if (++pieces % kPiecesBetweenCalls == 0 && text.while_reading) text.while_reading();
    take(piece);
  };
  for (const Source& source : text.sources) {
    if (holds_records(source.name, text.format)) {
      read_records(source, text.format, pass_on);
    } else {
      read_pieces(source, [&](std::string_view piece, int64_t /*line*/) { pass_on({piece}); });
    }
  }
}

Lines read_lines(const std::string& path) { return lines_of(path, true); }
Lines read_raw_lines(const std::string& path) { return lines_of(path, false); }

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
