#include "tasks/text/text_task.h"

#include <algorithm>
#include <bit>

#include "base/fail.h"
#include "base/words.h"
#include "cluster/agreement.h"
#include "data/corpus.h"
#include "data/excerpt.h"
#include "data/folder.h"
#include "tokenize/tokenizer_training.h"

namespace headway {
namespace {

TextFormat format_of(const DataRequest& request, const Model* model, bool expected_records) {
  return {
      request.text_fields.empty() && model != nullptr ? model->text_fields : request.text_fields,
      expected_records || !request.text_fields.empty(),
      true,
      request.include,
      request.exclude,
      request.encoding};
}

Text open_and_note(const std::vector<std::string>& paths, const TextFormat& format,
                   const DataRequest& request, const Cache& cache, const fs::path& out,
                   Logger& logger) {
  Text text = open_text(paths, format, cache.folder(), out);
  text.while_reading = request.while_reading;
  if (!text.skipped.empty()) logger.note("skipped", describe_skipped(text));
  return text;
}

ScannedText scan_excerpt(const Text& text, double share, const fs::path& scratch_folder) {
  try {
    const Text excerpt = take_excerpt(text, share, scratch_folder);
    if (!excerpt.sources.empty()) return scan_text(excerpt);
  } catch (const InputError&) {
    // On purpose: only reading from the start finds the file and the line to blame.
  }
  return scan_text(text);
}

bool knows_documents(const Model& model) {
  return model.ends_documents || model.tokenizer.imported() != nullptr;
}

bool has_tables(const Text& text) {
  return std::ranges::any_of(text.sources, [](const Source& source) {
    return source.format.kind != FileFormat::Kind::text;
  });
}

void note_mismatch(const Model& model, const Text& text, Logger& logger) {
  if (knows_documents(model) || !has_tables(text)) return;
  logger.note("note",
              "the model learned from plain text, so the token that ends each record is new to it");
}

std::string count_of(int64_t count) { return format_count(static_cast<double>(count)); }

class TextRecords final : public Records {
 public:
  TextRecords(const TextTask& task, const Provenance& named, const DataRequest& request,
              const ReadContext& context, Logger& logger)
      : task_(task), context_(context), cache_(request.cache_folder) {
    if (named.files.empty())
      refuse("no text to train on; name a file, a folder, or - for standard input");
    TextFormat format = format_of(request, context.model, named.expect_records);
    format.detect = named.detects_format;
    format.include = named.include;
    format.exclude = named.exclude;
    format.encoding = named.encoding;
    const auto open = [&](const std::vector<std::string>& paths) {
      return open_and_note(paths, format, request, cache_, context.out, logger);
    };
    const Text whole = open(named.files);
    const auto scan_any = [&](const std::vector<std::string>& paths) -> std::optional<ScannedText> {
      if (paths.empty()) return std::nullopt;
      Text text = open(paths);
      text.has_documents = text.has_documents && (whole.has_documents || has_tables(whole));
      return scan_text(text);
    };
    const double readable = context.readable_bytes / estimate_bytes(whole);
    const double share = context.stored != nullptr ? named.excerpt : readable < 0.5 ? readable : 1;
    ScannedText train = share < 1 ? scan_excerpt(whole, share, cache_.folder()) : scan_text(whole);
    text_ = split_text(std::move(train), scan_any(named.valid_files));
    if (context.stored != nullptr) text_.holdout = named.holdout;
    if (share < 1) {
      logger.note("excerpt", fmt::format("this budget cannot read all the text, so it takes about "
                                         "{:.2g}% of it",
                                         100 * share));
    }
    test_ = scan_any(request.test_files);
    if (test_) test_fingerprint = test_->fingerprint;
    if (test_fingerprint == text_.train.fingerprint ||
        (text_.valid && test_fingerprint == text_.valid->fingerprint))
      refuse(
          "the --test text is the same as the training or validation text; it has to be untouched");

    provenance = {.expect_records = format.expect_records,
                  .fingerprint = text_.fingerprint(),
                  .holdout = text_.holdout,
                  .excerpt = share};
    text_bytes = text_.train.bytes;
    // In a small text, most of a large vocabulary would be seen too rarely to learn.
    usual_vocab = std::clamp<int64_t>(
        static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(text_bytes / 500))), 512,
        kDefaultVocabulary);
  }

  [[nodiscard]] Tokenizer fit_tokenizer(const std::string& kind, int64_t vocab) const override {
    const int64_t most =
        (kind == "bpe" ? kSmallestSubwordVocabulary : kByteVocabulary) + text_bytes;
    return lead_then_follow(*context_.ranks, [&] {
      return headway::fit_tokenizer(text_, kind, std::min(vocab, most), cache_);
    });
  }

  int64_t count_tokens(const Tokenizer& tokenizer, Logger& logger) override {
    return encoded(tokenizer, logger).train.size();
  }

  void complete(Model& model, const TrainSettings& chosen, Logger& logger) override {
    const int64_t tokens = count_tokens(model.tokenizer, logger);
    const bool inherits = context_.model != nullptr;
    model.context = chosen.context.value_or(inherits ? model.context : kDefaultContext);
    // An inherited context is not shrunk unasked, as the weights may depend on it.
    if (const int64_t most = std::max<int64_t>(tokens / 2, 1); !inherits && model.context > most) {
      logger.note("note",
                  fmt::format("{} training tokens are too few for a context of {}; shrank it to {}",
                              tokens, std::exchange(model.context, most), most));
    }
    if (tokens < model.context) {
      refuse(
          "{} training tokens are too few for a context of {}, which is the minimum; add text, or "
          "give a smaller --context",
          tokens, model.context);
    }
    if (inherits) note_mismatch(model, text_.train.text, logger);
    model.ends_documents = text_.train.records.count > 0;
    model.text_fields = text_.train.text.format.fields;
    if (!inherits) task_.adopt(model);
  }

  std::shared_ptr<const Dataset> encode(Model& model, Logger& logger) override {
    return task_.dataset(encoded(model.tokenizer, logger));
  }

  bool lets_compete(const Provenance& of_parent, Logger& logger) const override {
    if (text_.valid || of_parent.files.empty() ||
        (of_parent.fingerprint == provenance.fingerprint && of_parent.holdout == text_.holdout))
      return true;
    logger.note("note",
                "the model may have been trained on text that is now held out; if so, validation "
                "will flatter it, and --valid avoids that");
    return false;
  }

 private:
  const TokenFiles& encoded(const Tokenizer& tokenizer, Logger& logger) {
    if (const auto known = encoded_.find(tokenizer.stored()); known != encoded_.end())
      return known->second;
    const Corpus corpus = lead_then_follow(
        *context_.ranks, [&] { return encode_corpus(text_, tokenizer, cache_, context_.threads); });
    describe(corpus, tokenizer, logger);
    return encoded_[tokenizer.stored()] = {
               corpus.train, corpus.valid,
               test_ ? encode_text(*test_, tokenizer, cache_) : TokenFile()};
  }

  void describe(const Corpus& corpus, const Tokenizer& tokenizer, Logger& logger) const {
    const ScannedText& train = text_.train;
    logger.note(
        "text",
        fmt::format("{} in {}{}", format_bytes(static_cast<double>(train.bytes)),
                    plural(std::ssize(train.text.sources), "file"),
                    has_tables(train.text) ? ", " + plural(train.records.count, "record") : ""));
    if (const std::vector<std::string>& fields = train.text.sources[0].format.fields;
        !fields.empty())
      logger.note("example", fmt::format("{}: {}", join(fields), quote_start(train.example)));
    logger.note("tokenizer", fmt::format("{}, vocabulary {}; {} training tokens", tokenizer.kind(),
                                         tokenizer.size(), count_of(corpus.train.size())));
    const std::string source =
        text_.valid
            ? "from --valid"
            : fmt::format("held out as whole {} ({:.2g}% of the text, the same for every seed)",
                          text_.holdout.whole_lines      ? "lines"
                          : !text_.holdout.whole_records ? "passages"
                          : has_tables(train.text)       ? "records"
                                                         : "files",
                          100 * static_cast<double>(corpus.valid.size()) /
                              static_cast<double>(corpus.valid.size() + corpus.train.size()));
    logger.note("validation", fmt::format("{} tokens {}", count_of(corpus.valid.size()), source));
    logger.note("overlap",
                fmt::format("{:.1f}% of the validation text also occurs in training{}",
                            100 * corpus.overlap,
                            corpus.overlap > 0.1 ? "; validation will flatter the model" : ""));
  }

  const TextTask& task_;
  ReadContext context_;
  Cache cache_;
  SplitText text_;
  std::optional<ScannedText> test_;
  std::map<std::string, TokenFiles> encoded_;  // by tokenizer
};

}  // namespace

std::unique_ptr<Records> TextTask::read(const Provenance& named, const DataRequest& request,
                                        const ReadContext& context, Logger& logger) const {
  return std::make_unique<TextRecords>(*this, named, request, context, logger);
}

std::shared_ptr<const Dataset> read_text_to_score(const Model& model, const DataRequest& request,
                                                  int threads, Logger& logger) {
  const Cache cache(request.cache_folder);
  Text text =
      open_and_note(request.files, format_of(request, &model, false), request, cache, {}, logger);
  text.has_documents = text.has_documents && knows_documents(model);
  note_mismatch(model, text, logger);
  const ScannedText scanned = scan_text(text);
  return task_of(model).over_tokens({}, encode_text(scanned, model.tokenizer, cache, threads));
}

}  // namespace headway
