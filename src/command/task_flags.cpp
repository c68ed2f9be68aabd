// The flags of the commands that read labelled files, and of `import`.
#include "command/flag_kinds.h"
#include "tasks/labelled/benchmarks.h"

namespace headway {
namespace {

void add_column_flags(CLI::App& app, labelled::ColumnOptions& o, bool labelled) {
  std::vector<std::string> names;
  for (const labelled::Benchmark& benchmark : labelled::benchmarks())
    names.push_back(benchmark.name);
  app.option_defaults()->group("Labelled files");
  add_text(app, "--task", o.task, "NAME", "A public task, in its own files: " + join(names));
  add_list(app, "--text", o.texts, "COLUMN",
           "A text to read; repeatable. For answers, the question and then the passage [detected]");
  add_list(app, "--choice", o.choices, "COLUMN",
           "A choice, or a list of them; repeatable [detected]");
  if (!labelled) return;
  add_text(app, "--label", o.label, "COLUMN", "The label, or the right choice [detected]");
  add_text(app, "--answer", o.answer, "COLUMN",
           "The answer, as it stands in the passage [detected]");
}

}  // namespace

void add_finetune_flags(CLI::App& app, labelled::FinetuneOptions& options) {
  TrainOptions& o = options.train;
  const auto add_file = [&](const char* name, std::vector<std::string>& files, const char* help) {
    return app
        .add_option_function<std::string>(
            name, [&files](const std::string& file) { files = {file}; }, help)
        ->type_name("FILE");
  };
  add_text(app, "MODEL", o.from, "", "An encoder's or a language model's folder")->required();
  add_file("--train", o.files, "CSV, TSV, JSON Lines or SQuAD's JSON")->required();
  add_file("--valid", o.valid_files, "Examples that choose the weights to keep [held out]");
  add_text(app, "--out", o.out, "DIR", "The folder to write")->required();
  app.add_flag("--resume", o.resume, "Start, continue, or do nothing if the run has finished");
  app.add_flag("--overwrite", o.overwrite, "Replace what an earlier run left in --out");
  add_real(app, "--epochs", o.epochs, "Read the examples this often [3, and at least 100 steps]");
  add_duration(app, "--time", "Train for this long instead",
               [&o](double seconds) { o.seconds = seconds; });
  add_integer(app, "--steps", o.steps, 1, kLargestCount, "Train for this many steps instead");
  add_list(app, "--freeze", options.frozen, "WHAT",
           "Leave alone: so many layers from the bottom, 'all' but the head, or names such as "
           "'encoder.0.*'; repeatable");
  add_settings(app, o.settings);
  add_column_flags(app, options.columns, true);
  add_optimisation_flags(app, o);
  add_validation_flags(app, o, 0);
  add_tensorboard(app, o);
  app.get_option("--batch")->description("Sequences in a step [16; fewer if they are long]");
  app.get_option("--optimizer")
      ->description("adamw, muon, adafactor, lamb, adagrad or rowwise [adamw]");
  app.get_option("--lr")->description("The peak learning rate [0.04 / width]");
  app.get_option("--schedule")
      ->description("linear, trapezoid, cosine, inverse-root or primer [linear]");
  app.get_option("--warmup")->description("Warm-up steps [a tenth of the budget]");
  app.get_option("--weight-decay")->description("Of matrices and tables [0.01]");
}

void add_predict_flags(CLI::App& app, PredictFlags& flags) {
  add_text(app, "MODEL", flags.model, "", "A fine-tuned model's folder")->required();
  add_text(app, "FILE", flags.input, "",
           "CSV, TSV, JSON Lines, SQuAD's JSON, or a text to a line [standard input]");
  add_column_flags(app, flags.columns, false);
}

void add_task_flags(CLI::App& app, TaskFlags& flags) {
  add_column_flags(app, flags.columns, true);
  add_integer(app, "--limit", flags.limit, 1, kLargestCount, "Score only the first N examples");
  add_text(app, "--baseline", flags.baseline, "MODEL",
           "Score this model too, and test the difference");
  add_seed(app, flags.seed, "For the shots and the bootstrap [1]");
  app.option_defaults()->group("A language model on a task");
  add_text(app, "--template", flags.form, "NAME|FILE", "The prompt [the task's]");
  add_integer(app, "--shots", flags.shots, 0, 1000,
              "Solved examples before each question [0; with --examples, 1]");
  add_text(app, "--examples", flags.examples, "FILE", "Where the shots are drawn from");
  add_text(app, "--method", flags.method, "NAME",
           "Compare the answers' likelihood, or generate one [likelihood]")
      ->check(CLI::IsMember({"likelihood", "generate"}));
}

void add_import_flags(CLI::App& app, ImportOptions& options) {
  add_text(app, "FOLDER", options.folder, "",
           "GPT-2, T5, BERT or DistilBERT, with config.json, safetensors and its tokenizer")
      ->required();
  add_text(app, "--out", options.out, "DIR", "The folder to write")->required();
  app.add_flag("--overwrite", options.overwrite, "Replace the model in --out");
}

}  // namespace headway
