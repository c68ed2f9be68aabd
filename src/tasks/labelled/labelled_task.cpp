// The models that learn from a labelled file: a new one, or a language model or an encoder with a
// new head.
#include <algorithm>
#include <set>

#include "base/fail.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "base/words.h"
#include "tasks/labelled/label_forms.h"
#include "tasks/labelled/labelled_dataset.h"
#include "tasks/labelled/linear_probe.h"
#include "tasks/labelled/scores.h"
#include "tasks/list.h"
#include "tokenize/tokenizer_training.h"

namespace headway::labelled {
namespace {

constexpr int64_t kLabelledSampleBytes = 16'000'000;  // that a tokenizer learns from
constexpr int64_t kUsualSubwords = 4096;
constexpr int64_t kUsualNewContext = 256;
constexpr size_t kLeastRehearsedShare = 30;  // one example in so many; fewer would add too little

// Where the targets do not tell the truths.
std::string fingerprint_of(const LabelledData& data) {
  Hasher hasher;
  for (const Item& item : data.items) hasher.add(join(item.truths, "\n") + '\0');
  return hasher.hex();
}

std::string fingerprint_of(const Sequences& train, const Sequences& valid) {
  Hasher hasher;
  for (const Sequences* const sequences : {&train, &valid}) {
    for (const auto& [source, target] : sequences->pairs) {
      hasher.add(bytes_of(source));
      hasher.add(bytes_of(target));
    }
  }
  return hasher.hex();
}

void check_learnable(const LabelledData& data) {
  for (size_t i = 0; i < data.items.size(); ++i) {
    const Item& item = data.items[i];
    if (data.columns.output == Output::span && !item.answer_start)
      data.sheet.refuse_row(data.sheet.rows[i],
                            fmt::format("the answer '{}' is not in its passage", item.truths[0]));
  }
  if (data.columns.output == Output::label && data.labels.size() < 2)
    refuse("every row of {} has the label '{}', so there is nothing to learn", data.sheet.file,
           data.labels[0]);
  const auto differs = [&](const Item& item) { return item.truths != data.items[0].truths; };
  if (is_of_whole_text(data.columns.output) && std::ranges::none_of(data.items, differs))
    refuse("every row of {} is labelled alike, so there is nothing to learn", data.sheet.file);
}

// Whether the model's head was made for the same task.
bool suits(const Model& model, const LabelledData& data) {
  if (output_of(model) != data.columns.output) return false;
  try {
    match_labels(data, names_in(model, kLabels), "");
    return true;
  } catch (const InputError&) {
    return false;
  }
}

void describe_task(const LabelledData& train, const LabelledData& valid, bool held_out,
                   Logger& logger) {
  logger.note("columns", describe(train.columns, train.sheet));
  note_unlabelled(train, logger);
  if (!held_out) note_unlabelled(valid, logger);
  logger.note("examples",
              fmt::format("{} to learn from, and {} {}", train.items.size(), valid.items.size(),
                          held_out ? "held out for validation" : "from --valid"));
  const std::vector<int64_t> by_label = count_labels(train);
  std::vector<std::string> counts;
  for (size_t i = 0; i < std::min<size_t>(by_label.size(), 12); ++i)
    counts.push_back(fmt::format("{} ({})", train.labels[i], by_label[i]));
  if (const Output output = train.columns.output;
      output == Output::score || output == Output::labels) {
    logger.note("task", fmt::format("{}; --learn class takes each value for a class instead",
                                    output == Output::score ? "a regression"
                                                            : "any number of labels for a row"));
  }
  if (!counts.empty())
    logger.note("labels", join(counts) + (counts.size() < train.labels.size()
                                              ? fmt::format(", of {} in all", train.labels.size())
                                              : ""));
  std::set<uint64_t> seen;
  for (const Item& item : train.items) seen.insert(hash64(join(item.texts, "\n")));
  if (const auto both = std::ranges::count_if(
          valid.items,
          [&](const Item& item) { return seen.contains(hash64(join(item.texts, "\n"))); });
      both > 0)
    logger.note(
        "overlap",
        fmt::format(
            "{} of the validation examples are also in training, which will flatter the model",
            both));
}

// What the labels are to be taken for. A run goes on as it began.
std::string what_to_learn(const ColumnOptions& options, const ReadContext& context) {
  const std::optional<Output> begun =
      context.stored != nullptr ? output_of(*context.model) : std::nullopt;
  if (begun == Output::score) return "score";
  if (begun == Output::labels) return "labels";
  return begun ? "" : options.learn.empty() ? kLearnAny : options.learn;
}

// With a parent, the examples are encoded as they are read, since the fingerprint is that of their
// tokens.
class LabelledRecords final : public Records {
 public:
  LabelledRecords(const Provenance& named, ColumnOptions columns, const ReadContext& context,
                  Logger& logger)
      : parent_(context.model) {
    // What an earlier head was for has no say in how this file is read.
    Model reader{{}, Tokenizer::of_characters({})};
    columns.encoding = named.encoding;
    columns.learn = what_to_learn(columns, context);
    train_ = read_labelled(named.files.at(0), columns, reader, true);
    check_learnable(train_);
    keeps_head_ = parent_ != nullptr && suits(*parent_, train_);
    if (parent_ != nullptr && !keeps_head_) fresh_prefix = kTaskLogits;
    if (!fresh_prefix.empty() && parent_->tokenizer.gives_ngrams() && context.stored == nullptr)
      refuse("that model knows nothing but its own labels, and {} has others; leave the model out",
             train_.sheet.file);
    reader.kind = kind_of(train_.columns.output);
    reader.fields[kLabels] = keeps_head_ ? names_in(*parent_, kLabels) : train_.labels;
    remember(train_.columns, train_.sheet, reader);
    if (train_.columns.output == Output::labels) {
      reader.fields[kFewestLabels] =
          int64_t{std::ranges::count(train_.items, std::vector<std::string>(), &Item::truths) == 0};
    }
    fields_ = reader.fields;

    // A run that was stored without `detects_format` has to be split and scored as it began.
    const bool by_label = !train_.labels.empty() && named.detects_format;
    const bool held_out = held_out_ = named.valid_files.empty();
    provenance.rehearses = named.rehearses;
    columns.learn.clear();
    valid_ = held_out ? hold_out(train_, by_label)
                      : read_labelled(named.valid_files[0], columns, reader, true);
    match_labels(valid_, names_in(reader, kLabels), "in training");
    describe_task(train_, valid_, held_out, logger);
    // Accuracy would hardly notice that a rare label is never given.
    weighs_ = by_label && valid_.benchmark == nullptr && has_rare_label(train_);
    metric_ = weighs_ ? "macro_f1" : metric_names(valid_)[0];
    logger.note("quality", replace_all(metric_, "_", " ") + ", which chooses the weights to keep");
    describe_for_sizing();
    if (parent_ == nullptr) return;
    Model model = *parent_;
    give_head(model);
    competes_ = keeps_head_ || takes_probe(model);
    encode_for(model, logger);
  }

  [[nodiscard]] Tokenizer fit_tokenizer(const std::string& kind, int64_t vocab) const override {
    std::vector<std::string> sample;
    const auto add = [&](const LabelledData& data) {
      for (size_t i = 0; i < data.items.size(); ++i) {
        if (static_cast<int64_t>(fold_in(0, i) % text_bytes) < kLabelledSampleBytes)
          sample.push_back(" " + join(data.items[i].texts, " ") + " " +
                           join(data.items[i].choices, " "));
      }
    };
    add(train_);
    // The model may come to learn from these too. Until it does, their own n-grams count for
    // nothing.
    if (kind == "ngrams" && held_out_) add(valid_);
    return train_tokenizer(sample, kind, vocab, std::ssize(sample));
  }
  // Roughly, from a few of the examples.
  int64_t count_tokens(const Tokenizer& tokenizer, Logger& /*logger*/) override {
    const size_t spacing = train_.items.size() / 500 + 1;
    size_t tokens = 0;
    for (size_t i = 0; i < train_.items.size(); i += spacing)
      tokens += spacing * (tokenizer.encode(join(train_.items[i].texts, " ")).size() + 1);
    return static_cast<int64_t>(tokens);
  }
  void complete(Model& model, const TrainSettings& chosen, Logger& /*logger*/) override {
    apply_setting(model.architecture, fmt::format("{}={}", kOptimizerSetting,
                                                  chosen.optimizer.value_or(Recipe().optimizer)));
    if (parent_ == nullptr) {
      model.context = chosen.context.value_or(kUsualNewContext);
      model.ends_documents = true;
      model.bidirectional =
          reads_source(lower(model.architecture, model.sizes(1), Mode::inference));
      if (model.bidirectional && !model.tokenizer.gives_ngrams()) encoder_task().adopt(model);
      provenance.rehearses = model.tokenizer.gives_ngrams() && held_out_ &&
                             chosen.validations == 1 &&
                             kLeastRehearsedShare * valid_.items.size() > train_.items.size();
    }
    give_head(model);
  }
  std::shared_ptr<const Dataset> encode(Model& model, Logger& logger) override {
    if (!dataset_) encode_for(model, logger);
    return dataset_;
  }
  bool lets_compete(const Provenance& /*of_parent*/, Logger& /*logger*/) const override {
    return competes_;
  }

 private:
  void describe_for_sizing() {
    takes_ngrams = true;
    usual_vocab = kUsualSubwords;
    for (const Item& item : train_.items) text_bytes += std::ssize(join(item.texts, " ")) + 1;
    const size_t outputs =
        train_.columns.output == Output::choice ? 2 : std::max<size_t>(train_.labels.size(), 1);
    facts = {fmt::format("labels={}", outputs), fmt::format("examples={}", train_.items.size())};
  }

  void give_head(Model& model) const {
    const Output output = train_.columns.output;
    if (model.tokenizer.gives_ngrams() && !is_of_whole_text(output)) {
      refuse(
          "n-grams alone cannot {}; name an encoder or a language model to start from",
          output == Output::span ? "find an answer in a passage" : "tell which choice fits a text");
    }
    model.fields = fields_;
    add_head(model, output, std::vector(names_in(model, kLabels)), weighs_);
    if (output == Output::score && !keeps_head_) set_spread(model, spread_of(train_));
  }

  void encode_for(const Model& model, Logger& logger) {
    Examples examples{encode_task(model, train_),
                      Truths(model, train_, weighs_),
                      {},
                      encode_task(model, valid_),
                      metric_,
                      competes_ && !keeps_head_};
    note_overflow(train_, examples.train.cut, examples.train.windowed, logger);
    note_overflow(valid_, examples.valid_sequences.cut, examples.valid_sequences.windowed, logger);
    provenance.fingerprint = fingerprint_of(examples.train, examples.valid_sequences);
    if (train_.columns.output == Output::score || train_.columns.output == Output::labels)
      provenance.fingerprint =
          hash_hex(provenance.fingerprint + fingerprint_of(train_) + fingerprint_of(valid_));
    examples.valid = valid_;
    if (!provenance.rehearses) {
      dataset_ = make_labelled_dataset(std::move(examples));
      return;
    }
    logger.note("validation",
                "a first model is scored on the held-out examples, and the one that is kept learns "
                "from those too");
    std::ranges::move(valid_.items, std::back_inserter(train_.items));
    std::ranges::move(valid_.sheet.rows, std::back_inserter(train_.sheet.rows));
    dataset_ = make_rehearsed_dataset(
        {encode_task(model, train_), Truths(model, train_, weighs_), {}, {}, metric_},
        std::move(examples));
  }

  const Model* parent_;
  LabelledData train_;
  LabelledData valid_;
  std::map<std::string, Model::Field> fields_;
  bool held_out_ = false;
  bool keeps_head_ = false;
  bool competes_ = false;
  bool weighs_ = false;
  std::string metric_;
  std::shared_ptr<const Dataset> dataset_;
};

class LabelledTask final : public Task {
 public:
  LabelledTask(Output output, std::string_view own_noun)
      : Task({.kind = kind_of(output),
              .noun = own_noun,
              .advice = "'headway predict', or 'headway eval' on a labelled file",
              .example = "headway predict {} FILE",
              .uses = {Use::predict, Use::finetune},
              .form = kLabelled,
              .usual_architecture = "bag",
              .quality = "score",
              .quality_key = "valid_score",
              .models_text = false,
              .inherits_recipe = false}),
        output_(output) {}

  void check_parent(const StoredModel& parent) const override {
    require_use(parent, Use::finetune);
  }
  void check_architecture(const Architecture& /*architecture*/,
                          const Sizes& /*sizes*/) const override {}
  void adopt(Model& model, const std::vector<std::string>& labels) const override {
    add_head(model, output_, labels);
  }
  [[nodiscard]] std::unique_ptr<Records> read(const Provenance& named, const DataRequest& request,
                                              const ReadContext& context,
                                              Logger& logger) const override {
    return std::make_unique<LabelledRecords>(named, request.columns, context, logger);
  }
  [[nodiscard]] std::shared_ptr<const Dataset> over_tokens(TokenFile /*train*/,
                                                           TokenFile /*valid*/) const override {
    refuse("{} is scored on a labelled file, and not on plain text", noun);
  }

 private:
  Output output_;
};

}  // namespace

}  // namespace headway::labelled

const headway::Task& headway::labelled_task(labelled::Output output) {
  using labelled::Output;
  static const std::array<labelled::LabelledTask, 5> tasks = {
      {{Output::label, "a classifier"},
       {Output::choice, "a model for multiple choice"},
       {Output::span, "a model that answers questions"},
       {Output::score, "a regression"},
       {Output::labels, "a classifier of several labels"}}};
  return tasks.at(static_cast<size_t>(output));
}
