// The commands, with their flags already parsed. Each returns the exit status.
#pragma once

#include <memory>
#include <string>

#include "command/command.h"

namespace headway::cli {

constexpr int kExitFailure = 1;
constexpr int kExitBadInput = 2;
constexpr int kExitInterrupted = 130;

int run_command(const Command& command);

int run_train(const TrainOptions& options, const Common& common);
int run_dry(const TrainOptions& options, const Common& common);
int run_compare(const CompareOptions& options, const Common& common);
int run_search(const search::SearchOptions& options, const Common& common);
int run_worker(const WorkerFlags& flags, const Common& common);
int run_search_report(const fs::path& folder, const fs::path& page, const Common& common);
int run_report(const ReportFlags& flags, const Common& common);
int run_eval(const EvalFlags& flags, const Common& common);
int run_task_eval(StoredModel stored, const EvalFlags& flags, const Common& common);
int run_finetune(const labelled::FinetuneOptions& options, const Common& common);
int run_predict(const PredictFlags& flags, const Common& common);
int run_import(const ImportOptions& options, const Common& common);
int run_generate(GenerateFlags flags, const Common& common);
// Also parses.
int run_translate(const TranslateFlags& flags, ModelKind kind, const Common& common);
int run_serve(const serve::Options& options, const Common& common);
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

// Both print their warnings.
std::shared_ptr<Backend> open_device(const Common& common,
                                     const std::shared_ptr<const Cluster>& cluster = {});
Architecture load_shape(const ShapeFlags& flags);

}  // namespace headway::cli
