// A command line as plain data. The program and the public library both start from one.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "command/device.h"
#include "decode/beam.h"
#include "decode/generate.h"
#include "experiment/compare/compare.h"
#include "experiment/search/search.h"
#include "model/formats/import.h"
#include "serve/options.h"
#include "tasks/labelled/finetune.h"

namespace headway {

// The flags that every command has.
struct Common {
  bool json = false;
  DeviceOptions device;
};

// Of `eval` on a labelled file.
struct TaskFlags {
  labelled::ColumnOptions columns;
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
  labelled::ColumnOptions columns;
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

// Only the part that belongs to the named command is filled in.
struct Command {
  std::string name;  // its last word, such as "evolve"; empty if there is only `text` to print
  std::string text;  // help, the version, or a script for a shell
  Common common;
  TrainOptions train;
  bool dry_run = false;
  CompareOptions race;
  search::SearchOptions search;
  WorkerFlags worker;
  ReportFlags report;
  EvalFlags eval;
  GenerateFlags generate;
  TranslateFlags translate;
  labelled::FinetuneOptions finetune;
  PredictFlags predict;
  ImportOptions import;
  serve::Options serve;
  ScoreFlags score;
  BenchFlags bench;
  bool brief = false;  // of `selftest`
  ShapeFlags shape;
};

// `words` are those after the program's name. Throws on bad usage.
Command parse_command(std::span<const std::string> words);

}  // namespace headway
