#include "app/lines.h"

#include "app/pair_scores.h"
#include "app/text.h"
#include "base/fail.h"
#include "base/json.h"
#include "data/records.h"

namespace headway::app {

void score_lines(LoadedModel& loaded, const std::vector<std::string>& files,
                 const EvalSettings& settings, const OnLineScores& on_scores, Observer& observer) {
  constexpr size_t kTokensAtOnce = 1U << 17U;
  if (loaded.task().can(Use::translate))
    return score_pair_lines(loaded, files, settings, on_scores, observer);
  require_use(loaded.stored(), Use::generate);
  if (files.size() != 1 || settings.stride || settings.batch || !settings.include.empty() ||
      !settings.exclude.empty())
    refuse("--lines scores one file, and takes no --stride, --batch, --include or --exclude");
  const Model& model = loaded.model();
  Source source = open_file(files[0], settings.encoding);
  source.format =
      detect_format(source, Purpose::text,
                    {settings.text_fields.empty() ? model.text_fields : settings.text_fields,
                     !settings.text_fields.empty()});

  std::vector<LineScore> lines;
  std::vector<std::vector<TokenId>> texts;
  size_t waiting = 0;
  const auto flush = [&] {
    const std::vector<Score> scores = loaded.scorer(observer).score_each(texts);
    for (size_t i = 0; i < lines.size(); ++i) {
      if (!std::isfinite(scores[i].nats))
        fail("the model's loss on line {} is not finite", lines[i].line);
      lines[i].bytes = scores[i].bytes;
      lines[i].bits_per_byte = scores[i].bits_per_byte();
    }
    on_scores(lines);
    lines.clear();
    texts.clear();
    waiting = 0;
  };
  const auto add = [&](int64_t line, std::string text, bool is_record) {
    std::vector<TokenId>& tokens =
        texts.emplace_back(encode_as_file(model.tokenizer, text, observer));
    if (is_record && !tokens.empty() && model.ends_documents)
      tokens.push_back(model.tokenizer.end_of_document());
    if (!is_record) text.pop_back();
    lines.push_back({.line = line, .text = std::move(text)});
    waiting += tokens.size() + 1;
    if (waiting >= kTokensAtOnce) flush();
  };
  if (source.format.kind == FileFormat::Kind::text) {
    std::string text;
    read_pieces(source, [&](std::string_view piece, int64_t line) {
      text += piece;
      if (text.ends_with('\n')) add(line, std::exchange(text, {}), false);
    });
  } else {
    read_records(source, [&](const Record& record) {
      add(record.line, text_of(record, source.format.fields, source.name), true);
    });
  }
  flush();
}

LineScores score_lines(LoadedModel& loaded, const std::vector<std::string>& files,
                       const EvalSettings& settings, Observer& observer) {
  LineScores all;
  Json rows = Json::array();
  const auto keep = [&](std::span<const LineScore> lines) {
    for (const LineScore& one : lines) {
      all.lines.push_back(one);
      rows.push_back(
          {{"line", one.line}, {"bytes", one.bytes}, {"bits_per_byte", one.bits_per_byte}});
    }
  };
  score_lines(loaded, files, settings, keep, observer);
  all.json = json_line({{"lines", rows}});
  return all;
}

}  // namespace headway::app
