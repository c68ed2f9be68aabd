#include "train/plan.h"

#include <algorithm>

#include "base/fail.h"
#include "base/words.h"
#include "cluster/agreement.h"
#include "tasks/text/text_task.h"
#include "tokenize/tokenizer_training.h"
#include "train/freezing.h"
#include "train/inheritance.h"

namespace headway {
namespace {

bool is_tokenizer_kind(const std::string& name) {
  return name == "bpe" || name == "bytes" || name == "chars" || name == "words" || name == "ngrams";
}

bool starts_from_encoder(const TrainRequest& request) {
  if (request.architecture.empty())
    return !request.from.empty() && open_model(request.from).model.bidirectional;
  try {
    return is_encoder(
        lower(load_architecture(request.architecture), kNominalSizes, Mode::inference));
  } catch (const InputError&) {
    return false;  // it may need its --set; if not, the fault is reported when it is loaded again
  }
}

bool is_given(const Setting& setting, const TrainRequest& request) {
  return setting.given(request.settings) || sets(request.set, setting.definition());
}

std::optional<StoredModel> open_parent(const TrainRequest& request, const Task& task) {
  if (request.from.empty()) return std::nullopt;
  StoredModel parent = open_model(request.from);
  task.check_parent(parent);
  if (is_given(*find_setting("tokenizer"), request) || is_given(*find_setting("vocab"), request))
    refuse("--from keeps the model's own tokenizer; leave out --tokenizer and --vocab");
  return parent;
}

// That of --arch, or else the parent's, or else the task's usual one; with the user's settings.
Architecture architecture_for(const TrainRequest& request, const Task& task, const Model* parent) {
  Architecture architecture =
      request.architecture.empty() && parent != nullptr
          ? parent->architecture
          : load_architecture(request.architecture.empty() ? std::string(task.usual_architecture)
                                                           : request.architecture);
  architecture =
      with_optimizer(with_settings(architecture, request.set), request.settings.optimizer);
  architecture.adapter = {};  // the recipe decides
  return parent == nullptr ? architecture : unsized(architecture);
}

std::string name_forms(int forms) {
  std::vector<std::string> names;
  for (const auto& [form, name] : {std::pair{kText, "plain text"},
                                   {kPairs, "pairs"},
                                   {kLabelled, "labelled files"},
                                   {kChats, "chats"}}) {
    if ((forms & form) != 0) names.emplace_back(name);
  }
  return join(names, " or ");
}

void describe_sizing(const Sizing& sizing, const RunFacts& facts, bool is_timed, Logger& logger) {
  if (sizing.tokens <= 0) return;
  logger.note(
      "sizing",
      fmt::format("for about {} tokens, or {} times the text{}", format_count(sizing.tokens),
                  round_to_digits(sizing.tokens / static_cast<double>(facts.text_tokens), 2),
                  is_timed ? fmt::format(", at {:.0f} GFLOP/s", facts.flops / 1e9) : ""));
}

}  // namespace

const Task& task_for(const TrainRequest& request) {
  const Task& task = choose_new_task(request.data, !request.from.empty(),
                                     [&] { return starts_from_encoder(request); });
  check_settings(request.settings);
  for (const Setting& setting : all_settings()) {
    if ((setting.forms & task.form) == 0 && is_given(setting, request))
      refuse("{} is for {}, and not for {}; leave it out", setting.flag(),
             name_forms(setting.forms), name_forms(task.form));
  }
  return task;
}

TrainSettings chosen_settings(const TrainRequest& request, const Task& task,
                              const Architecture& architecture, const Sizes& sizes) {
  const bool is_inherited = !request.from.empty() && request.architecture.empty();
  const bool is_for_pretraining = !task.inherits_recipe && architecture.find("logits") != nullptr;
  TrainSettings of_file = settings_in(architecture, sizes);
  TrainSettings of_set;
  for (const Setting& setting : all_settings()) {
    if (sets(request.set, setting.definition())) setting.give(of_set, setting.given(of_file));
    // A parent's own context may differ from the one that its file asked for.
    if (is_for_pretraining ||
        ((setting.forms & task.form) == 0 &&
         !(task.form == kLabelled && setting.scope == Scope::model)) ||
        (is_inherited && setting.scope == Scope::model))
      setting.give(of_file, std::nullopt);
  }
  return overlay(overlay(of_file, of_set), request.settings);
}

std::string absolute_tokenizer(const std::string& name) {
  return fs::exists(name) && !is_tokenizer_kind(name) ? absolute_paths({name})[0] : name;
}

Tokenizer choose_tokenizer(const TrainSettings& chosen, int64_t usual_vocab, const Records& records,
                           Logger& logger) {
  const std::string kind = chosen.tokenizer.value_or("bpe");
  if (kind == "ngrams" && !records.takes_ngrams)
    refuse("n-grams cannot spell a text, so they are only for 'headway finetune' without a model");
  if (kind == "bytes" || !is_tokenizer_kind(kind)) {
    if (kind != "bytes" && !fs::exists(kind))
      refuse("--tokenizer is bpe, bytes, chars, words or a file, and there is no file {}", kind);
    Tokenizer tokenizer = kind == "bytes"          ? Tokenizer::of_characters({})
                          : fs::is_directory(kind) ? open_model(kind).model.tokenizer
                                                   : Tokenizer::load(kind);
    if (tokenizer.gives_ngrams())
      refuse("{} gives a classifier's n-grams, which cannot spell a text", kind);
    if (chosen.vocab && *chosen.vocab != tokenizer.size()) {
      logger.note("note", fmt::format("--vocab has no effect: this tokenizer has {} tokens",
                                      tokenizer.size()));
    }
    return tokenizer;
  }
  const int64_t fewest = kind == "bpe" ? kSmallestSubwordVocabulary : kByteVocabulary;
  const int64_t wanted =
      chosen.vocab.value_or(kind == "bpe" || kind == "ngrams" ? usual_vocab : 16384);
  if (wanted < fewest) {
    refuse("--vocab {} is too small: with a token for every byte, the minimum for {} is {}", wanted,
           kind, fewest);
  }
  Tokenizer tokenizer = records.fit_tokenizer(kind, wanted);
  if (tokenizer.size() < wanted && kind != "ngrams" && (kind == "bpe" || chosen.vocab)) {
    logger.note("note", fmt::format("the text is too small for a vocabulary of {}; shrank it to {}",
                                    wanted, tokenizer.size()));
  }
  return tokenizer;
}

std::pair<Tokenizer, Sizing> size_for_text(const Architecture& architecture,
                                           const TrainSettings& chosen, RunFacts machine,
                                           Records& records, Logger& logger,
                                           const StepTimer& timer) {
  machine.text_bytes = records.text_bytes;
  const int64_t vocab =
      size_vocabulary(architecture, chosen, machine).value_or(records.usual_vocab);
  Tokenizer tokenizer = choose_tokenizer(chosen, vocab, records, logger);
  machine.text_tokens = records.count_tokens(tokenizer, logger);
  Sizing sizing = size_timed_run(architecture, chosen, machine, tokenizer.size(), timer);
  describe_sizing(sizing, machine, !chosen.steps, logger);
  return {std::move(tokenizer), std::move(sizing)};
}

RunPlan plan_run(const TrainRequest& request, Backend& backend, Logger& logger,
                 const Cluster& ranks) {
  return read_and_plan(request, backend, logger, ranks).first;
}

std::pair<RunPlan, std::unique_ptr<Records>> read_and_plan(const TrainRequest& request,
                                                           Backend& backend, Logger& logger,
                                                           const Cluster& ranks) {
  const Task& task = task_for(request);
  const std::optional<StoredModel> stored_parent = open_parent(request, task);
  const Model* const parent = stored_parent ? &stored_parent->model : nullptr;
  Architecture architecture = architecture_for(request, task, parent);
  const bool sized = sizes_itself(architecture);

  // Faults in the architecture and the settings should not wait until the data has been read.
  const Sizes nominal{
      parent != nullptr ? parent->vocab() : kDefaultVocabulary,
      request.settings.context.value_or(parent != nullptr ? parent->context : kDefaultContext)};
  const Architecture smallest =
      sized ? size_run(architecture, request.settings, {}, nominal.vocab).architecture
            : architecture;
  TrainSettings chosen = chosen_settings(request, task, smallest, nominal);
  settle(chosen);
  task.check_architecture(smallest, nominal);
  const std::string precision = choose_precision(chosen.precision, backend, ranks);
  for (const std::string& warning : architecture.warnings) logger.note("warning", warning);

  const int threads = ranks.size() * static_cast<int>(least_of(ranks, backend.parallelism()));
  std::unique_ptr<Records> records =
      read_records(task, request.data,
                   {parent, nullptr, request.out, readable_bytes(chosen, threads),
                    backend.host_threads(), &ranks, threads / ranks.size(), chosen.context},
                   logger);
  for (const std::string& fact : records->facts) {
    const std::string name = setting_name(fact);
    if (parent == nullptr && architecture.find(name) != nullptr && !sets(request.set, name))
      apply_setting(architecture, fact);
  }

  Sizing sizing{architecture, {}};
  const auto new_tokenizer = [&] {
    if (!sized) return choose_tokenizer(chosen, records->usual_vocab, *records, logger);
    auto [tokenizer, found] = size_for_text(
        architecture, chosen,
        measure_machine(backend, precision_of({.precision = precision}), chosen, ranks), *records,
        logger, step_timer(backend, precision, chosen, ranks));
    sizing = std::move(found);
    return tokenizer;
  };
  Model model = parent != nullptr ? *parent : Model{{}, new_tokenizer()};
  model.architecture = std::move(sizing.architecture);
  const auto choose_at = [&](const Sizes& sizes) {
    return overlay(sizing.settings, chosen_settings(request, task, model.architecture, sizes));
  };
  records->complete(model, choose_at({model.vocab(), nominal.context}), logger);
  const std::shared_ptr<const Dataset> dataset = records->encode(model, logger);

  chosen = choose_at(model.sizes(1));
  Recipe recipe = settle(chosen);
  recipe.lora = choose_rank(request, stored_parent ? &*stored_parent : nullptr, model, chosen);
  dataset->complete(recipe, chosen, model, ranks.size(), logger);
  if (stored_parent)
    add_adapter(*stored_parent, is_given(*find_setting("lr"), request), model, recipe);
  if (recipe.lora == 0 && recipe.frozen_weights != Recipe().frozen_weights)
    refuse("--frozen-weights is for a run with an adapter; give --lora, or leave it out");
  recipe.precision = precision;
  if (!request.frozen.empty())
    std::ranges::copy(frozen_groups(model, request.frozen, recipe.optimizer,
                                    is_given(*find_setting("lr"), request)),
                      std::back_inserter(recipe.group));
  Provenance provenance = records->provenance;
  if (stored_parent) {
    provenance.from = fs::absolute(request.from).string();
    provenance.from_competes =
        records->lets_compete(parse_training(stored_parent->training).provenance, logger);
  }
  RunPlan plan{std::move(model), recipe, provenance, dataset, sizing.tokens, records->fresh_prefix};
  return {std::move(plan), std::move(records)};
}

int64_t counted_tokens(const Recipe& recipe, int threads) {
  const double most =
      recipe.steps > 0 ? HUGE_VAL : recipe.time / 10 * threads * kCountedTokensPerThreadSecond;
  return std::llround(std::min(most, 1e18));
}

void add_counts(RunPlan& plan, int threads, const Cluster& ranks) {
  const int fewest = static_cast<int>(least_of(ranks, threads));
  plan.dataset->count(plan.model, counted_tokens(plan.recipe, fewest), threads);
}

std::unique_ptr<Records> read_same_records(const TrainRequest& request, const StoredModel& stored,
                                           int threads, const Cluster& ranks) {
  const Provenance provenance = parse_training(stored.training).provenance;
  Logger quiet;
  std::unique_ptr<Records> records =
      read_records(task_of(stored.model, provenance), request.data,
                   {&stored.model, &provenance, request.out, HUGE_VAL, threads, &ranks}, quiet);
  // Other labels would call for a new head.
  if (records->provenance.fingerprint != provenance.fingerprint || !records->fresh_prefix.empty())
    return nullptr;
  return records;
}

}  // namespace headway
