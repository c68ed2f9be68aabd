#include "data/folder.h"

#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <span>

#include "base/fail.h"
#include "base/words.h"
#include "data/records.h"

namespace headway {
namespace {

using Parts = std::vector<std::string>;

// Of a larger file only the start is tried, as a run may not need to read it all.
constexpr uintmax_t kMostBytesTried = 8U << 20U;

// As .gitignore has them.
struct Pattern {
  Parts parts{};
  size_t depth = 0;  // of the folder that it starts from
  bool negated = false;
  bool folders_only = false;
};

Pattern pattern_of(std::string text, size_t depth) {
  Pattern pattern{.depth = depth, .folders_only = text.ends_with('/')};
  if (pattern.folders_only) text.pop_back();
  if (text.find('/') == std::string::npos) pattern.parts = {"**"};
  for (const fs::path& part : fs::path(text).relative_path()) {
    if (part != ".") pattern.parts.push_back(part);
  }
  // At the end, it stands for all that is inside.
  if (!pattern.parts.empty() && pattern.parts.back() == "**") pattern.parts.emplace_back("*");
  return pattern;
}

bool matches(const Pattern& pattern, const Parts& path, bool is_folder) {
  if (pattern.folders_only && !is_folder) return false;
  // Whether the pattern so far can stand for so many parts of the path.
  std::vector<bool> reached(path.size() + 1);
  reached[pattern.depth] = true;
  for (const std::string& part : pattern.parts) {
    std::vector<bool> next(reached.size());
    for (size_t i = 0; i < next.size(); ++i) {
      next[i] = part == "**" ? reached[i] || (i > 0 && next[i - 1])
                             : i > 0 && reached[i - 1] &&
                                   ::fnmatch(part.c_str(), path[i - 1].c_str(), 0) == 0;
    }
    reached = std::move(next);
  }
  return reached.back();
}

bool any_matches(const Parts& globs, const Parts& path, bool is_folder) {
  return std::ranges::any_of(globs, [&](const std::string& glob) {
    return matches(pattern_of(glob, 0), path, is_folder);
  });
}

void read_ignored(const fs::path& file, size_t depth, std::vector<Pattern>& patterns) {
  if (!fs::is_regular_file(file)) return;
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    if (line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
    while (line.ends_with('\r') || (line.ends_with(' ') && !line.ends_with("\\ "))) line.pop_back();
    if (line.empty() || line.starts_with('#')) continue;
    const bool negated = line.starts_with('!');
    patterns.push_back(pattern_of(line.substr(negated ? 1 : 0), depth));
    patterns.back().negated = negated;
  }
}

// Null if it is text.
const char* fault_of(const fs::directory_entry& file, const std::string& encoding) {
  if (file.file_size() == 0) return "empty";
  if (!std::ifstream(file.path())) return "unreadable";
  try {
    read_pieces(
        {.name = file.path(), .encoding = encoding},
        [](std::string_view /*piece*/, int64_t /*line*/) {},
        file.file_size() > kMostBytesTried ? Reading::sample : Reading::all);
    return nullptr;
  } catch (const InputError&) {
    return "binary or not valid text";
  }
}

void count_skipped(Text& text, const char* reason, const std::string& path) {
  if (SkippedFiles& alike = text.skipped[reason]; alike.count++ == 0) alike.first = path;
}

// A source tree has JSON Lines that are logs and test data, and not records of text. But if most of
// a folder is such, it is a dataset, and its fault is thrown.
void skip_faulty_records(Text& text, ptrdiff_t first) {
  std::set<std::string> faulty;
  std::exception_ptr fault;
  int64_t lead = 0;  // of the faulty files' bytes over the others'
  for (Source source : std::span(text.sources).subspan(first)) {
    const uintmax_t bytes = fs::file_size(source.name);
    try {
      source.format = detect_format(source, Purpose::text, {.detect = false});
      const auto try_text = [&](const Record& record) {
        text_of(record, source.format.fields, source.name);
      };
      if (source.format.kind != FileFormat::Kind::text)
        read_records(source, try_text, bytes > kMostBytesTried ? Reading::sample : Reading::all);
      lead -= static_cast<int64_t>(bytes);
    } catch (const InputError&) {
      if (faulty.empty()) fault = std::current_exception();
      faulty.insert(source.name);
      count_skipped(text, "JSON Lines but not records of text", source.name);
      lead += static_cast<int64_t>(bytes);
    }
  }
  if (lead > 0) std::rethrow_exception(fault);
  const auto is_faulty = [&](const Source& source) { return faulty.contains(source.name); };
  text.sources.erase(std::remove_if(text.sources.begin() + first, text.sources.end(), is_faulty),
                     text.sources.end());
}

struct Walk {
  const fs::path& out;
  Text& text;
  std::set<fs::path> enclosing{};  // so that links do not lead round in a circle
  std::vector<Pattern> ignored{};
  Parts path{};

  [[nodiscard]] bool is_ignored(bool is_folder) const {
    const auto last = std::find_if(ignored.rbegin(), ignored.rend(), [&](const Pattern& pattern) {
      return matches(pattern, path, is_folder);
    });
    return last != ignored.rend() && !last->negated;
  }

  // Null if the entry is to be read. `included` if an --include names it or a folder around it.
  [[nodiscard]] const char* reason_to_skip(const fs::directory_entry& entry, bool included) const {
    std::error_code absent;
    const bool is_folder = entry.is_directory(absent);
    if (any_matches(text.format.exclude, path, is_folder)) return "named by --exclude";
    if (is_ignored(is_folder)) return "named by .gitignore";
    if (!is_folder && !included) return "not named by --include";
    if (!entry.exists(absent)) return "linked to nothing";
    if (!is_folder)
      return entry.is_regular_file() ? fault_of(entry, text.format.encoding) : "not a regular file";
    if (::access(entry.path().c_str(), R_OK | X_OK) != 0) return "unreadable";
    const bool is_model = std::ranges::any_of(
        std::array{"model.safetensors", "race.json", "search.sqlite"},
        [&](const char* name) { return fs::exists(entry.path() / name, absent); });
    return is_model && text.format.detect ? "holding a model" : nullptr;
  }

  void add(const fs::path& folder, bool included) {
    const auto [own, is_new] = enclosing.insert(fs::canonical(folder));
    if (!is_new) return;
    const size_t inherited = ignored.size();
    if (text.format.detect) read_ignored(folder / ".gitignore", path.size(), ignored);
    for (const fs::directory_entry& entry :
         std::set(fs::directory_iterator(folder), fs::directory_iterator())) {
      std::error_code absent;
      if (entry.path().filename().string().starts_with('.') || fs::equivalent(entry, out, absent))
        continue;
      path.push_back(entry.path().filename());
      const bool is_folder = entry.is_directory(absent);
      const bool named = included || any_matches(text.format.include, path, is_folder);
      if (const char* const reason = reason_to_skip(entry, named)) {
        count_skipped(text, reason, entry.path());
      } else if (is_folder) {
        add(entry, named);
      } else {
        text.sources.push_back({.name = entry.path(), .encoding = text.format.encoding});
      }
      path.pop_back();
    }
    ignored.resize(inherited);
    enclosing.erase(own);
  }
};

}  // namespace

void add_folder(const fs::path& folder, const fs::path& out, Text& text) {
  if (std::error_code absent; fs::equivalent(folder, out, absent))
    refuse("{} is both the text and --out; choose another --out", folder.string());
  const ptrdiff_t before = std::ssize(text.sources);
  try {
    Walk{out, text}.add(folder, text.format.include.empty());
  } catch (const fs::filesystem_error& error) {
    refuse("cannot read the folder {}: {}", folder.string(), error.code().message());
  }
  if (std::ssize(text.sources) == before) {
    refuse("the folder {} holds no files{}", folder.string(),
           text.skipped.empty() ? "" : " to read. Skipped: " + describe_skipped(text));
  }
  std::ranges::sort(text.sources.begin() + before, text.sources.end(), {}, &Source::name);
  if (text.format.detect && text.format.fields.empty()) skip_faulty_records(text, before);
}

std::string describe_skipped(const Text& text) {
  std::vector<std::string> parts;
  for (const auto& [reason, files] : text.skipped)
    parts.push_back(fmt::format("{} {}, such as {:?}", files.count, reason, files.first));
  return join(parts, "; ");
}

}  // namespace headway
