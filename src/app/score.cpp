#include "app/score.h"

#include <fmt/ranges.h>

#include "app/checks.h"
#include "base/json.h"
#include "data/reader.h"
#include "metrics/brackets.h"
#include "metrics/translation.h"

namespace headway::app {
namespace {

constexpr int kUsualResamples = 1000;

// One file's standing under a metric.
struct Scored {
  std::string name;
  metrics::Tally tally;
  metrics::Metric metric;
  std::string signature;
  std::string remarks{};
  Json figures = Json::object();

  [[nodiscard]] double score() const { return metric(metrics::total_of(tally)); }
};

std::string text_signature(const ScoreSettings& settings) {
  return fmt::format("nrefs:{}|case:{}", settings.references.size(),
                     settings.lowercase ? "lc" : "mixed");
}

Scored score_bleu(const Lines& output, const std::vector<Lines>& references,
                  const ScoreSettings& settings, Logger& logger) {
  const metrics::Segmentation segmentation = settings.tokenize.empty()
                                                 ? metrics::segmentation_for(references[0].lines)
                                                 : metrics::parse_segmentation(settings.tokenize);
  if (const int64_t tokenised = metrics::count_tokenised_lines(output);
      segmentation != metrics::Segmentation::spaces && 4 * tokenised > std::ssize(output.lines)) {
    logger.note("warning",
                fmt::format("{} looks tokenised: {} lines end in ' .'. Its score will not "
                            "compare with those of plain text",
                            output.file, tokenised));
  }
  const metrics::Tally tally = metrics::tally_sentences(
      output, references, [&](std::string_view sentence, const metrics::References& own) {
        return bleu_counts(sentence, own, segmentation, settings.lowercase);
      });
  const metrics::Bleu bleu = metrics::bleu_of(metrics::total_of(tally));
  return {
      "BLEU",
      tally,
      [](const metrics::Counts& counts) { return metrics::bleu_of(counts).score; },
      fmt::format("{}|eff:no|tok:{}|smooth:exp", text_signature(settings), name_of(segmentation)),
      fmt::format("precisions {:.1f}; brevity penalty {:.3f}, from {} words against {}\n",
                  fmt::join(bleu.precisions, "/"), bleu.brevity_penalty, bleu.output_length,
                  bleu.reference_length),
      {{"precisions", bleu.precisions},
       {"brevity_penalty", bleu.brevity_penalty},
       {"output_length", bleu.output_length},
       {"reference_length", bleu.reference_length}}};
}

Scored score_chrf(const Lines& output, const std::vector<Lines>& references,
                  const ScoreSettings& settings) {
  const auto count = [&](std::string_view sentence, const metrics::References& own) {
    return metrics::chrf_counts(sentence, own, settings.lowercase);
  };
  return {"chrF2", metrics::tally_sentences(output, references, count), metrics::chrf_of,
          text_signature(settings) + "|eff:yes|nc:6|nw:0|space:no"};
}

Json bracket_figures(const metrics::Brackets& brackets) {
  return {{"f1", brackets.f1},
          {"precision", brackets.precision},
          {"recall", brackets.recall},
          {"complete_match", brackets.complete_match},
          {"crossing", brackets.crossing},
          {"tagging_accuracy", brackets.tagging_accuracy},
          {"valid", brackets.valid},
          {"errors", brackets.errors},
          {"skipped", brackets.skipped}};
}

std::string bracket_line(const std::string& which, const metrics::Brackets& brackets) {
  return fmt::format(
      "{}: F1 {:.2f}, precision {:.2f}, recall {:.2f}, complete {:.2f}, tags {:.2f}; {} valid, {} "
      "in error, {} skipped\n",
      which, brackets.f1, brackets.precision, brackets.recall, brackets.complete_match,
      brackets.tagging_accuracy, brackets.valid, brackets.errors, brackets.skipped);
}

Scored score_brackets(const Lines& output, const Lines& reference,
                      const metrics::BracketRules& rules, const ScoreSettings& settings,
                      Logger& logger) {
  const metrics::TreeTally tally = tally_trees(output, reference, rules);
  const metrics::Brackets all = metrics::brackets_of(metrics::total_of(tally.all));
  const metrics::Brackets brief = metrics::brackets_of(tally.short_total);
  if (!tally.mistaken.empty()) {
    logger.note("warning",
                fmt::format("{} of the trees in {} are left out, the first at line {}: their words "
                            "or their punctuation's tags are not the reference's. For the latter, "
                            "give --reference-tags",
                            tally.mistaken.size(), output.file, tally.mistaken[0]));
  }
  if (all.valid == 0) refuse("no tree of {} has the words of its reference", output.file);
  Json figures = bracket_figures(all);
  figures["short"] = bracket_figures(brief);
  return {"F1",
          tally.all,
          [](const metrics::Counts& counts) { return metrics::brackets_of(counts).f1; },
          fmt::format("rules:{}|tags:{}",
                      settings.rules.empty() ? "collins" : settings.rules.filename().string(),
                      rules.takes_tags ? "reference" : "own"),
          bracket_line("all", all) +
              bracket_line(fmt::format("up to {} words", rules.short_length), brief),
          figures};
}

void check_inputs(const ScoreSettings& settings) {
  if (settings.metric != "bleu" && settings.metric != "chrf" && settings.metric != "brackets")
    refuse("the metric is bleu, chrf or brackets, not '{}'", settings.metric);
  check_range("--resamples", settings.resamples, 100, 1'000'000);
  if (settings.references.empty()) refuse("give the right answers with --reference FILE");
  if (settings.metric == "brackets" && settings.references.size() > 1)
    refuse("brackets are scored against one --reference");
  std::vector<std::filesystem::path> files = settings.references;
  files.insert(files.end(), {settings.output, settings.baseline, settings.rules});
  if (std::ranges::count(files, "-") > 1)
    refuse("only one file can come from standard input; name the output's file");
}

// Adds the intervals to `result`, and gives them as text.
std::string add_resampling(const Scored& own, const std::optional<Scored>& baseline,
                           const ScoreSettings& settings, Json& result) {
  const int resamples = settings.resamples.value_or(kUsualResamples);
  const auto resample = [&](const Scored& one) {
    return metrics::resampled_scores(one.tally, one.metric, resamples, settings.seed);
  };
  const std::vector<double> scores = resample(own);
  const auto [low, high] = metrics::interval_of(scores);
  result.update({{"low", low}, {"high", high}, {"resamples", resamples}});
  std::string text =
      fmt::format("95% interval {:.2f} to {:.2f}, from {} resamples\n", low, high, resamples);
  if (!baseline) return text;
  const auto [value, interval, p] =
      metrics::paired_difference(own.score() - baseline->score(), scores, resample(*baseline));
  result["baseline"] = {{"score", baseline->score()},
                        {"difference", value},
                        {"low", interval.low},
                        {"high", interval.high},
                        {"p", p}};
  return text +
         fmt::format("{:+.2f} ({:+.2f} to {:+.2f}) on the baseline's {:.2f}; p = {:.3f}, so {}\n",
                     value, interval.low, interval.high, baseline->score(), p,
                     p >= 0.05   ? "no clear difference"
                     : value > 0 ? "better"
                                 : "worse");
}

}  // namespace

OutputScore score(const ScoreSettings& settings, Logger& logger) {
  check_inputs(settings);
  std::vector<Lines> references(settings.references.size());
  const auto read = [&](const std::string& file, const std::string& field) {
    return settings.metric == "brackets" ? read_lines(file, settings.encoding)
                                         : read_column(file, field, settings.encoding);
  };
  for (size_t i = 0; i < references.size(); ++i)
    references[i] = read(settings.references[i], settings.reference_field);
  metrics::BracketRules rules = settings.rules.empty()
                                    ? metrics::usual_bracket_rules()
                                    : metrics::parse_bracket_rules(read_lines(settings.rules));
  rules.takes_tags = settings.reference_tags;
  const auto score_file = [&](const std::string& file) {
    const Lines output = read(file, settings.output_field);
    return settings.metric == "bleu" ? score_bleu(output, references, settings, logger)
           : settings.metric == "chrf"
               ? score_chrf(output, references, settings)
               : score_brackets(output, references[0], rules, settings, logger);
  };
  const Scored own = score_file(settings.output);
  std::optional<Scored> baseline;
  if (!settings.baseline.empty()) baseline = score_file(settings.baseline);

  const std::string signature = own.signature + "|version:headway-" HEADWAY_VERSION;
  Json result = {{"score", own.score()},
                 {"metric", settings.metric},
                 {"signature", signature},
                 {"sentences", own.tally.size()}};
  result.update(own.figures);
  const std::string intervals =
      baseline || settings.resamples ? add_resampling(own, baseline, settings, result) : "";
  return {own.score(), signature,
          fmt::format("{} {:.2f}\n{}{}signature {}\n", own.name, own.score(), own.remarks,
                      intervals, signature),
          json_line(result)};
}

}  // namespace headway::app
