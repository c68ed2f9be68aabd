// The commands, with their flags already parsed. Each returns the exit status.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cluster/cluster.h"
#include "compare/compare.h"
#include "decode/beam.h"
#include "decode/generate.h"
#include "downstream/finetune.h"
#include "importer/import.h"
#include "search/search.h"

namespace headway::cli {

constexpr int kExitFailure = 1;
constexpr int kExitBadInput = 2;
constexpr int kExitInterrupted = 130;

// The flags that every command has.
struct Common {
  bool json = false;
  std::string device = "auto";
  int threads = 0;
  bool inline_composites = false;  // only `bench` has this one
  fs::path cache_folder{};         // of the commands that have --cache-dir

  // With a `cluster`, its plans can exchange tensors with the other ranks.
  [[nodiscard]] std::shared_ptr<Backend> backend(
      const std::shared_ptr<const Cluster>& cluster = {}) const;
};

// Of `eval` on a labelled file.
struct TaskFlags {
  downstream::ColumnOptions columns;
  std::string form;  // a template
  std::optional<int64_t> shots;
  std::string examples;
  std::string method;  // "likelihood" or "generate"
  std::optional<int64_t> limit;
  std::optional<uint64_t> seed;
  std::string baseline;

  [[nodiscard]] bool is_prompted() const {
    return !form.empty() || shots || !examples.empty() || !method.empty();
  }
  [[nodiscard]] bool is_asked_for() const {
    return is_prompted() || limit || !baseline.empty() || !columns.task.empty() ||
           !columns.label.empty() || !columns.answer.empty() || !columns.texts.empty() ||
           !columns.choices.empty();
  }
};

struct PredictFlags {
  std::string model;
  std::string input = "-";
  downstream::ColumnOptions columns;
};

struct EvalFlags {
  std::string model;
  std::vector<std::string> files;
  std::vector<std::string> text_fields;
  std::string cache_folder;
  std::vector<std::string> settings;
  std::optional<int64_t> context;
  int64_t stride = 0;
  std::optional<int64_t> batch;
  TaskFlags task;
};

struct GenerateFlags {
  std::string model;
  std::vector<std::string> settings;
  GenerateOptions options;
  std::optional<uint64_t> seed;
};

// An architecture at a size, with no text or weights.
struct ShapeFlags {
  std::string architecture;
  std::vector<std::string> settings;
  int64_t vocab = 0;
  int64_t context = 0;

  // Prints its warnings.
  [[nodiscard]] Architecture load() const;
};

struct BenchFlags {
  ShapeFlags shape;
  std::optional<int64_t> batch;
  int64_t micro_batches = 1;
  std::optional<int64_t> steps;
  std::optional<std::string> optimizer;
  std::optional<Precision> precision;
  bool profile = false;
  bool generate = false;
};

struct ReportFlags {
  std::string folder;
  std::string out;
};

struct TranslateFlags {
  std::string model;
  std::string input = "-";
  BeamOptions beam;
  bool numbered = false;
  int64_t batch = 32;
  std::string prefix;
  std::string prefix_file;
  std::string source_prefix;
};

struct ScoreFlags {
  std::string metric;  // "bleu", "chrf" or "brackets"
  std::string output = "-";
  std::vector<std::string> references;
  std::string baseline;
  std::optional<int> resamples;
  std::optional<uint64_t> seed;
  bool lower = false;
  std::string segmentation = "13a";
  std::string rules;
  bool reference_tags = false;
};

// Of the hidden command that a search starts its workers with.
struct WorkerFlags {
  std::string folder;
  int64_t most_bytes = 0;
};

int run_train(const TrainOptions& options, const Common& common);
int run_dry(const TrainOptions& options, const Common& common);
int run_compare(const CompareOptions& options, const Common& common);
int run_search(const search::SearchOptions& options, const Common& common);
int run_worker(const WorkerFlags& flags, const Common& common);
int run_search_report(const fs::path& folder, const fs::path& page, const Common& common);
int run_report(const ReportFlags& flags, const Common& common);
int run_eval(const EvalFlags& flags, const Common& common);
int run_task_eval(StoredModel stored, const EvalFlags& flags, const Common& common);
int run_finetune(const downstream::FinetuneOptions& options, const Common& common);
int run_predict(const PredictFlags& flags, const Common& common);
int run_import(const ImportOptions& options, const Common& common);
int run_generate(GenerateFlags flags, const Common& common);
// Also parses.
int run_translate(const TranslateFlags& flags, ModelKind kind, const Common& common);
int run_score(const ScoreFlags& flags, const Common& common);
int run_bench(const BenchFlags& flags, const Common& common);
int run_selftest(bool brief, const Common& common);
int run_arch_list(const Common& common);
int run_arch_show(const ShapeFlags& flags, const Common& common);
int run_arch_check(const ShapeFlags& flags, const Common& common);

// Prints how a run ended, and gives the exit status.
int report_training(const TrainResult& result, const TrainOptions& options, const Common& common);
// A command that suits such a model.
std::string example_use(ModelKind kind, const fs::path& model);

// The version, and the back ends that are built in.
std::string describe_build();

// Parses the flags and runs the command.
int run_command_line(int count, const char* const* arguments);

}  // namespace headway::cli
