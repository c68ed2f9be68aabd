// Headway as a library (docs/cpp.md). It never prints or exits; it throws what error.h declares.
//
// A setting has the meaning of the flag of the same name, and errors call it by that flag. In each
// result, `json` is all that the command prints with --json.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "headway/error.h"
#include "headway/message.h"
#include "headway/options.h"
#include "headway/settings.h"

namespace headway {
inline namespace v1 {

// As `headway --version` begins, such as "0.1.0".
std::string version();

// Something that has happened during a call.
struct Event {
  // "note" is a choice that was made, "warning" something to look into, "validation" a score on
  // held-out text, and "progress" comes up to ten times a second. More kinds may be added.
  std::string kind;
  std::string text{};            // for people
  std::optional<double> done{};  // the share of the work
  std::optional<int64_t> step{};
  std::optional<double> loss{};  // nats per token
};

// Called on the caller's thread. To stop the call, throw: work that can be resumed is saved, and
// then the exception goes on to the caller.
using Listener = std::function<void(const Event&)>;

// Training, fine-tuning, races and searches

// Whatever is empty is chosen.
struct RunSettings {
  std::vector<std::filesystem::path> files{};  // of text; for fine-tuning, one labelled file
  std::filesystem::path out{};
  std::vector<std::string> flags{};  // of the command, such as {"--time", "5m"}; they come last
  TrainSettings training{};

  std::string arch{};
  std::vector<std::string> set{};  // such as "width=256"
  std::filesystem::path from{};    // a model to start from
  bool resume = false;
  bool overwrite = false;
  std::filesystem::path tensorboard{};

  std::vector<std::filesystem::path> valid{};
  std::vector<std::filesystem::path> test{};  // for a race
  std::vector<std::string> text_fields{};
  std::vector<std::string> include{};  // patterns for what to read of a folder
  std::vector<std::string> exclude{};
  std::string encoding{};   // of the files, as iconv names it; none means UTF-8
  std::string objective{};  // "next", "spans", "masked" or "replies"

  // For a translator or a parser, in place of `files`.
  std::filesystem::path source{};
  std::filesystem::path target{};
  std::filesystem::path valid_source{};
  std::filesystem::path valid_target{};
  std::filesystem::path pairs{};
  std::filesystem::path trees{};
  std::string normalize{};  // "nfc" or "none"

  ColumnOptions columns{};            // for fine-tuning
  std::vector<std::string> freeze{};  // the same
  RaceSettings race{};
  SearchSettings search{};

  std::string device = "auto";  // or "cpu" or "cuda"
  int threads = 0;              // 0: all that the process may use
  std::filesystem::path cache_dir{};
};

// Gives a training setting by its name, from text as its flag takes it: ("time", "1h30m").
void parse_setting(TrainSettings& settings, std::string_view name, const std::string& text);

struct TrainSummary {
  int64_t steps = 0;
  int64_t tokens = 0;
  int64_t parameters = 0;
  double train_seconds = 0;
  double valid_loss = 0;
  double valid_bits_per_byte = 0;  // NaN after fine-tuning
  std::string json;
  double valid_score = 0;  // BLEU, F1, or a labelled task's first metric; NaN for plain text
  double valid_share = 1;  // of the validation data that these scores cover
};

struct PlanSummary {
  std::string architecture;
  int64_t vocab = 0;
  int64_t context = 0;
  int64_t parameters = 0;
  int64_t planned_memory_bytes = 0;
  std::string text;  // for people
  std::string json;
};

struct CompareSummary {
  struct Entrant {
    std::string arch;
    double bits_per_byte = 0;
    double speedup = 0;  // with its 95% interval; NaN if it is not known
    double speedup_low = 0;
    double speedup_high = 0;
    std::string verdict;  // "baseline", "faster", "slower", "no difference", or empty
  };

  std::vector<Entrant> results;  // in the order that they were given
  std::string json;
};

struct SearchSummary {
  std::filesystem::path best;  // an architecture file
  double speedup = 0;
  std::string verdict;
  std::string json;
};

enum class SearchMethod : uint8_t { evolve, par, random };

TrainSummary train_model(const RunSettings& settings, const Listener& listener = {});
// What `train_model` would do, as --dry-run shows it. It needs no `out`.
PlanSummary plan_training(const RunSettings& settings, const Listener& listener = {});
// Teaches the task in a labelled file to the model `from`, or else to a new one.
TrainSummary finetune_model(const RunSettings& settings, const Listener& listener = {});
CompareSummary compare_architectures(const RunSettings& settings, const Listener& listener = {});
// Its workers are processes of the `headway` program that was installed with this library.
SearchSummary search_architecture(SearchMethod method, const RunSettings& settings,
                                  const Listener& listener = {});

// Importing, exporting, scoring outputs, and reports

struct ImportSettings {
  std::filesystem::path folder{};  // of a Hugging Face model, or of a PEFT adapter
  std::filesystem::path out{};
  bool overwrite = false;
  std::filesystem::path base{};  // the model that an adapter is for, imported or not
};

struct ImportSummary {
  std::string kind;
  int64_t parameters = 0;
  int64_t context = 0;
  std::string json;
};

ImportSummary import_model(const ImportSettings& settings, const Listener& listener = {});

struct ExportSettings {
  std::filesystem::path model{};
  std::string format{};  // "hf", "peft" or "gguf"
  std::filesystem::path out{};
  std::string weights{};  // "f32" or "bf16"; for GGUF also "q8" or "q4"
  bool overwrite = false;
};

struct ExportSummary {
  std::vector<std::filesystem::path> files;  // for GGUF, the last is the Modelfile
  int64_t bytes = 0;
  std::string json;
};

ExportSummary export_model(const ExportSettings& settings, const Listener& listener = {});

struct ScoreSettings {
  std::string metric = "bleu";  // or "chrf" or "brackets"
  std::filesystem::path output{};
  std::vector<std::filesystem::path> references{};
  std::filesystem::path baseline{};  // another system's output, for a paired bootstrap
  std::optional<int> resamples{};
  uint64_t seed = 1;
  bool lowercase = false;         // for BLEU and chrF
  std::string tokenize{};         // for BLEU: "13a", "intl", "zh", "char", "none", or by the script
  std::filesystem::path rules{};  // for brackets
  bool reference_tags = false;    // the same
  std::string output_field{};     // for BLEU and chrF: the column, if a file is a table or JSON
  std::string reference_field{};
  std::string encoding{};
};

struct OutputScore {
  double score = 0;
  std::string signature;
  std::string text;  // for people
  std::string json;
};

OutputScore score_output(const ScoreSettings& settings, const Listener& listener = {});

struct ReportSummary {
  std::filesystem::path page;
  std::string text;  // the table of a race or a search; empty for a training run
  std::string json;
};

// Draws the race, search or training run in `folder`, by default as its report.html.
ReportSummary write_report(const std::filesystem::path& folder,
                           const std::filesystem::path& page = {});

// Using a model

struct LoadSettings {
  std::string device = "auto";       // or "cpu" or "cuda"
  int threads = 0;                   // 0: all that the process may use
  std::vector<std::string> set{};    // such as "eval_memory=512"
  std::optional<int64_t> context{};  // in place of the model's
  std::filesystem::path cache_dir{};
  std::string weights{};  // "f32", "bf16", "q8" or "q4"; by default, as they are stored
};

// What is left out is as an imported model's folder gave it, or else as in brackets.
struct GenerateSettings {
  std::optional<int64_t> tokens{};      // [200; in a chat, as many as the reply takes]
  std::optional<double> temperature{};  // 0 always takes the likeliest token [0.8]
  std::optional<int64_t> top_k{};       // 0 keeps all [0]
  std::optional<double> top_p{};        // [1]
  std::vector<std::string> stop{};
  std::optional<uint64_t> seed{};  // random if absent
  std::optional<double> min_p{};  // keeps tokens with this share of the likeliest's probability [0]
  std::optional<double>
      repetition_penalty{};  // above 1, tokens that have occurred become rarer [1]
  std::string schema{};      // a JSON schema, as text, that the output is to fit
};

struct GeneratedText {
  std::string text;  // what follows the prompt
  int64_t tokens = 0;
  std::string finish_reason;  // "length", "stop" or "end_of_document"
  uint64_t seed = 0;
  std::string json{};
};

struct TranslateSettings {
  std::optional<int> beam{};  // by default an imported model's own, or else 4
  double length_penalty = 0.6;
  std::string source_prefix{};       // put before every sentence, as T5 needs
  std::string prefix{};              // the start of every output
  int64_t batch = 32;                // sentences at once; does not change the result
  std::filesystem::path glossary{};  // terms and their translations
  bool raw = false;                  // the model gets each line whole and unchanged
};

struct TranslatedText {
  std::string text;
  double log_probability = 0;
  int parts = 1;     // that the model was given one by one: sentences, or pieces of a long one
  bool cut = false;  // the output of a part did not end
};

struct EvalSettings {
  std::vector<std::string> text_fields{};
  std::vector<std::string> include{};  // patterns for what to read of a folder
  std::vector<std::string> exclude{};
  std::string encoding{};
  std::optional<int64_t> stride{};  // tokens that each window scores; by default, all
  std::optional<int64_t> batch{};   // windows at once; does not change the result
};

struct LineScore {
  int64_t line = 0;  // from 1; for a record, where it starts
  int64_t bytes = 0;
  double bits_per_byte = 0;  // NaN for an empty record
  std::string text{};
  std::string source{};  // of a pair, whose target is the text
};

struct LineScores {
  std::vector<LineScore> lines{};
  std::string json{};
};

struct TextScore {
  int64_t tokens = 0;
  int64_t bytes = 0;
  double loss = 0;  // nats per token
  double perplexity = 0;
  double bits_per_byte = 0;
  std::string json{};
  std::optional<double> bleu{};  // of a translator's own outputs
};

struct LabelledEvalSettings {
  ColumnOptions columns{};
  std::optional<int64_t> limit{};    // of examples
  std::filesystem::path baseline{};  // another model, for a paired test
  uint64_t seed = 1;

  // For a language model, which is prompted.
  std::string prompt_template{};  // a name or a file
  std::optional<int64_t> shots{};
  std::filesystem::path examples{};  // to draw the shots from
  std::string method{};              // "likelihood" or "generate"
};

struct LabelledScore {
  struct Metric {
    std::string name;
    double value = 0;  // a percentage, or the error of a score
    double standard_error = 0;
    double majority = 0;  // the score of always giving the most frequent answer
  };

  int64_t examples = 0;
  std::vector<Metric> metrics;  // the first matters most
  std::string text;             // for people
  std::string json;
};

struct PredictInput {
  std::vector<std::string> texts{};  // for an answer, the question and then the passage
  std::vector<std::string> choices{};
};

struct PredictSummary {
  struct Prediction {
    std::string text;        // a label, a choice, an answer, a score, or several labels
    double probability = 0;  // NaN for a score
    double score = 0;
    std::vector<std::string> labels{};    // of several, one by one
    std::vector<double> probabilities{};  // of each of the model's labels
  };

  std::vector<Prediction> predictions;  // one for each input or row
  std::string json;
  std::vector<std::string> labels{};  // the model's
};

// A model folder, loaded. All text is UTF-8. Several threads may use one, and take turns.
class TrainedModel {
 public:
  explicit TrainedModel(const std::filesystem::path& folder, const LoadSettings& settings = {},
                        const Listener& listener = {});
  TrainedModel(TrainedModel&& other) noexcept;
  TrainedModel& operator=(TrainedModel&& other) noexcept;
  ~TrainedModel();

  [[nodiscard]] std::string kind() const;  // as in its config.json
  [[nodiscard]] int64_t context() const;

  // `on_text` gets each piece of text as it appears. It too may throw, to stop.
  GeneratedText generate(std::string_view prompt, const GenerateSettings& settings = {},
                         const std::function<void(std::string_view)>& on_text = {},
                         const Listener& listener = {});
  // The assistant's next reply, with a model that has a chat template. If the messages overflow the
  // context, the oldest turns are left out.
  GeneratedText chat(const std::vector<ChatMessage>& messages,
                     const GenerateSettings& settings = {},
                     const std::function<void(std::string_view)>& on_text = {},
                     const Listener& listener = {});
  // Line by line, with a translator or a parser.
  std::vector<TranslatedText> translate(const std::vector<std::string>& texts,
                                        const TranslateSettings& settings = {},
                                        const Listener& listener = {});
  // How well a language model predicts `text`, as `headway eval` measures it.
  TextScore score(std::string_view text, const Listener& listener = {});
  // The same for files and folders, and also for an encoder or a denoiser. For a translator,
  // one file of pairs, or the sources' and the targets'.
  TextScore evaluate(const std::vector<std::filesystem::path>& files,
                     const EvalSettings& settings = {}, const Listener& listener = {});
  // Each line, record or pair of one file, from a fresh start.
  LineScores evaluate_lines(const std::filesystem::path& file, const EvalSettings& settings = {},
                            const Listener& listener = {});
  // A fine-tuned model, or a prompted language model, on a labelled file.
  LabelledScore evaluate_labelled(const std::filesystem::path& file,
                                  const LabelledEvalSettings& settings = {},
                                  const Listener& listener = {});
  // With a fine-tuned model.
  PredictSummary predict(const std::vector<PredictInput>& inputs, const Listener& listener = {});
  PredictSummary predict_file(const std::filesystem::path& file, const ColumnOptions& columns = {},
                              const Listener& listener = {});

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace v1
}  // namespace headway
