#include "data/pairs.h"

#include "base/fail.h"
#include "base/unicode.h"
#include "data/pair_spool.h"
#include "data/records.h"
#include "data/tmx.h"

namespace headway {
namespace {

void pair_files(const Source& source, const Source& target, const fs::path& scratch_folder,
                const TakePair& take) {
  PairSpool sources(scratch_folder);
  for_each_line(source, [&](std::string_view line) {
    sources.add({std::string(line), {}, sources.size() + 1});
  });
  PairSpool::Cursor cursor(sources);
  TextPair pair;
  int64_t targets = 0;
  for_each_line(target, [&](std::string_view line) {
    ++targets;
    if (!cursor.next(pair)) return;
    pair.target = line;
    take(pair);
  });
  if (sources.size() != targets) {
    refuse("{} has {} lines and {} has {}; line N of one must translate line N of the other",
           source.name, sources.size(), target.name, targets);
  }
}

void pair_fields(Source source, const TextFormat& wanted, ParallelText& text,
                 const TakePair& take) {
  const FileFormat& format = source.format = detect_format(source, Purpose::pairs, wanted);
  if (format.fields.size() != 2)
    refuse("give --text-field twice: for the source, then for the target");
  text.fields = format.fields;
  if (format.header_line == 0 && wanted.fields.empty() && format.width > 2)
    text.columns = format.width;
  read_records(source, [&](const Record& record) {
    if (format.ragged && record.fields.empty()) return text.misshapen.add(record.line);
    take({line_of(record, format.fields[0], text.name),
          line_of(record, format.fields[1], text.name), record.line});
  });
}

}  // namespace

ParallelText read_pairs(const std::vector<std::string>& files, TextFormat format,
                        const fs::path& scratch_folder, const TakePair& take) {
  format.expect_records = !format.fields.empty();
  const Source first = open_file(files.at(0), format.encoding);
  ParallelText text{first.name};
  const TakePair take_filled = [&](const TextPair& read) {
    const TextPair pair{std::string(trim(read.source)), std::string(trim(read.target)), read.line};
    if (pair.source.empty() || pair.target.empty()) return text.empty.add(pair.line);
    if (text.pairs.empty()) text.pairs.push_back(pair);
    take(pair);
  };
  if (files.size() > 1) {
    pair_files(first, open_file(files[1], format.encoding), scratch_folder, take_filled);
  } else if (is_tmx(first)) {
    text.fields = read_tmx(first, format.fields, take_filled);
  } else {
    pair_fields(first, format, text, take_filled);
  }
  if (text.pairs.empty()) refuse("{} has no pair with text on both sides", text.name);
  return text;
}

ParallelText read_pairs(const std::vector<std::string>& files, const TextFormat& format) {
  std::vector<TextPair> pairs;
  ParallelText text = read_pairs(files, format, scratch_folder(),
                                 [&](const TextPair& pair) { pairs.push_back(pair); });
  text.pairs = std::move(pairs);
  return text;
}

}  // namespace headway
