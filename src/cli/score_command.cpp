#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "metrics/files.h"

namespace headway::cli {
namespace {

constexpr int kUsualResamples = 1000;

// One file's standing under a metric.
struct Scored {
  std::string name;
  metrics::Tally tally;
  metrics::Metric metric;
  std::string signature;
  std::string remarks{};
  nlohmann::ordered_json figures = nlohmann::ordered_json::object();

  [[nodiscard]] double score() const { return metric(metrics::total_of(tally)); }
};

std::string text_signature(const ScoreFlags& flags) {
  return fmt::format("nrefs:{}|case:{}", flags.references.size(), flags.lower ? "lc" : "mixed");
}

Scored score_bleu(const Lines& output, const std::vector<Lines>& references,
                  const ScoreFlags& flags) {
  const metrics::Segmentation segmentation = metrics::parse_segmentation(flags.segmentation);
  if (const int64_t tokenised = metrics::count_tokenised_lines(output);
      segmentation != metrics::Segmentation::spaces && 4 * tokenised > std::ssize(output.lines)) {
    print_note("warning",
               fmt::format("{} looks tokenised: {} lines end in ' .'. Its score will not "
                           "compare with those of plain text",
                           output.file, tokenised));
  }
  const metrics::Tally tally = metrics::tally_sentences(
      output, references, [&](std::string_view sentence, const metrics::References& own) {
        return bleu_counts(sentence, own, segmentation, flags.lower);
      });
  const metrics::Bleu bleu = metrics::bleu_of(metrics::total_of(tally));
  return {"BLEU",
          tally,
          [](const metrics::Counts& counts) { return metrics::bleu_of(counts).score; },
          fmt::format("{}|eff:no|tok:{}|smooth:exp", text_signature(flags), name_of(segmentation)),
          fmt::format("precisions {:.1f}; brevity penalty {:.3f}, from {} words against {}\n",
                      fmt::join(bleu.precisions, "/"), bleu.brevity_penalty, bleu.output_length,
                      bleu.reference_length),
          {{"precisions", bleu.precisions},
           {"brevity_penalty", bleu.brevity_penalty},
           {"output_length", bleu.output_length},
           {"reference_length", bleu.reference_length}}};
}

Scored score_chrf(const Lines& output, const std::vector<Lines>& references,
                  const ScoreFlags& flags) {
  const auto count = [&](std::string_view sentence, const metrics::References& own) {
    return metrics::chrf_counts(sentence, own, flags.lower);
  };
  return {"chrF2", metrics::tally_sentences(output, references, count), metrics::chrf_of,
          text_signature(flags) + "|eff:yes|nc:6|nw:0|space:no"};
}

nlohmann::ordered_json bracket_figures(const metrics::Brackets& brackets) {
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
                      const metrics::BracketRules& rules, const ScoreFlags& flags) {
  const metrics::TreeTally tally = tally_trees(output, reference, rules);
  const metrics::Brackets all = metrics::brackets_of(metrics::total_of(tally.all));
  const metrics::Brackets brief = metrics::brackets_of(tally.short_total);
  if (!tally.mistaken.empty()) {
    print_note("warning",
               fmt::format("{} of the trees in {} are left out, the first at line {}: their words "
                           "or their punctuation's tags are not the reference's. For the latter, "
                           "give --reference-tags",
                           tally.mistaken.size(), output.file, tally.mistaken[0]));
  }
  if (all.valid == 0) refuse("no tree of {} has the words of its reference", output.file);
  nlohmann::ordered_json figures = bracket_figures(all);
  figures["short"] = bracket_figures(brief);
  return {"F1",
          tally.all,
          [](const metrics::Counts& counts) { return metrics::brackets_of(counts).f1; },
          fmt::format("rules:{}|tags:{}",
                      flags.rules.empty() ? "collins" : fs::path(flags.rules).filename().string(),
                      rules.takes_tags ? "reference" : "own"),
          bracket_line("all", all) +
              bracket_line(fmt::format("up to {} words", rules.short_length), brief),
          figures};
}

void check_inputs(const ScoreFlags& flags) {
  if (flags.references.empty()) refuse("give the right answers with --reference FILE");
  if (flags.metric == "brackets" && flags.references.size() > 1)
    refuse("brackets are scored against one --reference");
  std::vector<std::string> files = flags.references;
  files.insert(files.end(), {flags.output, flags.baseline, flags.rules});
  const auto piped = std::ranges::count(files, "-");
  if (piped > 1) refuse("only one file can come from standard input; name the output's file");
  if (piped == 1 && isatty(STDIN_FILENO) != 0)
    refuse("name the file to score, or send it to standard input");
}

// Adds the intervals to `result`, and gives them as text.
std::string add_resampling(const Scored& own, const std::optional<Scored>& baseline,
                           const ScoreFlags& flags, nlohmann::ordered_json& result) {
  const int resamples = flags.resamples.value_or(kUsualResamples);
  const auto resample = [&](const Scored& one) {
    return metrics::resampled_scores(one.tally, one.metric, resamples, flags.seed.value_or(1));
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

int run_score(const ScoreFlags& flags, const Common& common) {
  check_inputs(flags);
  std::vector<Lines> references(flags.references.size());
  std::ranges::transform(flags.references, references.begin(), read_lines);
  metrics::BracketRules rules = flags.rules.empty()
                                    ? metrics::usual_bracket_rules()
                                    : metrics::parse_bracket_rules(read_lines(flags.rules));
  rules.takes_tags = flags.reference_tags;
  const auto score_file = [&](const std::string& file) {
    const Lines output = read_lines(file);
    return flags.metric == "bleu"   ? score_bleu(output, references, flags)
           : flags.metric == "chrf" ? score_chrf(output, references, flags)
                                    : score_brackets(output, references[0], rules, flags);
  };
  const Scored own = score_file(flags.output);
  std::optional<Scored> baseline;
  if (!flags.baseline.empty()) baseline = score_file(flags.baseline);

  const std::string signature = own.signature + "|version:headway-" HEADWAY_VERSION;
  nlohmann::ordered_json result = {{"score", own.score()},
                                   {"metric", flags.metric},
                                   {"signature", signature},
                                   {"sentences", own.tally.size()}};
  result.update(own.figures);
  const std::string intervals =
      baseline || flags.resamples ? add_resampling(own, baseline, flags, result) : "";
  if (common.json) {
    print_json(result);
  } else {
    print_result(fmt::format("{} {:.2f}\n{}{}signature {}\n", own.name, own.score(), own.remarks,
                             intervals, signature));
  }
  return 0;
}

}  // namespace headway::cli
