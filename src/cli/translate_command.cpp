// `translate` and `parse`.
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "data/line_stream.h"
#include "data/reader.h"
#include "tasks/translator.h"

namespace headway::cli {
namespace {

// Lines are sorted by length within so many.
constexpr size_t kLinesAtOnce = 2048;

class LineWriter {
 public:
  LineWriter(const TranslateFlags& flags, const Model& model, const Workspace& workspace, bool json)
      : model_(model),
        translator_(model, workspace, flags.beam, flags.batch),
        numbered_(flags.numbered),
        json_(json),
        prefix_(flags.prefix),
        source_prefix_(flags.source_prefix) {
    if (valid_utf8_length(source_prefix_) < source_prefix_.size())
      refuse("--source-prefix is not valid UTF-8");
    if (prefix_.find_first_of("\r\n") != std::string::npos) refuse("--prefix must be one line");
    if (valid_utf8_length(prefix_) < prefix_.size()) refuse("--prefix is not valid UTF-8");
    if (flags.prefix_file == "-" && flags.input == "-")
      refuse("standard input can be read only once");
    if (!flags.prefix_file.empty()) prefixes_ = read_lines(flags.prefix_file);
  }

  void take(std::vector<std::string> lines) {
    std::vector<std::string> prefixes(lines.size(), prefix_);
    for (size_t i = 0; i < lines.size(); ++i) {
      check_line(done_ + i + 1, lines[i]);
      if (!prefixes_) continue;
      if (done_ + i >= prefixes_->lines.size())
        refuse("{} has only {} lines, and the input has more", prefixes_->file, done_ + i);
      prefixes[i] = prefixes_->lines[done_ + i];
    }
    std::string text;
    for (const Translation& translation : translator_.translate(lines, prefixes, source_prefix_))
      add(++done_, translation, text);
    print_result(text);
  }

  void finish() const {
    if (prefixes_ && prefixes_->lines.size() != done_)
      refuse("{} has {} lines, and the input had {}", prefixes_->file, prefixes_->lines.size(),
             done_);
    if (json_) print_json({{"outputs", outputs_}});
  }

 private:
  static void warn(size_t line, std::string_view text) {
    print_note("warning", fmt::format("line {} {}", line, text));
  }

  void check_line(size_t number, std::string& line) {
    if (line.find('\0') != std::string::npos)
      refuse("line {} holds zero bytes, so the input is not text; name a compressed file as FILE",
             number);
    if (valid_utf8_length(line) < line.size()) {
      warn(number, "is not valid UTF-8; its bad bytes are read as U+FFFD");
      line = replace_invalid_utf8(line);
    }
    if (!model_.composes && !warned_of_form_ && compose(line) != line) {
      warned_of_form_ = true;
      warn(number,
           "is the first that is not in Unicode's composed form, which the model may not know");
    }
  }

  void add(size_t number, const Translation& translation, std::string& text) {
    if (translation.parts > 1) {
      warn(number, fmt::format("is longer than any that the model learned from, so it was taken in "
                               "{} parts",
                               translation.parts));
    }
    if (translation.cut) warn(number, "has an output that did not end, and was cut");
    auto best = nlohmann::ordered_json::array();
    for (const auto& [output, score, log_probability] : translation.best) {
      if (json_) {
        best.push_back({{"text", output}, {"score", score}, {"log_probability", log_probability}});
      } else {
        text += numbered_ ? fmt::format("{}\t{:.4f}\t{}\n", number, score, output) : output + "\n";
      }
    }
    if (json_) {
      outputs_.push_back({{"text", translation.best[0].text},
                          {"best", best},
                          {"parts", translation.parts},
                          {"cut", translation.cut}});
    }
  }

  const Model& model_;
  Translator translator_;
  bool numbered_;
  bool json_;
  std::string prefix_;
  std::string source_prefix_;
  std::optional<Lines> prefixes_;
  size_t done_ = 0;
  bool warned_of_form_ = false;
  nlohmann::ordered_json outputs_ = nlohmann::ordered_json::array();
};

}  // namespace

int run_translate(const TranslateFlags& flags, ModelKind kind, const Common& common) {
  const StoredModel stored = open_model(flags.model, kind);
  const Model& model = stored.model;
  const Workspace workspace = stored.load_for_inference(open_device(common));
  LineWriter writer(flags, model, workspace, common.json);
  if (flags.input == "-") {
    LineStream input(File::standard_input());
    for (auto lines = input.next(kLinesAtOnce); !lines.empty(); lines = input.next(kLinesAtOnce))
      writer.take(std::move(lines));
  } else {
    const std::vector<std::string> lines = read_raw_lines(flags.input).lines;
    for (std::span rest = lines; !rest.empty();) {
      const std::span some = rest.first(std::min(kLinesAtOnce, rest.size()));
      writer.take({some.begin(), some.end()});
      rest = rest.subspan(some.size());
    }
  }
  writer.finish();
  return 0;
}

}  // namespace headway::cli
