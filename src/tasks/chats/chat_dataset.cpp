#include "tasks/chats/chat_dataset.h"

#include <algorithm>
#include <bit>

#include "base/fail.h"
#include "base/words.h"
#include "cluster/agreement.h"
#include "compile/packing.h"
#include "decode/generate.h"
#include "tasks/bucketed.h"
#include "tasks/chats/chat_rows.h"
#include "tasks/records.h"
#include "tasks/text/token_dataset.h"

namespace headway {
namespace {

// Nominal, so that a plan does not depend on how busy the machine is.
constexpr double kFlopsOfAThread = 6e10;
constexpr double kEnoughSteps = 500;  // beyond which batches grow instead

std::vector<TokenPair> examples_of(std::vector<EncodedChat>& chats) {
  std::vector<TokenPair> examples;
  for (EncodedChat& chat : chats) std::ranges::move(chat.examples, std::back_inserter(examples));
  return examples;
}

double count_reply_tokens(const std::vector<TokenPair>& examples) {
  int64_t count = 0;
  for (const TokenPair& example : examples)
    count += std::ssize(example.target) - std::ranges::count(example.target, -1);
  return static_cast<double>(count);
}

class ReplyScorer final : public Scorer {
 public:
  // `shown` is the chat of the first of the `examples`.
  ReplyScorer(const Model& model, Workspace& workspace, const std::vector<TokenPair>& examples,
              const EncodedChat& shown)
      : model_(model),
        workspace_(workspace),
        examples_(examples),
        shown_(shown),
        shapes_(model, kUsualRowTokens),
        packer_(examples, shapes_.size()),
        rows_(packer_.deal(0)),
        tokens_(count_tokens(rows_)) {}

  std::optional<Score> score(const ScoreOptions& options) override {
    if (options.stride > 0) refuse("--stride is for plain text, and not for chats");
    size_t count = 0;
    for (int64_t left = options.tokens_of(tokens_); left > 0; ++count) left -= rows_[count].tokens;
    Score own;
    bool stopped = false;
    for (size_t i = 0; i < count && !stopped; ++i) {
      if (!options.takes(static_cast<int64_t>(i))) continue;
      stopped = options.stops_at(i, count);
      const Sizes sizes = shapes_.sizes(1, rows_[i].tokens);
      Batch batch(1, sizes.context);
      packer_.fill({&rows_[i], 1}, batch);
      add_losses(program_for(sizes), batch, own);
      own.bytes += bytes_of(model_.tokenizer, batch.targets);
    }
    Score all = pool_scores(*options.ranks, own);
    all.share = static_cast<double>(all.tokens) / count_reply_tokens(examples_);
    return on_any(*options.ranks, stopped) ? std::nullopt : std::optional(all);
  }

  void show_example(bool before, Logger& logger) override {
    constexpr int64_t kShownTokens = 48;
    const TokenPair& example = examples_[0];
    GenerateOptions options{.sampling = {.temperature = 0}};
    ask_for_reply(
        model_,
        {example.source.begin(), example.source.begin() + std::ssize(prompt_of(example)) + 1},
        kShownTokens, options);
    Generator generator(model_, workspace_, 1);
    const Generation made = generate(generator, options, [](std::string_view /*text*/) {});
    logger.note("held out", shown_.request);
    logger.note("wanted", shown_.reply);
    logger.note(before ? "before" : "after",
                quote_ends(made.text) + (made.finish_reason == "length" ? "..." : ""));
  }

  [[nodiscard]] double whole_checks() const override {
    return std::max(static_cast<double>(tokens_) / kValidationSampleTokens, 1.0);
  }

  // A token that is scored costs about half of one that an adapter learns from.
  [[nodiscard]] double targets_between(double /*training_flops_per_target*/) const override {
    return 9 * 0.5 * count_reply_tokens(examples_) / whole_checks();
  }

 private:
  Program& program_for(const Sizes& sizes) {
    Program& program = programs_[sizes.context];
    if (program.executable) return program;
    const Graph graph = lower(model_.architecture, sizes, Mode::inference);
    program =
        load_output(sizes.packed ? for_packed_rows(graph).value() : graph, kLossOutput, workspace_);
    return program;
  }

  const Model& model_;
  Workspace& workspace_;
  const std::vector<TokenPair>& examples_;
  const EncodedChat& shown_;
  RowShapes shapes_;
  RowPacker packer_;
  std::vector<PackedRow> rows_;
  int64_t tokens_;                       // that are computed
  std::map<int64_t, Program> programs_;  // by the length of their row
};

class ChatDataset final : public Dataset {
 public:
  ChatDataset(std::vector<EncodedChat> train, std::vector<EncodedChat> valid, int parallelism)
      : train_(examples_of(train)),
        valid_(examples_of(valid)),
        shown_(valid.at(0)),
        parallelism_(parallelism) {}

  void complete(Recipe& recipe, const TrainSettings& chosen, const Model& model, int ranks,
                Logger& logger) const override {
    recipe = overlay(
        recipe,
        overlay(TrainSettings{.schedule = "linear", .warmup_share = 0.05, .weight_decay = 0.01},
                chosen));
    if (!chosen.time && !chosen.steps) recipe.time = kDefaultSeconds;
    int64_t read = 0;
    for (const TokenPair& example : train_) read += std::ssize(example.source);
    // A small file gets short rows, so that an epoch has some steps.
    recipe.batch_tokens =
        chosen.batch_tokens.value_or(0) > 0
            ? *chosen.batch_tokens
            : std::clamp(static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(read / 32))),
                         kUsualRowTokens / 4, kUsualRowTokens);
    const RowShapes shapes(model, recipe.batch_tokens);
    const std::vector<PackedRow> epoch = RowPacker(train_, shapes.size()).deal(0);
    const auto computed = static_cast<double>(count_tokens(epoch));
    const auto rows = static_cast<double>(epoch.size());
    if (shapes.packs()) {
      logger.note("packing", fmt::format("{} tokens go into {} of {:.0f} on average, as what "
                                         "prompts begin with is computed once",
                                         format_count(static_cast<double>(read)),
                                         plural(std::ssize(epoch), "row"), computed / rows));
    }

    const double rows_at_once =
        shapes.packs() ? std::max(parallelism_ / 8, 1)
                       : std::ceil(static_cast<double>(recipe.batch_tokens) * rows / computed);
    if (!chosen.epochs && !chosen.steps)
      recipe.epochs = std::clamp(std::round(100 * rows_at_once / rows), 3.0, 10.0);
    const double flops = (recipe.lora > 0 ? 4.5 : 6) *
                         static_cast<double>(count_elements(model.parameters(Mode::training)));
    const double by_time = recipe.time * ranks * parallelism_ * kFlopsOfAThread / flops / computed;
    const double passes =
        std::min(recipe.epochs > 0 ? recipe.epochs : HUGE_VAL,
                 recipe.steps > 0 ? static_cast<double>(recipe.steps) * rows_at_once * ranks / rows
                                  : by_time);
    const double parts =
        recipe.steps > 0
            ? 1
            : std::clamp(std::floor(passes * rows / rows_at_once / ranks / kEnoughSteps), 1.0,
                         16.0);
    if (!chosen.batch) {
      recipe.accumulate = chosen.accumulate.value_or(std::llround(parts));
      recipe.batch = std::llround(rows_at_once) * ranks * recipe.accumulate;
    } else if (!chosen.accumulate && shapes.packs() && rows_at_once == 1) {
      recipe.accumulate =
          ceil_div(recipe.batch, ranks);  // more rows at once would only take more memory
    }

    const double taught = std::min(passes, 1.0) * count_reply_tokens(train_);
    if (recipe.lora > 0 && !chosen.lora) recipe.lora = taught < 5e4 ? 8 : taught < 2e6 ? 16 : 32;
    if (chosen.lr) return;
    // A step that sees more can go further.
    const double step_tokens = static_cast<double>(recipe.batch) * computed / rows;
    recipe.lr = gentle_rate(model) * std::clamp(std::sqrt(step_tokens / kUsualRowTokens), 0.5, 2.0);
  }

  [[nodiscard]] std::unique_ptr<Batches> batches(const Model& model, const Recipe& recipe,
                                                 int ranks) const override {
    return make_chat_batches(train_, model, recipe, ranks);
  }
  std::unique_ptr<Scorer> scorer(const Model& model, Workspace& workspace, int64_t /*rows*/,
                                 Split /*split*/) const override {
    return std::make_unique<ReplyScorer>(model, workspace, valid_, shown_);
  }
  [[nodiscard]] int64_t scored_tokens(const Model& /*model*/, Split /*split*/) const override {
    return count_targets(valid_);
  }
  Writer fix_shape(Model& /*model*/, Recipe& /*recipe*/, const TrainSettings& /*chosen*/,
                   Logger& /*logger*/) const override {
    refuse("a search does not take chats");
  }

 private:
  std::vector<TokenPair> train_;
  std::vector<TokenPair> valid_;
  EncodedChat shown_;
  int parallelism_;
};

}  // namespace

std::shared_ptr<const Dataset> make_chat_dataset(std::vector<EncodedChat> train,
                                                 std::vector<EncodedChat> valid, int parallelism) {
  return std::make_shared<ChatDataset>(std::move(train), std::move(valid), parallelism);
}

}  // namespace headway
