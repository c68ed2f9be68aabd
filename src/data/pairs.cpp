#include "data/pairs.h"

#include "base/fail.h"
#include "base/unicode.h"
#include "data/records.h"

namespace headway {
namespace {

void add_pair(std::string_view source, std::string_view target, int64_t line, ParallelText& text) {
  if (trim(source).empty() || trim(target).empty()) return text.empty.add(line);
  text.pairs.push_back({std::string(trim(source)), std::string(trim(target)), line});
}

ParallelText pair_files(const std::string& source_file, const std::string& target_file,
                        const std::string& encoding) {
  const Lines source = read_lines(source_file, encoding);
  const Lines target = read_lines(target_file, encoding);
  if (source.lines.size() != target.lines.size()) {
    refuse("{} has {} lines and {} has {}; line N of one must translate line N of the other",
           source.file, source.lines.size(), target.file, target.lines.size());
  }
  ParallelText text{source.file};
  for (size_t i = 0; i < source.lines.size(); ++i)
    add_pair(source.lines[i], target.lines[i], static_cast<int64_t>(i) + 1, text);
  return text;
}

ParallelText pair_fields(Source source, const TextFormat& wanted) {
  const FileFormat& format = source.format = detect_format(source, Purpose::pairs, wanted);
  if (format.fields.size() != 2)
    refuse("give --text-field twice: for the source, then for the target");
  ParallelText text{.name = source.name, .fields = format.fields};
  if (format.header_line == 0 && wanted.fields.empty() && format.width > 2)
    text.columns = format.width;
  read_records(source, [&](const Record& record) {
    if (format.ragged && record.fields.empty()) return text.misshapen.add(record.line);
    const std::string first = line_of(record, format.fields[0], text.name);
    add_pair(first, line_of(record, format.fields[1], text.name), record.line, text);
  });
  return text;
}

}  // namespace

ParallelText read_pairs(const std::vector<std::string>& files, TextFormat format) {
  format.expect_records = !format.fields.empty();
  ParallelText text = files.size() > 1
                          ? pair_files(files[0], files[1], format.encoding)
                          : pair_fields(open_file(files.at(0), format.encoding), format);
  if (text.pairs.empty()) refuse("{} has no pair with text on both sides", text.name);
  return text;
}

}  // namespace headway
