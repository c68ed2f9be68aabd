// A command line as plain data: the request that it makes of src/app.
#pragma once

#include <span>

#include "app/bench.h"
#include "app/translation.h"
#include "serve/options.h"

namespace headway::cli {

// Those that every command has.
struct GeneralFlags {
  bool json = false;
  app::DeviceOptions device;
};

struct EvalFlags {
  std::string model;
  std::vector<std::string> set;
  std::optional<int64_t> context;
  std::vector<std::string> files;
  bool lines = false;
  EvalSettings text;
  LabelledEvalSettings labelled;
};

struct GenerateFlags {
  std::string model;
  std::vector<std::string> set;
  std::optional<int64_t> context;
  std::optional<std::string> prompt;
  std::string prompt_file;
  std::string schema_file;
  std::optional<std::string> system;  // of a chat
  GenerateSettings settings;
};

struct TranslateFlags {
  std::string model;
  app::TranslateFileRequest request;
};

struct PredictFlags {
  std::string model;
  std::string input = "-";
  ColumnOptions columns;
  bool probabilities = false;
};

struct ReportFlags {
  std::string folder;
  std::string out;
};

// Of the hidden command that a search starts its workers with.
struct WorkerFlags {
  std::string folder;
  int64_t most_bytes = 0;
};

// Only the parts that belong to the named command are filled in.
struct Command {
  std::string name;  // its last word, such as "evolve"; empty if there is only `text` to print
  std::string text;  // help, the version, or a script for a shell
  GeneralFlags general;
  TrainRequest train;  // also of finetune, compare and search
  bool dry_run = false;
  RaceSettings race;
  SearchSettings search;
  std::string search_method = "evolution";
  WorkerFlags worker;
  ReportFlags report;
  EvalFlags eval;
  GenerateFlags generate;
  TranslateFlags translate;
  PredictFlags predict;
  ImportSettings import;
  ExportSettings exported;
  serve::Options serve;
  ScoreSettings score;
  app::BenchRequest bench;
  bool brief = false;  // of `selftest`
  app::ArchitectureRequest shape;
};

// `words` are those after the program's name. They change what is `parsed` already. Throws on bad
// usage.
Command parse_command(std::span<const std::string> words, Command parsed = {});

}  // namespace headway::cli
