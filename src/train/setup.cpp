#include "train/setup.h"

#include <algorithm>

#include "base/fail.h"
#include "base/words.h"
#include "cluster/agreement.h"
#include "data/excerpt.h"
#include "data/overlap.h"
#include "tokenize/tokenizer_training.h"
#include "train/defaults.h"
#include "train/replicas.h"
#include "train/sizing.h"

namespace headway {
namespace {

using Paths = std::vector<std::string>;

std::string count_of(int64_t count) { return format_count(static_cast<double>(count)); }

int64_t fewest_tokens(const std::string& kind) {
  return kind == "bpe" ? kSmallestSubwordVocabulary : kByteVocabulary;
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

void describe_sizing(const Sizing& sizing, const Capacity& capacity, const Corpus& corpus,
                     TrainObserver& observer) {
  observer.note(
      "sizing",
      fmt::format(
          "for about {} tokens, or {:.2g} times the text{}", format_count(sizing.tokens),
          sizing.tokens / static_cast<double>(corpus.train.size()),
          sizing.options.steps ? "" : fmt::format(", at {:.0f} GFLOP/s", capacity.flops / 1e9)));
}

// Whether the validation text is known not to be one that `parent` was trained on.
bool is_unseen_by(const StoredModel& parent, const SplitText& text, TrainObserver& observer) {
  const Recipe recipe = parse_recipe(parent.training);
  if (text.valid || recipe.files.empty() ||
      (recipe.data_fingerprint == text.fingerprint() && recipe.holdout == text.holdout))
    return true;
  observer.note("note",
                "the model may have been trained on text that is now held out; if so, validation "
                "will flatter it, and --valid avoids that");
  return false;
}

SplitText read_text_again(const TrainOptions& options, const StoredModel& stored,
                          const Cache& cache) {
  const Recipe recipe = parse_recipe(stored.training);
  const TextFormat format = options.text_fields.empty()
                                ? TextFormat{stored.model.text_fields, recipe.expect_records}
                                : TextFormat{options.text_fields, true};
  SplitText text =
      read_text_files(files_again(options.files, recipe.files),
                      files_again(options.valid_files, recipe.valid_files), format, cache, options,
                      [&](double /*bytes*/) { return recipe.excerpt; });
  text.holdout = recipe.holdout;
  return text;
}

}  // namespace

std::string record_mismatch(const Model& model, const ScannedText& text) {
  if (model.ends_documents == (text.records > 0) || model.tokenizer.imported() != nullptr)
    return "";
  return model.ends_documents
             ? "the model learned from records, and this is read as plain text; if it is JSON "
               "Lines, give --text-field"
             : "the model learned from plain text, so the token that ends each record is new to it";
}

SplitText read_text_files(const Paths& files, const Paths& valid_files, const TextFormat& format,
                          const Cache& cache, const TrainOptions& options,
                          const std::function<double(double)>& excerpt) {
  if (files.empty()) refuse("no text to train on; name a file, a folder, or - for standard input");
  if (std::ranges::count(files, "-") + std::ranges::count(valid_files, "-") > 1)
    refuse("standard input can be read only once");
  const auto open = [&](const Paths& paths) {
    Text opened = open_text(paths, format, cache.folder(), options.out);
    opened.while_reading = options.while_reading;
    return opened;
  };
  const Text text = open(files);
  const double share = excerpt ? excerpt(estimate_bytes(text)) : 1;
  ScannedText train = share < 1 ? scan_excerpt(text, share, cache.folder()) : scan_text(text);
  return split_text(std::move(train), valid_files.empty()
                                          ? std::nullopt
                                          : std::optional(scan_text(open(valid_files))));
}

Paths absolute_paths(Paths paths) {
  for (std::string& path : paths) {
    if (path != "-") path = fs::absolute(path).lexically_normal().string();
  }
  return paths;
}

bool any_is_piped(const Paths& paths) {
  return std::ranges::any_of(paths, [](const std::string& path) {
    return path == "-" || path.starts_with("/dev/fd/") || path == "/dev/stdin";
  });
}

bool reads_a_pipe(const TrainOptions& options) {
  return any_is_piped(options.files) || any_is_piped(options.valid_files) ||
         any_is_piped({options.source, options.target, options.pairs, options.trees,
                       options.valid_source, options.valid_target});
}

Paths files_again(const Paths& given, const Paths& stored) {
  if (given.empty() && any_is_piped(stored))
    refuse(
        "the text came through a pipe; to supply it again, repeat the first command with --resume");
  return given.empty() ? stored : given;
}

bool is_tokenizer_kind(const std::string& name) {
  return name == "bpe" || name == "bytes" || name == "chars" || name == "words";
}

Tokenizer choose_tokenizer(const TrainOptions& options, int64_t usual_vocab, const SplitText& text,
                           const Cache& cache, TrainObserver& observer) {
  const auto fit = [&](const std::string& kind, int64_t vocab) {
    return fit_tokenizer(text, kind, std::min(vocab, fewest_tokens(kind) + text.train.bytes),
                         cache);
  };
  return choose_tokenizer(options, usual_vocab, fit, observer);
}

Tokenizer choose_tokenizer(const TrainOptions& options, int64_t usual_vocab,
                           const FitTokenizer& fit, TrainObserver& observer) {
  const std::string kind = options.tokenizer.empty() ? "bpe" : options.tokenizer;
  if (kind == "bytes" || !is_tokenizer_kind(kind)) {
    if (kind != "bytes" && !fs::exists(kind))
      refuse("--tokenizer is bpe, bytes, chars, words or a file, and there is no file {}", kind);
    Tokenizer tokenizer = kind == "bytes"          ? Tokenizer::of_characters({})
                          : fs::is_directory(kind) ? open_model(kind).model.tokenizer
                                                   : Tokenizer::load(kind);
    if (options.vocab && *options.vocab != tokenizer.size()) {
      observer.note("note", fmt::format("--vocab has no effect: this tokenizer has {} tokens",
                                        tokenizer.size()));
    }
    return tokenizer;
  }
  const int64_t fewest = fewest_tokens(kind);
  const int64_t wanted = options.vocab.value_or(kind == "bpe" ? usual_vocab : 16384);
  if (wanted < fewest) {
    refuse("--vocab {} is too small: with a token for every byte, the minimum for {} is {}", wanted,
           kind, fewest);
  }
  Tokenizer tokenizer = fit(kind, wanted);
  if (tokenizer.size() < wanted && (kind == "bpe" || options.vocab)) {
    observer.note(
        "note", fmt::format("the text is too small for a vocabulary of {}; shrank it to {}", wanted,
                            tokenizer.size()));
  }
  return tokenizer;
}

int64_t choose_context(const TrainOptions& options, int64_t train_tokens, TrainObserver& observer) {
  const int64_t wanted = options.context.value_or(kDefaultContext);
  const int64_t most = std::max<int64_t>(train_tokens / 2, 1);
  if (wanted <= most) return wanted;
  observer.note("note",
                fmt::format("{} training tokens are too few for a context of {}; shrank it to {}",
                            train_tokens, wanted, most));
  return most;
}

void describe_data(const SplitText& text, const Corpus& corpus, const Tokenizer& tokenizer,
                   TrainObserver& observer) {
  const size_t files = text.train.text.sources.size();
  observer.note(
      "text",
      fmt::format("{} in {}{}", format_bytes(static_cast<double>(text.train.bytes)),
                  plural(static_cast<int64_t>(files), "file"),
                  text.train.records > 0 ? fmt::format(", {} records", text.train.records) : ""));
  observer.note("tokenizer", fmt::format("{}, vocabulary {}; {} training tokens", tokenizer.kind(),
                                         tokenizer.size(), count_of(corpus.train.size())));
  const std::string source =
      text.valid
          ? "from --valid"
          : fmt::format("held out as whole {} ({:.2g}% of the text, the same for every seed)",
                        text.holdout.whole_records ? "records" : "passages",
                        100 * static_cast<double>(corpus.valid.size()) /
                            static_cast<double>(corpus.valid.size() + corpus.train.size()));
  observer.note("validation", fmt::format("{} tokens {}", count_of(corpus.valid.size()), source));
  observer.note(
      "overlap",
      fmt::format("{:.1f}% of the validation text also occurs in training, in runs of {} bytes{}",
                  100 * corpus.overlap, kOverlapRunBytes,
                  corpus.overlap > 0.1 ? "; validation will flatter the model" : ""));
}

std::optional<StoredModel> open_parent(const TrainOptions& options, ModelKind kind) {
  if (options.from.empty()) return std::nullopt;
  StoredModel parent = open_model(options.from);
  if (kind != ModelKind::translator || parent.model.kind != ModelKind::denoiser)
    check_kind(parent, kind);
  if (!options.tokenizer.empty() || options.vocab)
    refuse("--from keeps the model's own tokenizer; leave out --tokenizer and --vocab");
  return parent;
}

Architecture base_architecture(const TrainOptions& options,
                               const std::optional<StoredModel>& parent, const char* usual) {
  if (!options.architecture.empty()) return load_architecture(options.architecture);
  return parent ? parent->model.architecture : load_architecture(usual);
}

RunSetup set_up_new_run(ModelKind kind, const TrainOptions& given, const Backend& backend,
                        TrainObserver& observer, const Cluster& ranks) {
  TrainOptions options = given;
  options.precision = agree_on_precision(ranks, options.precision, backend);
  const int threads = pool_capacity(ranks, {.threads = backend.parallelism()}).threads;
  const int64_t parts = ranks.size() * options.micro_batches.value_or(1);  // of a batch
  const std::optional<StoredModel> parent = open_parent(options, kind);
  const char* const usual = kind == ModelKind::language  ? kDefaultArchitecture
                            : kind == ModelKind::encoder ? "bert"
                                                         : kDefaultEncoderArchitecture;
  Architecture base = with_optimizer(base_architecture(options, parent, usual), options.optimizer);
  const bool sized = !parent && base.name == kDefaultArchitecture;
  // Faults in the architecture and the flags should not wait until the text has been read.
  const TrainOptions trial =
      sized ? size_run(base, options, {}, {1, 1, kDefaultVocabulary}).options : options;
  const Sizes nominal{parent ? parent->model.vocab() : kDefaultVocabulary,
                      options.context.value_or(parent ? parent->model.context : kDefaultContext)};
  choose_recipe(with_settings(base, trial.settings), nominal, options);
  check_architecture_suits(with_settings(base, trial.settings), nominal, kind);
  for (const std::string& warning : base.warnings) observer.note("warning", warning);

  const Cache cache(options.cache_folder);
  const TextFormat format{
      parent && options.text_fields.empty() ? parent->model.text_fields : options.text_fields,
      !options.text_fields.empty()};
  double share = 1;
  const SplitText text =
      read_text_files(options.files, options.valid_files, format, cache, options,
                      [&](double bytes) { return share = excerpt_share(options, threads, bytes); });
  if (share < 1) {
    observer.note(
        "excerpt",
        fmt::format("this budget cannot read all the text, so it takes about {:.2g}% of it",
                    100 * share));
  }
  const Capacity capacity =
      pool_capacity(ranks, sized ? measure_capacity(backend, options) : Capacity{});
  const int64_t vocab = sized ? size_vocabulary(options, capacity, text.train.bytes)
                              : default_vocabulary(text.train.bytes);
  Tokenizer tokenizer = lead_then_follow(ranks, [&] {
    return parent ? parent->model.tokenizer
                  : choose_tokenizer(options, vocab, text, cache, observer);
  });
  const Corpus corpus = lead_then_follow(
      ranks, [&] { return encode_corpus(text, tokenizer, cache, backend.host_threads()); });
  describe_data(text, corpus, tokenizer, observer);

  Sizing sizing;
  if (sized) {
    options.micro_batches = parts;  // to the rule, a rank's share is one more part
    sizing = size_run(base, options, capacity,
                      {corpus.train.size(), text.train.bytes, tokenizer.size()});
    describe_sizing(sizing, capacity, corpus, observer);
    options = sizing.options;
    options.micro_batches = given.micro_batches;
  }
  const int64_t context = parent ? options.context.value_or(parent->model.context)
                                 : choose_context(options, corpus.train.size(), observer);
  // An inherited context is not shrunk unasked, as the weights may depend on it.
  if (corpus.train.size() < context) {
    refuse(
        "{} training tokens are too few for a context of {}, which is the minimum; add text, or "
        "give a smaller --context",
        corpus.train.size(), context);
  }
  Model model{with_optimizer(with_settings(base, options.settings), options.optimizer),
              std::move(tokenizer), context, text.train.records > 0, format.fields};
  set_kind(model, kind);
  if (parent) model.symbols = parent->model.symbols;
  Recipe recipe = choose_recipe(model.architecture, model.sizes(1), options);
  recipe.batch = options.batch.value_or(default_batch(context, parts));
  recipe.files = absolute_paths(options.files);
  recipe.valid_files = absolute_paths(options.valid_files);
  recipe.expect_records = format.expect_records;
  recipe.data_fingerprint = text.fingerprint();
  recipe.holdout = text.holdout;
  recipe.excerpt = share;
  recipe.batch_tokens = 0;
  if (parent) {
    recipe.from = fs::absolute(options.from).string();
    recipe.from_competes = is_unseen_by(*parent, text, observer);
    if (const std::string note = record_mismatch(parent->model, text.train); !note.empty())
      observer.note("note", note);
  }
  return {std::move(model), recipe, corpus, options.checkpoint_seconds, sizing.tokens};
}

bool has_same_text(const TrainOptions& options, const StoredModel& stored, const Cache& cache) {
  return read_text_again(options, stored, cache).fingerprint() ==
         parse_recipe(stored.training).data_fingerprint;
}

SplitText read_same_text(const TrainOptions& options, const StoredModel& stored,
                         const Cache& cache) {
  SplitText text = read_text_again(options, stored, cache);
  if (text.fingerprint() != parse_recipe(stored.training).data_fingerprint)
    refuse_changed_text(stored);
  return text;
}

void refuse_changed_text(const StoredModel& stored) {
  refuse(
      "the text has changed since the run in {0} began, so it cannot be resumed; to train that "
      "model on this text, use --from {0} with a new --out",
      stored.folder.string());
}

void note_ignored_options(const TrainOptions& options, const StoredModel& stored,
                          TrainObserver& observer) {
  Recipe recipe = parse_recipe(stored.training);
  const Model& model = stored.model;
  if (!learns_from_pairs(model.kind)) recipe.micro_batches = options.micro_batches.value_or(1);
  const bool same =
      with_options(recipe, options) == recipe && options.context.value_or(0) <= model.context &&
      (options.architecture.empty() || options.architecture == model.architecture.name) &&
      to_string(with_settings(model.architecture, options.settings)) ==
          to_string(model.architecture);
  if (!same) {
    observer.note("note",
                  "--resume keeps the saved plan and ignores the flags that differ from it; "
                  "to train further under a new plan, use --from");
  }
}

std::string describe_warmup(const Schedule& schedule) {
  return schedule.warmup_steps ? fmt::format("{} steps", *schedule.warmup_steps)
                               : fmt::format("{:.3g}% of the budget", 100 * schedule.warmup_share);
}

void describe_recipe(const Recipe& recipe, int64_t context, TrainObserver& observer) {
  const Schedule& schedule = recipe.schedule;
  observer.note(
      "budget",
      fmt::format("{}{}; batch {}, context {}, seed {}", describe_budget(recipe),
                  recipe.epochs > 0 ? fmt::format(", or {:.3g} epoch{} if that is less",
                                                  recipe.epochs, recipe.epochs == 1 ? "" : "s")
                                    : "",
                  describe_batch(recipe), context, recipe.seed));
  if (recipe.average > 1)
    observer.note("average",
                  fmt::format("of the weights at the last {} validations", recipe.average));
  observer.note("optimizer", describe(recipe.optimizer, schedule.peak));
  if (recipe.passage != 1) {
    observer.note("order",
                  recipe.passage == 0
                      ? "each row reads its share of the text in order"
                      : fmt::format("each row reads passages of {} windows", recipe.passage));
  }
  if (schedule.decay == "primer") {
    return observer.note("schedule", fmt::format("flat for {} steps, then inverse-root decay",
                                                 schedule.warmup_steps.value_or(kPrimerFlatSteps)));
  }
  observer.note("schedule", fmt::format("warm-up for {}, then {} decay", describe_warmup(schedule),
                                        schedule.decay));
}

}  // namespace headway
