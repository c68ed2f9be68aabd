// The flags of the commands that train: train, finetune, compare and search.
#include <array>

#include "cli/flags/flag_kinds.h"

namespace headway::cli {
namespace {

constexpr const char* kNoPatience = "Worse validations before an early stop; 0 for never [0]";

// One for each setting that applies to any of those forms of data.
void add_setting_flags(CLI::App& app, TrainSettings& settings, int forms) {
  for (const Setting& setting : all_settings()) {
    if ((setting.forms & forms) != 0)
      add_setting_flag(app, setting, settings)->group(std::string(setting.section));
  }
}

void hide(CLI::App& app, std::initializer_list<const char*> flags) {
  for (const char* flag : flags) app.get_option(flag)->group("");
}

void reword(CLI::App& app, std::initializer_list<std::pair<const char*, const char*>> helps) {
  for (const auto& [flag, help] : helps) app.get_option(flag)->description(help);
}

void add_folder_flags(CLI::App& app, TrainRequest& request) {
  add_text(app, "--out", request.out, "DIR", "The folder to write");
  app.add_flag("--resume", request.resume,
               "Start, continue, or do nothing if the run has finished");
  app.add_flag("--overwrite", request.overwrite, "Replace what an earlier run left in --out");
}

void add_tensorboard(CLI::App& app, TrainRequest& request) {
  add_text(app, "--tensorboard", request.tensorboard, "DIR",
           "Also write the curves there, for TensorBoard")
      ->group("Validation and checkpoints");
}

void add_pair_flags(CLI::App& app, DataRequest& o) {
  app.option_defaults()->group("Translation and parsing, in place of FILE");
  add_text(app, "--source", o.source, "FILE", "Sentences, one to a line");
  add_text(app, "--target", o.target, "FILE", "Their translations, line by line");
  add_text(app, "--valid-source", o.valid_source, "FILE", "The same for validation [held out]");
  add_text(app, "--valid-target", o.valid_target, "FILE", "And their translations");
  add_text(app, "--pairs", o.pairs, "FILE",
           "Both sides, as a table, JSON or TMX; so may --valid be");
  add_text(app, "--trees", o.trees, "FILE", "Penn-style trees, to train a parser; so is --valid");
  add_text(app, "--normalize", o.normalize, "FORM",
           "nfc, for all that the model reads, or none [none]")
      ->check(CLI::IsMember({"nfc", "none"}));
}

// For a race, `entrants` takes each --arch.
void add_run_flags(CLI::App& app, Command& command, std::vector<std::string>* entrants = nullptr) {
  TrainRequest& request = command.train;
  DataRequest& data = request.data;
  app.add_option("FILE", data.files, "Text files or folders, or chats; - reads standard input")
      ->type_name("");
  add_folder_flags(app, request);
  add_text(app, "--from", request.from, "MODEL", "Start from this model's weights and tokenizer");

  app.option_defaults()->group("Text");
  add_list(app, "--valid", data.valid_files, "FILE",
           "Validation text; repeatable [held out from FILE]");
  add_text_flags(app, data);
  add_cache_dir(app, command.general);
  add_text(app, "--objective", data.objective, "NAME",
           "next token, masked tokens for an encoder, hidden spans for an encoder and decoder, "
           "or the replies of chats [by the file and the model]")
      ->check(CLI::IsMember({"next", "spans", "masked", kRepliesObjective}));
  add_pair_flags(app, data);

  app.option_defaults()->group("Model");
  if (entrants != nullptr) {
    add_list(app, "--arch", *entrants, "NAME|FILE[:K=V,...]",
             "An entrant, with any settings of its own; the first is the baseline");
  } else {
    add_text(app, "--arch", request.architecture, "NAME|FILE",
             "The architecture [fast or fast-translator, sized for the budget; for trees or spans, "
             "transformer]");
  }
  add_set(app, request.set);
  add_setting_flags(app, request.settings, kText | kPairs);
}

}  // namespace

CLI::Option* add_setting_flag(CLI::App& app, const Setting& setting, TrainSettings& settings) {
  constexpr std::array kUnits = {"N", "X", "NAME", "NAME"};  // for each type of SettingValue
  const auto give = [&](const std::string& text) {
    give_text(settings, setting, text, setting.flag());
  };
  return app.add_option_function<std::string>(setting.flag(), give, std::string(setting.help))
      ->type_name(setting.unit.empty() ? kUnits.at(setting.usual().index())
                                       : std::string(setting.unit))
      ->trigger_on_parse(setting.is_list());
}

void add_train_flags(CLI::App& app, Command& command) {
  CLI::Option* const dry =
      app.add_flag("--dry-run", command.dry_run, "Show the plan, and train nothing");
  add_run_flags(app, command);
  add_tensorboard(app, command.train);
  dry->excludes("--resume");
}

void add_finetune_flags(CLI::App& app, TrainRequest& request) {
  DataRequest& data = request.data;
  add_text(app, "MODEL", request.from, "",
           "An encoder's or a language model's folder [none: a new model learns from n-grams]");
  add_text(app, "--train", data.labelled, "FILE",
           "CSV, TSV, JSON Lines or SQuAD's JSON; or chats, as for train")
      ->required();
  app.add_option_function<std::string>(
         "--valid", [&data](const std::string& file) { data.valid_files = {file}; },
         "Examples that choose the weights to keep [held out]")
      ->type_name("FILE");
  add_folder_flags(app, request);
  app.get_option("--out")->required();
  add_list(app, "--freeze", request.frozen, "WHAT",
           "Leave alone: so many layers from the bottom, 'all' but the head, or names such as "
           "'encoder.0.*'; repeatable");
  add_set(app, request.set);
  add_encoding(app, data.encoding);
  add_text(app, "--arch", request.architecture, "NAME|FILE",
           "The architecture of a new model [bag]");
  add_column_flags(app, data.columns, true);
  add_text(app, "--learn", data.columns.learn, "WHAT",
           "Take the label for a class, a score, or several labels [detected]")
      ->check(CLI::IsMember({"class", "score", "labels"}));
  add_setting_flags(app, request.settings, kLabelled | kChats);
  add_tensorboard(app, request);
  reword(app, {{"--epochs", "Read the examples this often [chosen]"},
               {"--time", "Train for this long, in place of --epochs"},
               {"--steps", "Train for this many steps, in place of --epochs"},
               {"--batch", "Sequences in a step [16; fewer if they are long]"},
               {"--batch-tokens", "Tokens in a step, in place of --batch"},
               {"--optimizer", "adamw, muon, adafactor, lamb, adagrad, rowwise or sgd [adamw]"},
               {"--lr", "The peak learning rate [chosen for the model]"},
               {"--schedule", "linear, trapezoid, cosine, inverse-root or primer [linear]"},
               {"--warmup", "Warm-up steps [a tenth of the budget]"},
               {"--warmup-share", "The share of the budget that warms up [0.1]"},
               {"--weight-decay", "Of matrices and tables [0.01]"},
               {"--patience", kNoPatience}});
}

void add_compare_flags(CLI::App& app, Command& command) {
  RaceSettings& o = command.race;
  add_run_flags(app, command, &o.entrants);
  app.get_option("--out")->required();
  hide(app, {"--from", "--lora", "--frozen-weights", "--epochs"});
  reword(app, {{"--time", "The full budget of each run [30s]"}, {"--patience", kNoPatience}});
  app.option_defaults()->group("Race");
  add_integer(app, "--seeds", o.seeds,
              "Runs of each entrant at each budget; with --resume, adds more [3]");
  add_list(
      app, "--test", command.train.data.test_files, "FILE",
      "Untouched text to score the final models on; repeatable. Pairs: one file, or both sides");
  add_text(app, "--protocol", o.protocol, "NAME", "ladder, or Primer's first-crossing [ladder]")
      ->check(CLI::IsMember({"ladder", "first-crossing"}));
  add_integer(app, "--rungs", o.rungs, "Budgets in the ladder, each half of the last [3]");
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
void add_search_flags(CLI::App& app, Command& command, bool par) {
  SearchSettings& o = command.search;
  add_run_flags(app, command);
  app.get_option("--out")->required();
  hide(app, {"--from", "--lora", "--frozen-weights", "--steps", "--epochs", "--valid-every",
             "--validations", "--patience", "--checkpoint-every"});
  reword(app,
         {{"--resume", "Start or continue; with a longer --time, extend"},
          {"--time", "Of the whole search, confirmation included [30m]"},
          {"--threads", "Workers, each of one thread [one for each core]"},
          {"--arch", par ? "The seed [transformer-xl; for pairs or spans, transformer]"
                         : "The seed [fast, sized for --for; for pairs or spans, transformer]"}});
  app.option_defaults()->group("Search");
  const auto add_duration = [&](const char* flag, std::optional<double>& seconds,
                                const char* help) {
    app.add_option_function<std::string>(
           flag, [&seconds](const std::string& text) { seconds = parse_duration(text); }, help)
        ->type_name("TIME");
  };
  add_duration("--for", o.for_seconds, "The --time that you will train the winner with [chosen]");
  add_duration("--proxy", o.proxy_seconds,
               par ? "In place of --for: half of a race's run, on one thread"
                   : "In place of --for: the time of a run on one thread");
  add_integer(app, "--seeds", o.seeds, par ? "Of the race [3]" : "Of a race, at least [3]");
  if (par) {
    app.preparse_callback([&command](size_t /*arguments*/) { command.search_method = "par"; });
    app.add_option_function<double>(
           "--latency-penalty", [&o](double penalty) { o.penalties.push_back(penalty); },
           "A supernet whose loss rises by X for the seed's latency; repeatable [0, 0.1 and 0.3]")
        ->type_name("X")
        ->trigger_on_parse();
    return;
  }
  add_list(app, "--space", o.spaces, "NAME,...",
           "What may change: settings, parts, primitives [all]");
  add_list(app, "--parts", o.parts, "FILE", "Take parts from this file too; repeatable");
  add_text(app, "--method", command.search_method, "NAME",
           "evolution, or random as a control [evolution]")
      ->check(CLI::IsMember({"evolution", "random"}));
  app.add_flag("--random-start", o.random_start,
               "A control: begin with random programs, not the seed");
  add_integer(app, "--population", o.population, "[chosen; Primer's is 100]");
  add_integer(app, "--tournament", o.tournament, "Members drawn to choose a parent [10]");
  add_integer(app, "--hurdles", o.hurdles, "Each stops the worse half [chosen; Primer's are 4]");
  add_integer(app, "--min-parameters", o.fewest_parameters,
              "A smaller candidate is widened [0.8 of the seed's, without lookup tables]");
  add_integer(app, "--max-parameters", o.most_parameters,
              "A larger one is narrowed [1.25 of the seed's]");
}

}  // namespace headway::cli
