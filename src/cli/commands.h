// The commands, with their flags already parsed. Each calls src/app, shows the result, and returns
// the exit status.
#pragma once

#include "cli/flags/command.h"

namespace headway::cli {

constexpr int kExitFailure = 1;
constexpr int kExitBadInput = 2;
constexpr int kExitInterrupted = 130;

int run_command(const Command& command);

// Also fine-tunes.
int run_train(const TrainRequest& request, const GeneralFlags& general);
int run_dry(const TrainRequest& request, const GeneralFlags& general);
int run_import(const ImportSettings& settings, const GeneralFlags& general);

int run_export(const ExportSettings& settings, const GeneralFlags& general);

int run_compare(const Command& command);
int run_search(const Command& command);
int run_worker(const WorkerFlags& flags, const GeneralFlags& general);
int run_report(const ReportFlags& flags, const GeneralFlags& general);

int run_eval(const EvalFlags& flags, const GeneralFlags& general);
int run_generate(const GenerateFlags& flags, const GeneralFlags& general);
int run_chat(const GenerateFlags& flags, const GeneralFlags& general);
// `use` is `translate` or `parse`.
int run_translate(const TranslateFlags& flags, Use use, const GeneralFlags& general);
int run_predict(const PredictFlags& flags, const GeneralFlags& general);
int run_score(const ScoreSettings& settings, const GeneralFlags& general);
int run_serve(const serve::Options& options, const GeneralFlags& general);

int run_bench(const app::BenchRequest& request, const GeneralFlags& general);
int run_selftest(bool brief, const GeneralFlags& general);
int run_arch_list(const GeneralFlags& general);
int run_arch_show(const app::ArchitectureRequest& flags, const GeneralFlags& general);
int run_arch_check(const app::ArchitectureRequest& flags, const GeneralFlags& general);

// Prints its warnings.
std::shared_ptr<Backend> open_device(const GeneralFlags& general);
// For work that the ranks share.
app::DeviceOptions on_all_ranks(app::DeviceOptions device);

}  // namespace headway::cli
