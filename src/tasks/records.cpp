#include "tasks/records.h"

#include <algorithm>

#include "base/fail.h"
#include "base/unicode.h"
#include "tasks/task.h"

namespace headway {
namespace {

using Paths = std::vector<std::string>;

Paths with_both(Paths paths, const std::string& source, const std::string& target,
                std::string_view flag) {
  if (source.empty() != target.empty())
    refuse("--{0}source and --{0}target go together; give both", flag);
  if (!source.empty()) paths.insert(paths.end(), {source, target});
  return paths;
}

bool any_is_piped(const Paths& paths) {
  return std::ranges::any_of(paths, [](const std::string& path) {
    return path == "-" || path.starts_with("/dev/fd/") || path == "/dev/stdin";
  });
}

}  // namespace

Paths DataRequest::training_files() const {
  Paths all = with_both(files, source, target, "");
  for (const std::string& file : {pairs, trees, labelled}) {
    if (!file.empty()) all.push_back(file);
  }
  return all;
}

Paths DataRequest::validation_files() const {
  return with_both(valid_files, valid_source, valid_target, "valid-");
}

bool DataRequest::reads_a_pipe() const {
  return any_is_piped(training_files()) || any_is_piped(validation_files());
}

std::unique_ptr<Records> read_records(const Task& task, const DataRequest& request,
                                      const ReadContext& context, Logger& logger) {
  Provenance named =
      context.stored != nullptr ? *context.stored : Provenance{.detects_format = true};
  named.files = files_again(request.training_files(), named.files);
  named.valid_files = files_again(request.validation_files(), named.valid_files);
  if (!request.include.empty()) named.include = request.include;
  if (!request.exclude.empty()) named.exclude = request.exclude;
  for (const std::string& encoding : {request.columns.encoding, request.encoding}) {
    if (!encoding.empty()) named.encoding = encoding;
  }
  if (std::ranges::count(named.files, "-") + std::ranges::count(named.valid_files, "-") > 1)
    refuse("standard input can be read only once");
  std::unique_ptr<Records> records = task.read(named, request, context, logger);
  records->provenance.files = absolute_paths(named.files);
  records->provenance.valid_files = absolute_paths(named.valid_files);
  records->provenance.detects_format = named.detects_format;
  records->provenance.include = named.include;
  records->provenance.exclude = named.exclude;
  records->provenance.encoding = named.encoding;
  return records;
}

std::string quote_start(std::string_view text) {
  constexpr size_t kMostBytes = 60;
  const std::string_view whole = trim(text);
  const std::string_view start = whole.substr(0, character_boundary(whole, kMostBytes));
  return fmt::format("{:?}{}", start, start.size() < whole.size() ? "..." : "");
}

std::string quote_ends(std::string_view text) {
  constexpr size_t kBytesOfAnEnd = 120;
  const std::string_view whole = trim(text);
  if (whole.size() <= 2 * kBytesOfAnEnd) return fmt::format("{:?}", whole);
  return fmt::format("{:?}...{:?}", whole.substr(0, character_boundary(whole, kBytesOfAnEnd)),
                     whole.substr(character_boundary(whole, whole.size() - kBytesOfAnEnd)));
}

Paths absolute_paths(Paths paths) {
  for (std::string& path : paths) {
    if (path != "-") path = fs::absolute(path).lexically_normal().string();
  }
  return paths;
}

Paths files_again(const Paths& given, const Paths& stored) {
  if (given.empty() && any_is_piped(stored))
    refuse(
        "the text came through a pipe; to supply it again, repeat the first command with --resume");
  return given.empty() ? stored : given;
}

}  // namespace headway
