// The flags that say how to read a labelled file, and how to score a model on one.
#include "cli/flags/flag_kinds.h"
#include "tasks/labelled/benchmarks.h"

namespace headway::cli {

void add_column_flags(CLI::App& app, ColumnOptions& o, bool with_truths) {
  std::vector<std::string> names;
  for (const labelled::Benchmark& benchmark : labelled::benchmarks())
    names.push_back(benchmark.name);
  app.option_defaults()->group("Labelled files");
  add_text(app, "--task", o.task, "NAME", "A public task, in its own files: " + join(names));
  add_list(app, "--text", o.texts, "COLUMN",
           "A text to read; repeatable. For answers, the question and then the passage [detected]");
  add_list(app, "--choice", o.choices, "COLUMN",
           "A choice, or a list of them; repeatable [detected]");
  if (!with_truths) return;
  add_text(app, "--label", o.label, "COLUMN", "The label, or the right choice [detected]");
  add_text(app, "--answer", o.answer, "COLUMN",
           "The answer, as it stands in the passage [detected]");
}

void add_labelled_eval_flags(CLI::App& app, LabelledEvalSettings& o) {
  add_column_flags(app, o.columns, true);
  add_integer(app, "--limit", o.limit, "Score only the first N examples");
  add_text(app, "--baseline", o.baseline, "MODEL", "Score this model too, and test the difference");
  add_seed(app, o.seed, "For the shots and the bootstrap [1]");
  app.option_defaults()->group("A language model on a task");
  add_text(app, "--template", o.prompt_template, "NAME|FILE", "The prompt [the task's]");
  add_integer(app, "--shots", o.shots,
              "Solved examples before each question [0; with --examples, 1]");
  add_text(app, "--examples", o.examples, "FILE", "Where the shots are drawn from");
  add_text(app, "--method", o.method, "NAME",
           "Compare the answers' likelihood, or generate one [likelihood]")
      ->check(CLI::IsMember({"likelihood", "generate"}));
}

}  // namespace headway::cli
