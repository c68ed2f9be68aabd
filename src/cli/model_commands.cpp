// The commands that use a trained model.
#include <nlohmann/json.hpp>
#include <random>

#include "base/fail.h"
#include "base/numbers.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "data/corpus.h"
#include "tasks/evaluation.h"
#include "train/defaults.h"
#include "train/setup.h"

namespace headway::cli {

namespace {

StoredModel changed_by(StoredModel stored, const std::vector<std::string>& settings) {
  if (settings.empty()) return stored;
  Model& model = stored.model;
  const auto weights_used = [&] {
    return count_elements(
        parameters_of(lower(model.architecture, model.sizes(1), Mode::inference)));
  };
  const int64_t before = weights_used();
  model.architecture = with_settings(model.architecture, settings);
  if (const int64_t after = weights_used(); after < before)
    print_note("note", fmt::format("--set leaves out {} of the model's {} weights", before - after,
                                   before));
  return stored;
}

}  // namespace

int run_eval(const EvalFlags& flags, const Common& common) {
  StoredModel stored = open_model(flags.model);
  if (does_task(stored.model.kind) || flags.task.is_asked_for())
    return run_task_eval(changed_by(std::move(stored), flags.settings), flags, common);
  if (stored.model.kind != ModelKind::denoiser && stored.model.kind != ModelKind::encoder)
    check_kind(stored, ModelKind::language);
  stored = changed_by(std::move(stored), flags.settings);
  stored.model.context = flags.context.value_or(stored.model.context);
  const Model& model = stored.model;
  const Cache cache(flags.cache_folder);
  const TextFormat format{flags.text_fields.empty() ? model.text_fields : flags.text_fields,
                          !flags.text_fields.empty()};
  const ScannedText scanned = scan_text(open_text(flags.files, format, cache.folder()));
  if (const std::string note = record_mismatch(model, scanned); !note.empty())
    print_note("note", note);
  Workspace workspace(open_device(common));
  const TokenFile text =
      encode_text(scanned, model.tokenizer, cache, workspace.backend().host_threads());

  const ScoringPlans plans =
      plan_scoring(model, workspace, flags.batch.value_or(default_batch(model.context, 1)));
  workspace.check_memory({&plans.prepare, &plans.score});
  stored.load_weights(workspace, plans.parameters);
  ProgressBar bar;
  const Score score = Scorer(model, workspace, plans)
                          .score(text, {.stride = flags.stride, .keep_going = [&](double done) {
                                          if (bar.due()) bar.show(done, "scoring");
                                          return true;
                                        }});
  if (!std::isfinite(score.nats)) fail("the model's loss on this text is not finite");

  if (common.json) {
    print_json({{"tokens", score.tokens},
                {"bytes", score.bytes},
                {"loss", score.loss()},
                {"perplexity", score.perplexity()},
                {"bits_per_byte", score.bits_per_byte()}});
  } else {
    print_result(fmt::format(
        "{} tokens, {} bytes: loss {:.4f}, perplexity {:.2f}, {:.4f} bits per byte\n", score.tokens,
        score.bytes, score.loss(), score.perplexity(), score.bits_per_byte()));
  }
  return 0;
}

int run_generate(GenerateFlags flags, const Common& common) {
  GenerateOptions& options = flags.options;
  options.seed = flags.seed ? *flags.seed : std::random_device()();
  check_options(options);
  const StoredModel stored =
      changed_by(open_model(flags.model, ModelKind::language), flags.settings);
  const Model& model = stored.model;
  Workspace workspace(open_device(common));
  Decoder decoder(model.architecture, model.sizes(1), workspace);
  stored.load_weights(workspace, parameters_of(decoder.graph()));
  decoder.warm_up();
  if (!has_memory(decoder.graph()) &&
      std::ssize(model.tokenizer.encode(options.prompt)) > model.context) {
    print_note("note",
               fmt::format("the model sees only the last {} tokens of this prompt", model.context));
  }

  if (!common.json) print_result(options.prompt);
  const Generation result = generate(model, decoder, options, [&](std::string_view text) {
    if (!common.json) print_result(text);
    return true;
  });
  if (common.json) {
    print_json({{"prompt", options.prompt},
                {"text", result.text},
                {"tokens", result.tokens},
                {"tokens_per_second", static_cast<double>(result.tokens) / result.seconds},
                {"finish_reason", result.finish_reason},
                {"seed", options.seed}});
  } else if (!(options.prompt + result.text).ends_with('\n')) {
    print_result("\n");
  }
  return 0;
}

}  // namespace headway::cli
