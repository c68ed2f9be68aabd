// Settles everything about a run before its first step: data, tokenizer, architecture and recipe.
#pragma once

#include "data/corpus.h"
#include "tasks/pair_evaluation.h"
#include "train/train.h"

namespace headway {

constexpr const char* kDefaultEncoderArchitecture = "transformer";

struct RunSetup {
  Model model;
  Recipe recipe;
  Corpus corpus;
  double checkpoint_seconds = 0;
  double expected_tokens = 0;                 // if the run was sized automatically
  std::shared_ptr<const PairCorpus> pairs{};  // in place of `corpus`
  bool decodes = true;                        // pairs in validation, for their BLEU or F1
  // Of a fine-tuning run: parameters that start so are not inherited, and how validation is done.
  std::string fresh{};
  std::function<Score(Workspace&)> examine{};
};

// `excerpt` is given the estimated length of the training text, and gives the share of it to read.
SplitText read_text_files(const std::vector<std::string>& files,
                          const std::vector<std::string>& valid_files, const TextFormat& format,
                          const Cache& cache, const TrainOptions& options,
                          const std::function<double(double)>& excerpt = {});
std::vector<std::string> absolute_paths(std::vector<std::string> paths);
bool any_is_piped(const std::vector<std::string>& paths);
bool reads_a_pipe(const TrainOptions& options);
// The files to resume on: those that are given, or else the stored ones.
std::vector<std::string> files_again(const std::vector<std::string>& given,
                                     const std::vector<std::string>& stored);
// A note if the model learned from records and the text is plain, or the reverse; else empty.
std::string record_mismatch(const Model& model, const ScannedText& text);
bool is_tokenizer_kind(const std::string& name);  // or else it names a file
// `usual_vocab` is for subwords, if the options give no size.
using FitTokenizer = std::function<Tokenizer(const std::string& kind, int64_t vocab)>;
Tokenizer choose_tokenizer(const TrainOptions& options, int64_t usual_vocab,
                           const FitTokenizer& fit, TrainObserver& observer);
Tokenizer choose_tokenizer(const TrainOptions& options, int64_t usual_vocab, const SplitText& text,
                           const Cache& cache, TrainObserver& observer);
int64_t choose_context(const TrainOptions& options, int64_t train_tokens, TrainObserver& observer);
void describe_data(const SplitText& text, const Corpus& corpus, const Tokenizer& tokenizer,
                   TrainObserver& observer);

// The model of --from, if there is one.
std::optional<StoredModel> open_parent(const TrainOptions& options, ModelKind kind);
// That of --arch, or else the parent's, or else the `usual` one.
Architecture base_architecture(const TrainOptions& options,
                               const std::optional<StoredModel>& parent, const char* usual);

// Of whatever kind the options ask for.
RunSetup set_up(const TrainOptions& options, const Backend& backend, TrainObserver& observer,
                const Cluster& ranks = Cluster::alone());
// Of a language model, a denoiser or an encoder.
RunSetup set_up_new_run(ModelKind kind, const TrainOptions& given, const Backend& backend,
                        TrainObserver& observer, const Cluster& ranks);

// The text of a stored run, from the options or else from where it was. Throws if it has changed.
SplitText read_same_text(const TrainOptions& options, const StoredModel& stored,
                         const Cache& cache);
[[noreturn]] void refuse_changed_text(const StoredModel& stored);
bool has_same_text(const TrainOptions& options, const StoredModel& stored, const Cache& cache);

// Says so if the options ask for anything that the stored run does not do.
void note_ignored_options(const TrainOptions& options, const StoredModel& stored,
                          TrainObserver& observer);

// Such as "100 steps" or "5% of the budget".
std::string describe_warmup(const Schedule& schedule);
void describe_recipe(const Recipe& recipe, int64_t context, TrainObserver& observer);

}  // namespace headway
