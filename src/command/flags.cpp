// The commands and their flags, but for those in task_flags.cpp and serve_flags.cpp.
#include <sstream>

#include "command/flag_kinds.h"
#include "train/defaults.h"

namespace headway {
namespace {

void add_pair_flags(CLI::App& app, TrainOptions& o) {
  app.option_defaults()->group("Translation and parsing, in place of FILE");
  add_text(app, "--source", o.source, "FILE", "Sentences, one to a line");
  add_text(app, "--target", o.target, "FILE", "Their translations, line by line");
  add_text(app, "--valid-source", o.valid_source, "FILE", "The same for validation [held out]");
  add_text(app, "--valid-target", o.valid_target, "FILE", "And their translations");
  add_text(app, "--pairs", o.pairs, "FILE", "Both sides, as TSV or JSON Lines; so may --valid be");
  add_text(app, "--trees", o.trees, "FILE", "Penn-style trees, to train a parser; so is --valid");
  add_integer(app, "--batch-tokens", o.batch_tokens, 1, kLargestSize,
              "Tokens in a step, on the longer side [the architecture's]");
  add_text(app, "--normalize", o.normalize, "FORM",
           "nfc, for all that the model reads, or none [none]")
      ->check(CLI::IsMember({"nfc", "none"}));
}

// For a race, `entrants` takes each --arch.
void add_train_flags(CLI::App& app, TrainOptions& o, std::vector<std::string>* entrants = nullptr) {
  const bool race = entrants != nullptr;
  app.add_option("FILE", o.files, "Text files or folders; - reads standard input")->type_name("");
  add_text(app, "--out", o.out, "DIR", "The folder to write")->required(race);
  app.add_flag("--resume", o.resume, "Start, continue, or do nothing if the run has finished");
  app.add_flag("--overwrite", o.overwrite, "Replace what an earlier run left in --out");
  add_text(app, "--from", o.from, "MODEL", "Start from this model's weights and tokenizer")
      ->group(race ? "" : "Options");
  add_duration(
      app, "--time",
      race ? "The full budget of each run [30s]" : "Train for this long, such as 90s or 1h30m [5m]",
      [&o](double seconds) { o.seconds = seconds; });
  add_integer(app, "--steps", o.steps, 1, kLargestCount,
              "Train for this many steps instead; repeats bit for bit");
  add_real(app, "--epochs", o.epochs,
           "Also end after reading the text this often; 0 for no limit [chosen]")
      ->group(race ? "" : "Options");

  app.option_defaults()->group("Text");
  add_list(app, "--valid", o.valid_files, "FILE",
           "Validation text; repeatable [held out from FILE]");
  add_text_flags(app, o.text_fields, o.cache_folder);
  add_text(app, "--tokenizer", o.tokenizer, "KIND",
           "bpe, bytes, chars, words, or a tokenizer file [bpe]");
  add_integer(app, "--vocab", o.vocab, 1, kLargestSize, "The most tokens to learn [chosen]");
  add_text(app, "--objective", o.objective, "NAME",
           "next token, masked tokens for an encoder, or hidden spans for an encoder and decoder "
           "[next; for an encoder, masked]")
      ->check(CLI::IsMember({"next", "spans", "masked"}));
  add_pair_flags(app, o);

  app.option_defaults()->group("Model");
  if (race) {
    add_list(app, "--arch", *entrants, "NAME|FILE[:K=V,...]",
             "An entrant, with any settings of its own; the first is the baseline");
  } else {
    add_text(app, "--arch", o.architecture, "NAME|FILE",
             "The architecture [fast, sized for the budget; for pairs or spans, transformer]");
  }
  add_settings(app, o.settings);
  add_integer(app, "--context", o.context, 1, kLargestSize, "Tokens in a sequence [chosen]");

  add_optimisation_flags(app, o);
  add_integer(app, "--passage", o.passage, 0, kLargestSize,
              "Windows that a row reads in order; 0 for its whole share [1; with a memory, 8]");
  add_validation_flags(app, o, race ? 0 : 3);
}

void add_translate_flags(CLI::App& app, TranslateFlags& flags) {
  add_text(app, "MODEL", flags.model, "", "A model's folder")->required();
  add_text(app, "FILE", flags.input, "", "One sentence to a line [standard input]");
  add_integer(app, "--beam", flags.beam.width, 1, 1024, "Hypotheses to keep; 1 is greedy [4]");
  add_real(app, "--length-penalty", flags.beam.alpha, "More favours longer outputs [0.6]");
  add_integer(app, "--n-best", flags.beam.best, 1, 1024,
              "Print so many for each line: its number, a score and the text, between tabs")
      ->each([&flags](const std::string& /*value*/) { flags.numbered = true; });
  add_integer(app, "--batch", flags.batch, 1, 4096,
              "Lines at once; does not change the result [32]");
  if (app.get_name() == "parse") return;
  CLI::Option* const same =
      add_text(app, "--prefix", flags.prefix, "TEXT", "Start every output so");
  add_text(app, "--prefix-file", flags.prefix_file, "FILE",
           "The start of each output, line by line")
      ->excludes(same);
  add_text(app, "--source-prefix", flags.source_prefix, "TEXT",
           "Put this before every sentence, as T5 needs: 'translate English to German:'");
}

void add_compare_flags(CLI::App& app, CompareOptions& o) {
  add_train_flags(app, o.train, &o.entrants);
  app.option_defaults()->group("Race");
  add_integer(app, "--seeds", o.seeds, 1, 100, "Runs of each entrant at each budget [3]");
  add_list(
      app, "--test", o.test_files, "FILE",
      "Untouched text to score the final models on; repeatable. Pairs: one file, or both sides");
  add_text(app, "--protocol", o.protocol, "NAME", "ladder, or Primer's first-crossing [ladder]")
      ->check(CLI::IsMember({"ladder", "first-crossing"}));
  add_integer(app, "--rungs", o.rungs, 2, 7, "Budgets in the ladder, each half of the last [3]");
  app.add_flag("--own-settings", o.own_settings, "Entrants keep their own size and recipe");
  app.add_flag("--match-parameters", o.match_parameters,
               "Set each 'hidden' to give the baseline's parameter count");
  app.add_flag("--lr-sweep", o.sweep, "First try each entrant at half, once and twice the rate");
  app.add_flag("--ablate", o.ablate,
               "Put each change into the first entrant, and take it out of the second");
  add_list(app, "--change", o.changes, "NAME",
           "A definition to ablate; repeatable [all that differ]");
  app.add_flag("--scaling", o.scaling,
               "Race at several sizes, and fit the compute-optimal frontier");
  add_list(app, "--size", o.sizes, "K=V,...",
           "A size for --scaling; repeatable [half, once and twice the width]");
}

// Those of `train` that a search has no use for are hidden, and refused if they would mislead.
void add_search_flags(CLI::App& app, search::SearchOptions& o, bool par) {
  add_train_flags(app, o.train);
  for (const char* name :
       {"--from", "--steps", "--epochs", "--valid-every", "--patience", "--checkpoint-every"})
    app.get_option(name)->group("");
  app.get_option("--out")->required();
  app.get_option("--resume")->description("Start or continue; with a longer --time, extend");
  app.get_option("--time")->description("Of the whole search, confirmation included [30m]");
  app.get_option("--threads")->description("Workers, each of one thread [one for each core]");
  app.get_option("--arch")->description(
      par ? "The seed [transformer-xl; for pairs or spans, transformer]"
          : "The seed [fast, sized for the proxy; for pairs or spans, transformer]");
  app.option_defaults()->group("Search");
  add_duration(app, "--proxy", "Of one run; races have twice that [chosen]",
               [&o](double seconds) { o.proxy_seconds = seconds; });
  add_integer(app, "--seeds", o.seeds, 2, 100,
              "Runs of each entrant of a race, at each budget [3]");
  if (par) {
    app.preparse_callback([&o](size_t /*arguments*/) { o.method = "par"; });
    app.add_option_function<double>(
           "--latency-penalty", [&o](double penalty) { o.penalties.push_back(penalty); },
           "A supernet whose loss rises by X for the seed's latency; repeatable [0, 0.1 and 0.3]")
        ->type_name("X")
        ->trigger_on_parse();
    return;
  }
  add_text(app, "--method", o.method, "NAME", "evolution, or random as a control [evolution]")
      ->check(CLI::IsMember({"evolution", "random"}));
  app.add_flag("--random-start", o.random_start,
               "A control: begin with random programs, not the seed");
  add_integer(app, "--population", o.population, 1, 100'000, "[chosen; Primer's is 100]");
  add_integer(app, "--tournament", o.tournament, 1, 100'000,
              "Members drawn to choose a parent [10]");
  add_integer(app, "--hurdles", o.hurdles, 0, 10,
              "Each stops the worse half [chosen; Primer's are 4]");
  add_integer(app, "--min-parameters", o.fewest_parameters, 1, kLargestCount,
              "A smaller candidate is widened [0.8 of the seed's, without sparse tables]");
  add_integer(app, "--max-parameters", o.most_parameters, 1, kLargestCount,
              "A larger one is narrowed [1.25 of the seed's]");
}

void add_report_flags(CLI::App& app, ReportFlags& flags) {
  add_text(app, "DIR", flags.folder, "", "The --out folder of compare, search or train")
      ->required();
  add_text(app, "--out", flags.out, "FILE", "The page to write [DIR/report.html]");
}

void add_eval_flags(CLI::App& app, EvalFlags& flags) {
  add_text(app, "MODEL", flags.model, "", "A model's folder")->required();
  app.add_option("FILE", flags.files, "Text files or folders; - reads standard input")
      ->type_name("")
      ->required();
  add_text_flags(app, flags.text_fields, flags.cache_folder);
  add_settings(app, flags.settings);
  add_integer(app, "--context", flags.context, 1, kLargestSize, "Tokens in a window [the model's]");
  add_integer(app, "--stride", flags.stride, 1, kLargestSize,
              "Tokens scored in each window; fewer is slower but fairer [the context]");
  add_integer(app, "--batch", flags.batch, 1, kLargestSize,
              "Windows at once; does not change the result");
  add_task_flags(app, flags.task);
}

void add_generate_flags(CLI::App& app, GenerateFlags& flags) {
  GenerateOptions& o = flags.options;
  add_text(app, "MODEL", flags.model, "", "A model's folder")->required();
  add_settings(app, flags.settings);
  add_text(app, "--prompt", o.prompt, "TEXT", "The text to continue");
  add_integer(app, "--tokens", o.tokens, 0, kLargestCount, "The most tokens to generate [200]");
  add_real(app, "--temperature", o.sampling.temperature,
           "0 always takes the likeliest token [0.8]");
  add_integer(app, "--top-k", o.sampling.top_k, 0, kLargestCount,
              "Sample from the N likeliest tokens [all]");
  add_real(app, "--top-p", o.sampling.top_p, "Sample from the likeliest that hold this share [1]");
  add_list(app, "--stop", o.stops, "TEXT", "End before this text; repeatable");
  add_seed(app, flags.seed, "The same seed gives the same text [random]");
}

void add_score_flags(CLI::App& app, ScoreFlags& flags) {
  const std::string metric = app.get_name();
  app.preparse_callback([&flags, metric](size_t /*arguments*/) { flags.metric = metric; });
  for (const char* name : {"--device", "--threads"}) app.get_option(name)->group("");
  add_text(app, "OUTPUT", flags.output, "", "The file to score [standard input]");
  add_list(
      app, "--reference", flags.references, "FILE",
      metric == "brackets" ? "The right trees" : "The right answers, line by line; repeatable");
  add_text(app, "--baseline", flags.baseline, "FILE",
           "Another system's output, to test the difference by a paired bootstrap");
  add_integer(app, "--resamples", flags.resamples, 100, 1'000'000,
              "Give a bootstrap interval [none; with --baseline, 1000]");
  add_seed(app, flags.seed, "For the bootstrap [1]");
  if (metric == "brackets") {
    add_text(app, "--rules", flags.rules, "FILE", "One of EVALB's parameter files [Collins's]");
    app.add_flag("--reference-tags", flags.reference_tags,
                 "Use the reference's tags, so that a wrong one leaves no sentence out");
  } else {
    app.add_flag("--lowercase", flags.lower, "Ignore case");
  }
  if (metric == "bleu")
    add_text(app, "--tokenize", flags.segmentation, "NAME", "13a, intl, char or none [13a]");
}

void add_shape_flags(CLI::App& app, const std::string& architecture_flag, ShapeFlags& flags) {
  flags = {kDefaultArchitecture, {}, kDefaultVocabulary, kDefaultContext};
  add_text(app, architecture_flag, flags.architecture, "NAME|FILE",
           "A preset or an architecture file")
      ->required(architecture_flag != "--arch");
  add_settings(app, flags.settings);
  add_integer(app, "--vocab", flags.vocab, 2, kLargestSize, "The vocabulary's size [4096]");
  add_integer(app, "--context", flags.context, 1, kLargestSize, "Tokens in a sequence [128]");
}

void add_bench_flags(CLI::App& app, BenchFlags& flags, Common& common) {
  add_shape_flags(app, "--arch", flags.shape);
  add_integer(app, "--batch", flags.batch, 1, kLargestSize,
              "Sequences in a step [about 1,024 tokens]");
  add_integer(app, "--accumulate", flags.micro_batches, 1, kLargestSize,
              "Split each batch into N parts [1]");
  add_optimizer(app, flags.optimizer);
  add_integer(app, "--steps", flags.steps, 1, kLargestSize, "Steps to time [20]");
  add_precision(app, flags.precision);
  app.add_flag("--inline", common.device.inline_composites,
               "Run attention and the head as plain primitives, as a mutant might");
  CLI::Option* const profile = app.add_flag(
      "--profile", flags.profile, "Show each kernel's share and its distance from the peak");
  app.add_flag("--generate", flags.generate,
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

}  // namespace

void add_optimisation_flags(CLI::App& app, TrainOptions& o) {
  app.option_defaults()->group("Optimisation");
  add_integer(app, "--batch", o.batch, 1, kLargestSize, "Sequences in a step [chosen]");
  add_integer(app, "--accumulate", o.micro_batches, 1, kLargestSize,
              "Split each batch into N parts, to save memory [1]");
  add_precision(app, o.precision);
  add_optimizer(app, o.optimizer);
  add_list(app, "--group", o.groups, "PATTERN=NAME[:X]",
           "The optimiser, and the factor on --lr, of the parameters that match; repeatable");
  add_real(app, "--lr", o.rate, "The peak learning rate [the architecture's]");
  add_text(app, "--schedule", o.decay, "NAME",
           "linear, trapezoid, cosine, inverse-root or primer [the architecture's]");
  add_integer(app, "--warmup", o.warmup_steps, 0, kLargestCount,
              "Warm-up steps [the architecture's share of the budget]");
  add_real(app, "--final-lr-share", o.final_rate_share,
           "Where the decay ends, as a share of --lr [0]");
  add_real(app, "--beta1", o.beta1, "The first beta, and Muon's momentum [the optimiser's]");
  add_real(app, "--beta2", o.beta2, "The second beta [the optimiser's]");
  add_real(app, "--weight-decay", o.weight_decay, "Of matrices and tables [the architecture's]");
  add_real(app, "--clip", o.clip, "The largest gradient norm; 0 for no limit [the optimiser's]");
  add_seed(app, o.seed, "For the weights, the data order and dropout [1]");
}

void add_validation_flags(CLI::App& app, TrainOptions& o, int usual_patience) {
  app.option_defaults()->group("Validation and checkpoints");
  add_integer(app, "--valid-every", o.validate_every, 1, kLargestCount,
              "Steps between validations [chosen]");
  add_integer(
      app, "--patience", o.patience, 0, kLargestCount,
      fmt::format("Worse validations before an early stop; 0 for never [{}]", usual_patience));
  add_duration(app, "--checkpoint-every", "The longest time between checkpoints, up to 5m [2m]",
               [&o](double seconds) {
                 if (seconds > 300)
                   refuse("checkpoints are at most 5m apart; lower --checkpoint-every");
                 o.checkpoint_seconds = seconds;
               });
}

Command parse_command(std::span<const std::string> words) {
  CLI::App app("Headway trains small Transformers on your own text, and runs them.", "headway");
  app.set_version_flag("--version", describe_build);
  app.require_subcommand(1);
  app.get_formatter()->column_width(28);
  Command parsed;
  const auto command = [&](CLI::App& parent, const char* name, const char* help,
                           const char* example) -> CLI::App& {
    CLI::App& added = add_command(parent, name, help, example, parsed.common);
    return *added.final_callback([&parsed, &added] {
      if (const CLI::Option* const cache = added.get_option_no_throw("--cache-dir"))
        parsed.common.device.cache_folder = cache->as<std::string>();
      parsed.name = added.get_name();
    });
  };

  CLI::App& trainer = command(app, "train", "Train a language model, a translator or a parser",
                              "headway train book.txt --out model --time 5m");
  CLI::Option* const dry =
      trainer.add_flag("--dry-run", parsed.dry_run, "Show the plan, and train nothing");
  add_train_flags(trainer, parsed.train);
  add_integer(
      trainer, "--average", parsed.train.average, 1, kMostAveraged,
      "The model is the mean of the weights at the last N validations [the architecture's]");
  add_tensorboard(trainer, parsed.train);
  dry->excludes("--resume");
  add_eval_flags(
      command(app, "eval", "Score a model on text, or on a task", "headway eval model test.txt"),
      parsed.eval);
  add_generate_flags(command(app, "generate", "Continue a prompt",
                             "headway generate model --prompt \"Once upon a\" --tokens 100"),
                     parsed.generate);
  add_translate_flags(command(app, "translate", "Translate sentences",
                              "headway translate model < test.en > output.de"),
                      parsed.translate);
  add_translate_flags(command(app, "parse", "Parse sentences into trees",
                              "headway parse model < words.txt > output.ptb"),
                      parsed.translate);
  add_finetune_flags(command(app, "finetune", "Teach a model the task in a labelled file",
                             "headway finetune bert --train reviews.csv --out judge"),
                     parsed.finetune);
  add_predict_flags(command(app, "predict", "Label a file with a fine-tuned model",
                            "headway predict judge new.csv > labelled.csv"),
                    parsed.predict);
  add_import_flags(command(app, "import", "Make a model of a Hugging Face folder",
                           "headway import downloads/gpt2 --out gpt2"),
                   parsed.import);
  add_serve_flags(command(app, "serve", "Answer requests to a model over HTTP",
                          "headway serve model --port 8080"),
                  parsed.serve);
  add_compare_flags(
      command(app, "compare", "Race architectures to the same quality",
              "headway compare book.txt --arch vanilla --arch primer-ez --time 30s --out race"),
      parsed.race);
  CLI::App& searches =
      *app.add_subcommand("search", "Search for a better architecture")->require_subcommand(1);
  add_search_flags(command(searches, "evolve", "Evolve the seed's functions, as Primer did",
                           "headway search evolve book.txt --time 1h --out found"),
                   parsed.search, false);
  add_search_flags(command(searches, "par", "Learn a layer pattern with PAR's supernet",
                           "headway search par book.txt --time 20m --out found"),
                   parsed.search, true);
  CLI::App& worker = *command(searches, "worker", "", "").group("");
  add_text(worker, "--folder", parsed.worker.folder, "DIR", "")->required();
  add_integer(worker, "--memory", parsed.worker.most_bytes, 0, std::numeric_limits<int64_t>::max(),
              "")
      ->required();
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
                  parsed.bench, parsed.common);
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

}  // namespace headway
