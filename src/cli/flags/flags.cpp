// The commands, and the flags of those that do not train.
#include <sstream>

#include "cli/flags/flag_kinds.h"
#include "tasks/labelled/benchmarks.h"
#include "tasks/text/text_task.h"

namespace headway::cli {
namespace {

CLI::App& add_command(CLI::App& parent, const std::string& name, const std::string& help,
                      const std::string& example, GeneralFlags& general) {
  CLI::App& app = *parent.add_subcommand(name, help);
  app.footer("Example:\n  " + example);
  app.add_flag("--json", general.json, "Print the result as one JSON object")->group("General");
  add_text(app, "--device", general.device.name, "NAME",
           "auto, cpu, cuda, or the slow float64 reference [auto]")
      ->group("General");
  add_integer(app, "--threads", general.device.threads, 1, 1024,
              "Threads [all that the process may use]")
      ->group("General");
  return app;
}

void add_translate_flags(CLI::App& app, TranslateFlags& flags) {
  app::TranslateFileRequest& request = flags.request;
  TranslateSettings& o = request.settings;
  add_text(app, "MODEL", flags.model, "", "A model's folder")->required();
  add_text(app, "FILE", request.file, "",
           app.get_name() == "parse" ? "One sentence to a line, or a table or JSON [standard input]"
                                     : "Text, or a table or JSON [standard input]");
  add_text(app, "--text-field", request.text_field, "NAME",
           "The column with the sentences, by name or number [detected]");
  add_encoding(app, request.encoding);
  add_integer(app, "--beam", o.beam, "Hypotheses to keep; 1 is greedy [an imported model's, or 4]");
  add_real(app, "--length-penalty", o.length_penalty, "More favours longer outputs [0.6]");
  add_integer(app, "--n-best", request.n_best,
              "Print so many for each line: its number, a score and the text, between tabs");
  add_integer(app, "--batch", o.batch, "Lines at once; does not change the result [32]");
  if (app.get_name() == "parse") return;
  add_text(app, "--glossary", o.glossary, "FILE",
           "Terms and the translations that they must get, as two columns");
  app.add_flag("--raw", o.raw, "Give the model each line whole and unchanged");
  CLI::Option* const same = add_text(app, "--prefix", o.prefix, "TEXT", "Start every output so");
  add_text(app, "--prefix-file", request.prefix_file, "FILE",
           "The start of each output, line by line")
      ->excludes(same);
  add_text(app, "--source-prefix", o.source_prefix, "TEXT",
           "Put this before every sentence, as T5 needs: 'translate English to German:'");
}

void add_predict_flags(CLI::App& app, PredictFlags& flags) {
  add_text(app, "MODEL", flags.model, "", "A fine-tuned model's folder")->required();
  add_text(app, "FILE", flags.input, "",
           "CSV, TSV, JSON Lines, SQuAD's JSON, or a text to a line [standard input]");
  add_encoding(app, flags.columns.encoding);
  app.add_flag("--probabilities", flags.probabilities, "Also give that of every label");
  add_column_flags(app, flags.columns, false);
}

void add_import_flags(CLI::App& app, ImportSettings& settings) {
  add_text(
      app, "FOLDER", settings.folder, "",
      "Of Llama, Mistral, Qwen, GPT-2, T5, Marian, BERT or RoBERTa, or of a PEFT adapter for one")
      ->required();
  add_text(app, "--out", settings.out, "DIR", "The folder to write")->required();
  app.add_flag("--overwrite", settings.overwrite, "Replace the model in --out");
  add_text(app, "--base", settings.base, "MODEL",
           "The model that an adapter is for, imported or not [the one that it names]");
}

void add_export_flags(CLI::App& app, ExportSettings& settings) {
  for (const char* name : {"--device", "--threads"}) app.get_option(name)->group("");
  add_text(app, "MODEL", settings.model, "", "A model's folder")->required();
  add_text(app, "--format", settings.format, "NAME",
           "hf for transformers, peft for its adapter alone, or gguf for llama.cpp and Ollama")
      ->check(CLI::IsMember({"hf", "peft", "gguf"}))
      ->required();
  add_text(app, "--out", settings.out, "PATH", "The folder to write, or the GGUF file")->required();
  add_text(app, "--weights", settings.weights, "TYPE",
           "f32 or bf16; for gguf also q8 or q4 [as stored; with an adapter, f32]");
  app.add_flag("--overwrite", settings.overwrite, "Replace an earlier export");
}

void add_report_flags(CLI::App& app, ReportFlags& flags) {
  add_text(app, "DIR", flags.folder, "", "The --out folder of compare, search, train or finetune")
      ->required();
  add_text(app, "--out", flags.out, "FILE", "The page to write [DIR/report.html]");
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

void add_eval_flags(CLI::App& app, EvalFlags& flags, GeneralFlags& general) {
  add_text(app, "MODEL", flags.model, "", "A model's folder")->required();
  app.add_option("FILE", flags.files,
                 "Text files or folders, a labelled file, or pairs; - reads standard input")
      ->type_name("")
      ->required();
  app.add_flag("--lines", flags.lines, "Score each line, record or pair on its own, and write CSV");
  add_text_flags(app, flags.text);
  add_cache_dir(app, general);
  add_set(app, flags.set);
  add_integer(app, "--context", flags.context, "Tokens in a window [the model's]");
  add_integer(app, "--stride", flags.text.stride,
              "Tokens scored in each window; fewer is slower but fairer [the context]");
  add_integer(app, "--batch", flags.text.batch, "Windows at once; does not change the result");
  add_labelled_eval_flags(app, flags.labelled);
}

void add_generate_flags(CLI::App& app, GenerateFlags& flags) {
  GenerateSettings& o = flags.settings;
  add_text(app, "MODEL", flags.model, "", "A model's folder")->required();
  add_set(app, flags.set);
  add_integer(app, "--context", flags.context, "Tokens that the model sees [the model's]");
  const bool chats = app.get_name() == "chat";
  if (chats)
    add_text(app, "--system", flags.system, "TEXT", "What the model is to be, or to do [its own]");
  CLI::Option* const prompt = add_text(
      app, "--prompt", flags.prompt, "TEXT",
      chats ? "Answer this one message [each line of standard input]" : "The text to continue");
  add_text(app, "--prompt-file", flags.prompt_file, "FILE",
           "The same from a file; - reads standard input")
      ->excludes(prompt);
  add_integer(app, "--tokens", o.tokens, 0, kLargestCount,
              chats ? "The most tokens in a reply [the model's, or all that fit]"
                    : "The most tokens to generate [an imported model's, or 200]");
  add_text(app, "--schema", flags.schema_file, "FILE", "Write JSON that fits this JSON schema");
  add_real(app, "--temperature", o.temperature,
           "0 always takes the likeliest token [an imported model's, or 0.8]");
  add_integer(app, "--top-k", o.top_k, 0, kLargestCount,
              "Sample from the N likeliest tokens [an imported model's, or all]");
  add_real(app, "--top-p", o.top_p,
           "Sample from the likeliest that hold this share [an imported model's, or 1]");
  add_real(app, "--min-p", o.min_p,
           "Leave out tokens below this share of the likeliest's probability [an imported model's, "
           "or 0]");
  add_real(app, "--repetition-penalty", o.repetition_penalty,
           "Above 1, tokens that have occurred become rarer [an imported model's, or 1]");
  add_list(app, "--stop", o.stop, "TEXT", "End before this text; repeatable");
  add_seed(app, o.seed, "The same seed gives the same text [random]");
}

void add_score_flags(CLI::App& app, ScoreSettings& o) {
  o.output = "-";
  const std::string metric = app.get_name();
  app.preparse_callback([&o, metric](size_t /*arguments*/) { o.metric = metric; });
  for (const char* name : {"--device", "--threads"}) app.get_option(name)->group("");
  add_text(app, "OUTPUT", o.output, "", "The file to score [standard input]");
  add_list(
      app, "--reference", o.references, "FILE",
      metric == "brackets" ? "The right trees" : "The right answers, line by line; repeatable");
  add_text(app, "--baseline", o.baseline, "FILE",
           "Another system's output, to test the difference by a paired bootstrap");
  add_integer(app, "--resamples", o.resamples,
              "Give a bootstrap interval [none; with --baseline, 1000]");
  add_seed(app, o.seed, "For the bootstrap [1]");
  add_encoding(app, o.encoding);
  if (metric == "brackets") {
    add_text(app, "--rules", o.rules, "FILE", "One of EVALB's parameter files [Collins's]");
    app.add_flag("--reference-tags", o.reference_tags,
                 "Use the reference's tags, so that a wrong one leaves no sentence out");
  } else {
    app.add_flag("--lowercase", o.lowercase, "Ignore case");
    add_text(app, "--output-field", o.output_field, "NAME",
             "Its column, if the output is a table or JSON [detected]");
    add_text(app, "--reference-field", o.reference_field, "NAME",
             "The same for the references [detected]");
  }
  if (metric == "bleu")
    add_text(app, "--tokenize", o.tokenize, "NAME",
             "13a, intl, zh, char or none [by the reference's script]");
}

void add_shape_flags(CLI::App& app, const std::string& architecture_flag,
                     app::ArchitectureRequest& flags) {
  flags = {kDefaultArchitecture, {}, kDefaultVocabulary, kDefaultContext};
  add_text(app, architecture_flag, flags.architecture, "NAME|FILE",
           "A preset or an architecture file")
      ->required(architecture_flag != "--arch");
  add_set(app, flags.set);
  add_integer(app, "--vocab", flags.vocab, 2, kLargestSize, "The vocabulary's size [4096]");
  add_integer(app, "--context", flags.context, 1, kLargestSize, "Tokens in a sequence [128]");
}

void add_bench_flags(CLI::App& app, app::BenchRequest& request, GeneralFlags& general) {
  const auto add_setting = [&](std::string_view name) {
    return add_setting_flag(app, *find_setting(name), request.settings);
  };
  add_shape_flags(app, "--arch", request.shape);
  add_setting("batch")->description("Sequences in a step [about 1,024 tokens]");
  add_setting("accumulate")->description("Split each batch into N parts [1]");
  add_setting("optimizer");
  add_integer(app, "--steps", request.repeats, 1, kLargestSize, "Steps to time [20]");
  add_setting("precision");
  app.add_flag("--inline", general.device.inline_composites,
               "Run attention and the head as plain primitives, as a mutant might");
  CLI::Option* const profile = app.add_flag(
      "--profile", request.profile, "Show each kernel's share and its distance from the peak");
  app.add_flag("--generate", request.generate,
               "Time generating a token instead, against reading the weights")
      ->excludes(profile);
}

// CLI11 would only say that a subcommand is required.
void check_command(CLI::App& app, std::string_view typed) {
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands(nullptr)) {
    if (typed.starts_with('-') || typed == command->get_name()) return;
    if (!command->get_group().empty()) names.push_back(command->get_name());
  }
  refuse("'{}' is not a command; the commands are {}", typed, join(names));
}

void add_serve_flags(CLI::App& app, serve::Options& o) {
  add_text(app, "MODEL", o.model, "", "A model's folder")->required();
  add_text(app, "--host", o.host, "ADDRESS",
           "Where to listen; any but loopback needs a key [127.0.0.1]");
  add_integer(app, "--port", o.port, 0, 65535, "0 takes any that is free [8080]");
  add_text(app, "--api-key", o.api_key, "KEY",
           "What clients must send; other users can see a flag, so prefer the variable")
      ->envname("HEADWAY_API_KEY");
  app.add_flag("--quiet", o.quiet, "Do not log each request");
  app.option_defaults()->group("Limits");
  add_integer(app, "--batch", o.batch, 1, 256,
              "Inputs at once; does not change the results [8 prompts, or 32 of any other]");
  add_integer(app, "--context", o.context, 1, kLargestSize,
              "Tokens that a language model sees [the model's]");
  add_integer(app, "--queue", o.queue, 1, 4096, "Requests that may wait; the next gets 503 [64]");
  add_integer(app, "--max-body-bytes", o.body_bytes, 1, 1 << 30, "Of a request [1048576]");
  add_integer(app, "--max-prompt-tokens", o.prompt_tokens, 1, kLargestSize,
              "Of one input [any for a language model, or else 2048]");
  add_integer(app, "--max-tokens", o.generated_tokens, 1, kLargestSize, "Of one completion [2048]");
}

}  // namespace

Command parse_command(std::span<const std::string> words, Command parsed) {
  CLI::App app("Headway trains small Transformers on your own text, and runs them.", "headway");
  app.set_version_flag("--version", app::describe_build);
  app.require_subcommand(1);
  app.get_formatter()->column_width(28);
  const auto command = [&](CLI::App& parent, const char* name, const char* help,
                           const char* example) -> CLI::App& {
    CLI::App& added = add_command(parent, name, help, example, parsed.general);
    return *added.final_callback([&parsed, &added] { parsed.name = added.get_name(); });
  };

  add_train_flags(command(app, "train", "Train a language model, a translator or a parser",
                          "headway train book.txt --out model --time 5m"),
                  parsed);
  add_eval_flags(command(app, "eval", "Score a model on text, on pairs, or on a task",
                         "headway eval model test.txt"),
                 parsed.eval, parsed.general);
  add_generate_flags(command(app, "generate", "Continue a prompt",
                             "headway generate model --prompt \"Once upon a\" --tokens 100"),
                     parsed.generate);
  add_generate_flags(command(app, "chat", "Talk with an instruction-tuned model",
                             "headway chat smol --system \"Answer briefly.\""),
                     parsed.generate);
  add_translate_flags(command(app, "translate", "Translate sentences",
                              "headway translate model < test.en > output.de"),
                      parsed.translate);
  add_translate_flags(command(app, "parse", "Parse sentences into trees",
                              "headway parse model < words.txt > output.ptb"),
                      parsed.translate);
  add_finetune_flags(command(app, "finetune", "Learn the task in a labelled file",
                             "headway finetune --train reviews.csv --out judge"),
                     parsed.train);
  add_predict_flags(command(app, "predict", "Label a file with a fine-tuned model",
                            "headway predict judge new.csv > labelled.csv"),
                    parsed.predict);
  add_import_flags(command(app, "import", "Make a model of a Hugging Face folder",
                           "headway import downloads/gpt2 --out gpt2"),
                   parsed.import);
  add_export_flags(
      command(app, "export", "Write a model for transformers, PEFT, llama.cpp or Ollama",
              "headway export mine --format gguf --weights q8 --out mine.gguf"),
      parsed.exported);
  add_serve_flags(command(app, "serve", "Answer requests to a model over HTTP",
                          "headway serve model --port 8080"),
                  parsed.serve);
  add_compare_flags(
      command(app, "compare", "Race architectures to the same quality",
              "headway compare book.txt --arch vanilla --arch primer-ez --time 30s --out race"),
      parsed);
  CLI::App& searches =
      *app.add_subcommand("search", "Search for a better architecture")->require_subcommand(1);
  add_search_flags(command(searches, "evolve", "Search settings, parts and Primer's primitives",
                           "headway search evolve book.txt --time 1h --out found"),
                   parsed, false);
  add_search_flags(command(searches, "par", "Learn a layer pattern with PAR's supernet",
                           "headway search par book.txt --time 20m --out found"),
                   parsed, true);
  CLI::App& worker = *command(searches, "worker", "", "").group("");
  add_text(worker, "--folder", parsed.worker.folder, "DIR", "")->required();
  add_integer(worker, "--memory", parsed.worker.most_bytes, 0, std::numeric_limits<int64_t>::max(),
              "")
      ->required();
  add_cache_dir(worker, parsed.general);
  CLI::App& scores = *app.add_subcommand("score", "Score translations or trees against references")
                          ->require_subcommand(1);
  for (const auto& [name, help, example] :
       {std::array{"bleu", "BLEU, as sacreBLEU gives it",
                   "headway score bleu --reference test.de < output.de"},
        {"chrf", "chrF, as sacreBLEU gives it",
         "headway score chrf --reference test.de < output.de"},
        {"brackets", "Labelled bracket F1, as EVALB gives it",
         "headway score brackets --reference test.ptb < output.ptb"}}) {
    add_score_flags(command(scores, name, help, example), parsed.score);
  }
  add_report_flags(
      command(app, "report", "Draw a race, a search or a training run", "headway report race"),
      parsed.report);
  add_bench_flags(command(app, "bench", "Time a training step",
                          "headway bench --arch gpt2 --set width=256 --context 256 --batch 8"),
                  parsed.bench, parsed.general);
  command(app, "selftest", "Check a device's kernels against the reference",
          "headway selftest --device cuda")
      .add_flag("--brief", parsed.brief,
                "Only the checks that a GPU must pass before its first use");
  CLI::App& arch =
      *app.add_subcommand("arch", "List, show and check architectures")->require_subcommand(1);
  command(arch, "list", "List the presets", "headway arch list");
  add_shape_flags(command(arch, "show", "Print an architecture with its size and cost",
                          "headway arch show primer-ez --set width=256"),
                  "ARCH", parsed.shape);
  add_shape_flags(
      command(arch, "check", "Check that an architecture compiles, is causal and decodes",
              "headway arch check mine.arch"),
      "ARCH", parsed.shape);
  for (const char* name : {"eval", "generate", "chat", "translate", "parse", "predict", "serve"}) {
    add_text(*app.get_subcommand(name), "--weights", parsed.general.device.weights, "TYPE",
             "f32, bf16, q8 or q4; fewer bits are faster, and less exact [as stored]")
        ->group("General");
  }
  add_completion_command(app, parsed.text);
  app.footer("Example:\n  headway train book.txt --out model --time 5m");

  if (!words.empty()) check_command(app, words[0]);
  for (CLI::App* const family : {&arch, &searches, &scores}) {
    family->footer(family->get_subcommands(nullptr).front()->get_footer());
    if (words.size() > 1 && words[0] == family->get_name()) check_command(*family, words[1]);
  }
  try {
    app.parse(std::vector(words.rbegin(), words.rend()));
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text, text);
    parsed.text = text.str();
  } catch (const CLI::ParseError& error) {
    if (words.empty()) refuse("choose a command\n\n{}", app.help());
    refuse("{}; see --help", error.what());
  }
  return parsed;
}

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
  add_text(
      app, "--label", o.label, "COLUMN",
      "The label, the score or the right choice; or A,B,C, a column for each label [detected]");
  add_text(app, "--answer", o.answer, "COLUMN",
           "The answer, as it stands in the passage [detected]");
}

}  // namespace headway::cli
