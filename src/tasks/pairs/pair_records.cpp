#include <algorithm>
#include <set>

#include "base/fail.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "base/unicode.h"
#include "base/words.h"
#include "tasks/pairs/pair_task.h"
#include "tokenize/tokenizer_training.h"

namespace headway {
namespace {

constexpr size_t kMostHeldOutPairs = 1000;
constexpr int64_t kPairSampleBytes = 16'000'000;

// By a hash of the source, so that a sentence which is repeated stays on one side.
PairList hold_out(PairList& all) {
  std::vector<std::string> keys(all.pairs.size());
  std::ranges::transform(all.pairs, keys.begin(),
                         [](const TextPair& pair) { return hash_hex(pair.source); });
  std::vector<std::string> sorted = keys;
  std::ranges::sort(sorted);
  const std::string& last = sorted[std::clamp<size_t>(keys.size() / 20, 1, kMostHeldOutPairs) - 1];
  if (last == sorted.back())
    refuse("{} has {}, and too few different sentences to hold any out for validation", all.name,
           plural(std::ssize(keys), "usable pair"));
  PairList kept{all.name};
  PairList held{all.name};
  for (size_t i = 0; i < keys.size(); ++i) {
    PairList& side = keys[i] <= last ? held : kept;
    side.pairs.push_back(std::move(all.pairs[i]));
    if (!all.trees.empty()) side.trees.push_back(std::move(all.trees[i]));
  }
  all = std::move(kept);
  return held;
}

std::string fingerprint_of(const PairList& list) {
  Hasher hasher;
  for (const TextPair& pair : list.pairs)
    hasher.add(fmt::format("{}\n{}\n", pair.source, pair.target));
  return hasher.hex();
}

// True if it warned that one letter is written in several ways.
bool check_normal_form(const PairList& list, Logger& logger) {
  Dropped loose;
  for (const TextPair& pair : list.pairs) {
    if (compose(pair.source) != pair.source || compose(pair.target) != pair.target)
      loose.add(pair.line);
  }
  if (loose.count == 0) return false;
  logger.note(
      "warning",
      fmt::format("{} of the pairs in {} are not in Unicode's composed form, the first at "
                  "line {}, so one letter may be learned as two; --normalize nfc mends that",
                  loose.count, list.name, loose.first_line));
  return true;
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
        held_out_(named.valid_files.empty()) {
    if (parent_ != nullptr && context.stored == nullptr && !request.normalize.empty())
      refuse("--from keeps the model's own normalisation; leave out --normalize");
    if (request.valid_files.size() > (request.valid_source.empty() ? 1 : 0))
      refuse("give one --valid that holds both sides, or else --valid-source and --valid-target");
    if (request.test_files.size() > (task.target_is_text() ? 2 : 1))
      refuse("give --test once, or for two parallel files twice: the source, then the target");
    const TextFormat format{
        .fields = fields_, .detect = named.detects_format, .encoding = named.encoding};
    train_ = task.read_list(named.files, format, logger);
    valid_ = held_out_ ? hold_out(train_) : task.read_list(named.valid_files, format, logger);
    const std::array both = {fingerprint_of(train_), fingerprint_of(valid_)};
    if (!request.test_files.empty()) {
      test_ = task.read_list(request.test_files, format, logger);
      test_fingerprint = fingerprint_of(test_);
    }
    if (std::ranges::count(both, test_fingerprint) > 0)
      refuse("the --test pairs are the training or validation pairs; they have to be untouched");
    if (!composes_ && !check_normal_form(train_, logger)) check_normal_form(valid_, logger);

    provenance.fingerprint = hash_hex(both[0] + both[1]);
    const size_t count = train_.pairs.size();
    // Few pairs can teach only few tokens.
    usual_vocab =
        std::clamp<int64_t>(round_up(std::llround(24 * std::sqrt(count)), 256), 512, 32768);
    facts = {fmt::format("pairs={}", count)};
  }

  // One tokenizer serves both sides.
  [[nodiscard]] Tokenizer fit_tokenizer(const std::string& kind, int64_t vocab) const override {
    const bool both = task_.target_is_text();
    int64_t bytes = 0;
    for (const TextPair& pair : train_.pairs)
      bytes += std::ssize(pair.source) + (both ? std::ssize(pair.target) : 0);
    std::vector<std::string> sample;
    const auto add = [&](const std::string& sentence) {
      sample.push_back(std::string(" ").append(composes_ ? compose(sentence) : sentence));
    };
    for (size_t i = 0; i < train_.pairs.size(); ++i) {
      if (static_cast<int64_t>(fold_in(0, i) % bytes) >= kPairSampleBytes) continue;
      add(train_.pairs[i].source);
      if (both) add(train_.pairs[i].target);
    }
    return train_tokenizer(sample, kind, vocab, std::ssize(sample));
  }

  void complete(Model& model, const TrainSettings& chosen, Logger& /*logger*/) override {
    model.ends_documents = true;
    model.composes = composes_;
    model.text_fields = fields_;
    task_.fit_model(model, parent_ == nullptr,
                    std::array<const PairList*, 3>{&train_, &valid_, &test_});
    model.kind = task_.kind;
    model.context = chosen.context.value_or(model.context);
  }

  // Leaves out the training pairs with a side that is longer than the model's context.
  std::shared_ptr<const Dataset> encode(Model& model, Logger& logger) override {
    logger.note("tokenizer",
                fmt::format("{}, vocabulary {}", model.tokenizer.kind(), model.vocab()));
    std::vector<TokenPair> train;
    Dropped long_pairs;
    int64_t longest = model.field<int64_t>(kLongestSource);
    for (size_t i = 0; i < train_.pairs.size(); ++i) {
      TokenPair pair = task_.encode(model, train_, i);
      if (std::max(std::ssize(pair.source), std::ssize(pair.target)) > model.context) {
        long_pairs.add(train_.pairs[i].line);
      } else {
        longest = std::max(longest, std::ssize(pair.source));
        train.push_back(std::move(pair));
      }
    }
    if (train.empty())
      refuse("every pair has a side of over {} tokens; raise --context", model.context);
    model.fields[kLongestSource] = longest;
    note_dropped(train_.name, long_pairs,
                 fmt::format("a side of over {} tokens (--context)", model.context), logger);
    logger.note("pairs", fmt::format("{} from {}", train.size(), train_.name));
    describe_validation(logger);
    return make_pair_dataset(task_, std::move(train), scored(model, valid_), scored(model, test_));
  }

  bool lets_compete(const Provenance& of_parent, Logger& /*logger*/) const override {
    return parent_->kind == task_.kind && (!held_out_ || of_parent.files.empty() ||
                                           of_parent.fingerprint == provenance.fingerprint);
  }

 private:
  [[nodiscard]] ScoredPairs scored(const Model& model, const PairList& list) const {
    ScoredPairs all{.text = list.pairs};
    for (size_t i = 0; i < list.pairs.size(); ++i)
      all.tokens.push_back(task_.encode(model, list, i));
    return all;
  }

  void describe_validation(Logger& logger) const {
    std::set<std::string_view> held;
    for (const TextPair& pair : valid_.pairs) held.insert(pair.source);
    const size_t distinct = held.size();
    for (const TextPair& pair : train_.pairs) held.erase(pair.source);
    const size_t seen = distinct - held.size();
    logger.note(
        "validation",
        fmt::format(
            "{} {}{}", valid_.pairs.size(),
            held_out_ ? "held out, the same for every seed" : "from " + valid_.name,
            10 * seen > distinct
                ? fmt::format("; {} are also trained on, which will flatter the model", seen)
                : ""));
  }

  const PairTask& task_;
  const Model* parent_;
  std::vector<std::string> fields_;
  bool composes_;
  bool held_out_;
  PairList train_;
  PairList valid_;
  PairList test_;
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
