#include "app/translation.h"

#include "app/checks.h"
#include "base/json.h"
#include "data/line_stream.h"
#include "data/reader.h"

namespace headway::app {
namespace {

// Lines are sorted by length within so many.
constexpr size_t kLinesAtOnce = 2048;

Translator& translator_for(LoadedModel& loaded, const TranslateSettings& settings, int n_best,
                           Logger& logger) {
  const int width =
      settings.beam.value_or(loaded.model().generation.beam.value_or(BeamOptions().width));
  check_range("--beam", width, 1, 1024);
  check_range("--n-best", n_best, 1, 1024);
  check_range("--batch", settings.batch, 1, 4096);
  check_utf8("--source-prefix", settings.source_prefix);
  if (settings.prefix.find_first_of("\r\n") != std::string::npos)
    refuse("--prefix must be one line");
  check_utf8("--prefix", settings.prefix);
  return loaded.translator({width, settings.length_penalty, n_best}, settings.batch, logger);
}

std::optional<Glossary> glossary_for(const TranslateSettings& settings) {
  if (settings.glossary.empty()) return std::nullopt;
  if (settings.raw) refuse("--raw leaves a line unchanged, so it does not go with --glossary");
  return read_glossary(settings.glossary);
}

LineOptions options_for(const TranslateSettings& settings, std::span<const std::string> prefixes,
                        const std::optional<Glossary>& glossary) {
  return {prefixes, settings.source_prefix, glossary ? &*glossary : nullptr, settings.raw};
}

class FileTranslator {
 public:
  FileTranslator(LoadedModel& loaded, const TranslateFileRequest& request,
                 const OnTranslations& on_translations, Logger& logger)
      : settings_(request.settings),
        translator_(translator_for(loaded, settings_, request.n_best.value_or(1), logger)),
        on_translations_(on_translations),
        logger_(logger),
        checks_form_(!loaded.model().composes) {
    if ((request.prefix_file == "-" ? 1 : 0) + (settings_.glossary == "-" ? 1 : 0) +
            (request.file == "-" ? 1 : 0) >
        1)
      refuse("standard input can be read only once");
    if (!request.prefix_file.empty()) prefixes_ = read_lines(request.prefix_file, request.encoding);
  }

  void translate(std::span<std::string> lines) {
    std::vector<std::string> prefixes(lines.size(), settings_.prefix);
    for (size_t i = 0; i < lines.size(); ++i) {
      check_line(done_ + i + 1, lines[i]);
      if (!prefixes_) continue;
      if (done_ + i >= prefixes_->lines.size())
        refuse("{} has only {} lines, and the input has more", prefixes_->file, done_ + i);
      prefixes[i] = prefixes_->lines[done_ + i];
    }
    const size_t first = done_ + 1;
    const std::vector<Translation> translations =
        translator_.translate(lines, options_for(settings_, prefixes, glossary_));
    for (const Translation& translation : translations) {
      ++done_;
      if (translation.is_too_long) {
        warn(done_, fmt::format("has a sentence that is longer than any that the model learned "
                                "from, so it was taken "
                                "in {} parts",
                                translation.parts));
      }
      if (translation.cut) warn(done_, "has an output that did not end, and was cut");
    }
    on_translations_(first, translations);
  }

  void finish() const {
    if (prefixes_ && prefixes_->lines.size() != done_)
      refuse("{} has {} lines, and the input had {}", prefixes_->file, prefixes_->lines.size(),
             done_);
  }

 private:
  void warn(size_t line, std::string_view text) {
    logger_.note("warning", fmt::format("line {} {}", line, text));
  }

  void check_line(size_t number, std::string& line) {
    if (line.find('\0') != std::string::npos)
      refuse("line {} holds zero bytes, so the input is not text; name a compressed file as FILE",
             number);
    if (valid_utf8_length(line) < line.size()) {
      warn(number, "is not valid UTF-8; its bad bytes are read as U+FFFD");
      line = replace_invalid_utf8(line);
    }
    if (checks_form_ && compose(line) != line) {
      checks_form_ = false;
      warn(number,
           "is the first that is not in Unicode's composed form, which the model may not know");
    }
  }

  const TranslateSettings& settings_;
  std::optional<Glossary> glossary_ = glossary_for(settings_);
  Translator& translator_;
  const OnTranslations& on_translations_;
  Logger& logger_;
  bool checks_form_;
  std::optional<Lines> prefixes_;
  size_t done_ = 0;
};

}  // namespace

std::vector<TranslatedText> translate_texts(LoadedModel& loaded, std::span<const std::string> texts,
                                            const TranslateSettings& settings, Observer& observer) {
  if (!loaded.task().can(Use::parse) || !(settings.source_prefix + settings.prefix).empty() ||
      !settings.glossary.empty())
    require_use(loaded.stored(), Use::translate);
  for (const std::string& text : texts) check_utf8("a text to translate", text);
  const auto [lines, owners] = split_into_lines(texts);
  const std::vector<Translation> by_line =
      translator_for(loaded, settings, 1, observer)
          .translate(lines,
                     options_for(settings, std::vector(lines.size(), settings.prefix),
                                 glossary_for(settings)),
                     [&] { observer.progressed("translating", {}); });
  std::vector<TranslatedText> outputs;
  for (const auto& [best, parts, cut, is_too_long] : join_lines(by_line, owners)) {
    outputs.push_back({best[0].text, best[0].log_probability, parts, cut});
    if (cut)
      observer.note("warning", fmt::format("output {} did not end, and was cut", outputs.size()));
  }
  return outputs;
}

void translate_file(LoadedModel& loaded, Use use, const TranslateFileRequest& request,
                    const OnTranslations& on_translations, Observer& observer) {
  require_use(loaded.stored(), use);
  FileTranslator translator(loaded, request, on_translations, observer);
  if (request.file == "-" && request.text_field.empty()) {
    LineStream input(File::standard_input(), request.encoding);
    for (auto lines = input.next(kLinesAtOnce); !lines.empty(); lines = input.next(kLinesAtOnce))
      translator.translate(lines);
  } else {
    std::vector<std::string> lines =
        read_column(request.file, request.text_field, request.encoding, Reading::raw).lines;
    for (size_t at = 0; at < lines.size(); at += kLinesAtOnce)
      translator.translate(std::span(lines).subspan(at, std::min(kLinesAtOnce, lines.size() - at)));
  }
  translator.finish();
}

std::string translations_json(std::span<const Translation> translations) {
  Json outputs = Json::array();
  for (const auto& [texts, parts, cut, is_too_long] : translations) {
    Json best = Json::array();
    for (const auto& [text, score, log_probability] : texts)
      best.push_back({{"text", text}, {"score", score}, {"log_probability", log_probability}});
    outputs.push_back({{"text", texts[0].text}, {"best", best}, {"parts", parts}, {"cut", cut}});
  }
  return json_line({{"outputs", outputs}});
}

}  // namespace headway::app
