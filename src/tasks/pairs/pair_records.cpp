// The training pairs are never all in memory: they are spooled as text, and then mapped as tokens.
#include <algorithm>
#include <queue>
#include <set>

#include "base/fail.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "base/unicode.h"
#include "base/words.h"
#include "data/pair_spool.h"
#include "tasks/pairs/pair_task.h"
#include "tokenize/tokenizer_training.h"

namespace headway {
namespace {

constexpr size_t kMostHeldOutPairs = 1000;
constexpr int64_t kPairSampleBytes = 16'000'000;
// A part of the cache's key. Raise it when the same pairs would be encoded in another way.
constexpr int kPairEncodingVersion = 1;

// By a hash of the source, so that a sentence which is repeated stays on one side.
class HoldoutKeys {
 public:
  void add(const TextPair& pair) {
    const std::string key = hash_hex(pair.source);
    highest_ = std::max(highest_, key);
    if (lowest_.size() < kMostHeldOutPairs || key < lowest_.top()) lowest_.push(key);
    if (lowest_.size() > kMostHeldOutPairs) lowest_.pop();
  }

  // The pairs whose keys are up to this one are held out.
  std::string last_held(int64_t count, const std::string& name) {
    while (std::ssize(lowest_) > std::max<int64_t>(count / 20, 1)) lowest_.pop();
    if (lowest_.top() == highest_)
      refuse("{} has {}, and too few different sentences to hold any out for validation", name,
             plural(count, "usable pair"));
    return lowest_.top();
  }

 private:
  std::priority_queue<std::string> lowest_;
  std::string highest_;
};

struct PairList {
  std::string name{};
  std::vector<TextPair> pairs{};

  [[nodiscard]] EachPair each() const {
    return [this](const TakePair& take) { std::ranges::for_each(pairs, take); };
  }
};

struct Survey {
  std::string fingerprint;
  int64_t count = 0;
  int64_t source_bytes = 0;
  int64_t target_bytes = 0;
  Dropped loose{};  // not in Unicode's composed form
};

Survey survey_of(const EachPair& each) {
  Hasher hasher;
  Survey survey;
  each([&](const TextPair& pair) {
    hasher.add(fmt::format("{}\n{}\n", pair.source, pair.target));
    ++survey.count;
    survey.source_bytes += std::ssize(pair.source);
    survey.target_bytes += std::ssize(pair.target);
    if (compose(pair.source) != pair.source || compose(pair.target) != pair.target)
      survey.loose.add(pair.line);
  });
  survey.fingerprint = hasher.hex();
  return survey;
}

void warn_of_loose_form(const Dropped& loose, const std::string& name, Logger& logger) {
  logger.note(
      "warning",
      fmt::format("{} of the pairs in {} are not in Unicode's composed form, the first at "
                  "line {}, so one letter may be learned as two; --normalize nfc mends that",
                  loose.count, name, loose.first_line));
}

class PairRecords final : public Records {
 public:
  PairRecords(const PairTask& task, const Provenance& named, const DataRequest& request,
              const ReadContext& context, Logger& logger)
      : task_(task),
        parent_(context.model),
        fields_(parent_ != nullptr && context.stored != nullptr ? parent_->text_fields
                                                                : request.text_fields),
        composes_(parent_ != nullptr ? parent_->composes : request.normalize == "nfc"),
        held_out_(named.valid_files.empty()),
        while_reading_(request.while_reading),
        cache_(request.cache_folder),
        spool_(cache_.folder()) {
    if (parent_ != nullptr && context.stored == nullptr && !request.normalize.empty())
      refuse("--from keeps the model's own normalisation; leave out --normalize");
    if (request.valid_files.size() > (request.valid_source.empty() ? 1 : 0))
      refuse("give one --valid that holds both sides, or else --valid-source and --valid-target");
    if (request.test_files.size() > (task.target_is_text() ? 2 : 1))
      refuse("give --test once, or for two parallel files twice: the source, then the target");
    const TextFormat format{
        .fields = fields_, .detect = named.detects_format, .encoding = named.encoding};
    read_training(named.files, format, logger);
    if (!held_out_) valid_ = read_whole(named.valid_files, format, logger);
    const Survey train = survey_of(training());
    const Survey valid = survey_of(valid_.each());
    if (!request.test_files.empty()) {
      test_ = read_whole(request.test_files, format, logger);
      test_fingerprint = survey_of(test_.each()).fingerprint;
    }
    if (test_fingerprint == train.fingerprint || test_fingerprint == valid.fingerprint)
      refuse("the --test pairs are the training or validation pairs; they have to be untouched");
    if (!composes_ && train.loose.count + valid.loose.count > 0)
      warn_of_loose_form(train.loose.count > 0 ? train.loose : valid.loose,
                         train.loose.count > 0 ? name_ : valid_.name, logger);

    provenance.fingerprint = hash_hex(train.fingerprint + valid.fingerprint);
    count_ = train.count;
    text_bytes = train.source_bytes + (task.target_is_text() ? train.target_bytes : 0);
    // Few pairs can teach only few tokens.
    usual_vocab =
        std::clamp<int64_t>(round_up(std::llround(24 * std::sqrt(count_)), 256), 512, 32768);
    facts = {fmt::format("pairs={}", count_)};
    take_sample();
  }

  // One tokenizer serves both sides.
  [[nodiscard]] Tokenizer fit_tokenizer(const std::string& kind, int64_t vocab) const override {
    std::vector<std::string> sample;
    const auto add = [&](const std::string& sentence) {
      sample.push_back(std::string(" ").append(composes_ ? compose(sentence) : sentence));
    };
    for (const TextPair& pair : sample_) {
      add(pair.source);
      if (task_.target_is_text()) add(pair.target);
    }
    return train_tokenizer(sample, kind, vocab, std::ssize(sample));
  }

  // Roughly, those of the targets.
  int64_t count_tokens(const Tokenizer& tokenizer, Logger& /*logger*/) override {
    int64_t pairs = 0;
    int64_t tokens = 0;
    for (size_t i = 0; i < sample_.size(); i += sample_.size() / 2000 + 1, ++pairs)
      tokens += std::ssize(tokenizer.encode(" " + sample_[i].target)) + 1;
    return std::max<int64_t>(count_ * tokens / std::max<int64_t>(pairs, 1), 1);
  }

  void complete(Model& model, const TrainSettings& chosen, Logger& /*logger*/) override {
    model.ends_documents = true;
    model.composes = composes_;
    model.text_fields = fields_;
    task_.fit_model(model, parent_ == nullptr, std::array{training(), valid_.each(), test_.each()},
                    sample_);
    model.kind = task_.kind;
    model.context = chosen.context.value_or(model.context);
  }

  // Leaves out the training pairs with a side that is longer than the model's context.
  std::shared_ptr<const Dataset> encode(Model& model, Logger& logger) override {
    logger.note("tokenizer",
                fmt::format("{}, vocabulary {}", model.tokenizer.kind(), model.vocab()));
    const std::string key = fmt::format(
        "{} {} {} {} {} {} {}", kTokenFileVersion, kPairEncodingVersion, task_.kind,
        provenance.fingerprint, model.composes, join(model.symbols), model.tokenizer.stored());
    PairFile train(cache_, key, model.vocab(), model.context, [&](const PairFile::Add& add) {
      const EncodePair encode = task_.encoder(model, sample_);
      training()([&](const TextPair& pair) { add(encode(pair), pair.line); });
    });
    if (train.size() == 0)
      refuse("every pair has a side of over {} tokens; raise --context", model.context);
    model.fields[kLongestSource] =
        std::max<int64_t>(model.field<int64_t>(kLongestSource),
                          std::ranges::max(train.lengths(), {}, &PairLengths::source).source);
    int64_t sources = 0;
    int64_t targets = 0;
    for (const auto& [source, target] : train.lengths()) {
      sources += source;
      targets += target;
    }
    model.fields[kTargetPercent] = 100 * targets / sources;
    note_dropped(name_, train.too_long(),
                 fmt::format("a side of over {} tokens (--context)", model.context), logger);
    logger.note("pairs", fmt::format("{} from {}", train.size(), name_));
    describe_validation(logger);
    return make_pair_dataset(task_, std::move(train), scored_pairs(task_, model, valid_.pairs),
                             scored_pairs(task_, model, test_.pairs));
  }

  bool lets_compete(const Provenance& of_parent, Logger& /*logger*/) const override {
    return parent_->kind == task_.kind && (!held_out_ || of_parent.files.empty() ||
                                           of_parent.fingerprint == provenance.fingerprint);
  }

 private:
  void keep_reading(const TextPair& pair) const {
    if (while_reading_ && pair.line % 4096 == 0) while_reading_();
  }

  [[nodiscard]] bool is_held(const TextPair& pair) const {
    return held_out_ && hash_hex(pair.source) <= last_held_;
  }

  [[nodiscard]] EachPair training() const {
    return [this](const TakePair& take) {
      spool_.for_each([&](const TextPair& pair) {
        keep_reading(pair);
        if (!is_held(pair)) take(pair);
      });
    };
  }

  PairList read_whole(const std::vector<std::string>& files, const TextFormat& format,
                      Logger& logger) const {
    PairList list;
    list.name = task_.read_list(
        files, format, cache_.folder(), [&](const TextPair& pair) { list.pairs.push_back(pair); },
        logger);
    return list;
  }

  void read_training(const std::vector<std::string>& files, const TextFormat& format,
                     Logger& logger) {
    HoldoutKeys keys;
    const auto add = [&](const TextPair& pair) {
      keep_reading(pair);
      spool_.add(pair);
      if (held_out_) keys.add(pair);
    };
    valid_.name = name_ = task_.read_list(files, format, cache_.folder(), add, logger);
    if (!held_out_) return;
    last_held_ = keys.last_held(spool_.size(), name_);
    spool_.for_each([&](const TextPair& pair) {
      if (is_held(pair)) valid_.pairs.push_back(pair);
    });
  }

  // And counts the validation sources that are trained on.
  void take_sample() {
    std::set<std::string_view> unseen;
    for (const TextPair& pair : valid_.pairs) unseen.insert(pair.source);
    distinct_held_ = unseen.size();
    uint64_t number = 0;
    training()([&](const TextPair& pair) {
      if (static_cast<int64_t>(fold_in(0, number++) % text_bytes) < kPairSampleBytes)
        sample_.push_back(pair);
      if (!held_out_) seen_held_ += unseen.erase(pair.source);
    });
  }

  void describe_validation(Logger& logger) const {
    logger.note(
        "validation",
        fmt::format(
            "{} {}{}", valid_.pairs.size(),
            held_out_ ? "held out, the same for every seed" : "from " + valid_.name,
            10 * seen_held_ > distinct_held_
                ? fmt::format("; {} are also trained on, which will flatter the model", seen_held_)
                : ""));
  }

  const PairTask& task_;
  const Model* parent_;
  std::vector<std::string> fields_;
  bool composes_;
  bool held_out_;
  std::function<void()> while_reading_;
  Cache cache_;
  PairSpool spool_;  // with any that are held out
  std::string name_;
  std::string last_held_;
  int64_t count_ = 0;
  std::vector<TextPair> sample_;
  PairList valid_;
  PairList test_;
  size_t distinct_held_ = 0;
  size_t seen_held_ = 0;
};

}  // namespace

std::unique_ptr<Records> PairTask::read(const Provenance& named, const DataRequest& request,
                                        const ReadContext& context, Logger& logger) const {
  return std::make_unique<PairRecords>(*this, named, request, context, logger);
}

void note_dropped(const std::string& file, const Dropped& dropped, std::string_view reason,
                  Logger& logger) {
  if (dropped.count == 0) return;
  logger.note("left out",
              fmt::format("{} of {} with {}; the first is line {}", plural(dropped.count, "line"),
                          file, reason, dropped.first_line));
}

}  // namespace headway
