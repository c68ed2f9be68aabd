#include <atomic>
#include <mutex>
#include <random>
#include <thread>

#include "command/device.h"
#include "decode/generate.h"
#include "relay.h"
#include "support/fail.h"
#include "support/unicode.h"
#include "tasks/translator.h"
#include "train/defaults.h"

namespace headway {
namespace {

constexpr int64_t kLinesInABatch = 32;
constexpr int kWidestApiBeam = 1024;

void check_text(std::string_view text, const char* name) {
  if (valid_utf8_length(text) < text.size()) refuse("{} is not valid UTF-8", name);
}

}  // namespace

struct v1::TrainedModel::State {
  // The right to use the model. A callback that asked for it again would wait for ever.
  class Turn {
   public:
    explicit Turn(State& state) : state_(state) {
      if (state.user == std::this_thread::get_id())
        refuse("a model cannot be used from within its own callback");
      state.mutex.lock();
      state.user = std::this_thread::get_id();
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() {
      state_.user = std::thread::id();
      state_.mutex.unlock();
    }

   private:
    State& state_;
  };

  State(StoredModel opened, std::shared_ptr<Backend> backend)
      : stored(std::move(opened)), weights(stored.load_for_inference(std::move(backend))) {}

  Decoder& decoder() {
    if (!own_decoder) own_decoder.emplace(model.architecture, model.sizes(1), decoding);
    return *own_decoder;
  }

  // The scorer would fill a whole batch of windows, which is slow for one sentence.
  Score score_briefly(const std::vector<TokenId>& tokens) {
    Score score{.tokens = std::ssize(tokens),
                .nats = -decoder().likelihoods(std::array{model.start_token()}, {tokens})[0]};
    for (const TokenId token : tokens) score.bytes += std::ssize(model.tokenizer.piece(token));
    return score;
  }

  Score score_in_windows(const std::vector<TokenId>& tokens, Relay& relay) {
    if (!scorer) {
      const ScoringPlans plans = plan_scoring(model, scoring, default_batch(model.context, 1));
      scoring.check_memory({&plans.prepare, &plans.score});
      scorer.emplace(model, scoring, plans);
    }
    return scorer->score(tokens, {.keep_going = [&](double done) {
                           relay.progressed("scoring", done);
                           return true;
                         }});
  }

  const StoredModel stored;
  const Model& model = stored.model;
  const Workspace weights;
  Workspace decoding = weights;  // each with state of its own
  Workspace scoring = weights;
  std::optional<Decoder> own_decoder;  // these three are made when they are first needed
  std::optional<Scorer> scorer;
  std::optional<Translator> translator;
  std::mutex mutex;
  std::atomic<std::thread::id> user;
};

v1::TrainedModel::TrainedModel(const fs::path& folder, const LoadSettings& settings,
                               const Listener& listener) {
  if (settings.threads < 0 || settings.threads > 1024)
    refuse("threads must be from 0 to 1024, not {}", settings.threads);
  StoredModel stored = open_model(folder);
  Relay relay(listener);
  state_ = std::make_unique<State>(std::move(stored),
                                   make_backend({settings.device, settings.threads}, relay));
}

v1::TrainedModel::TrainedModel(TrainedModel&& other) noexcept = default;
TrainedModel& v1::TrainedModel::operator=(TrainedModel&& other) noexcept = default;
v1::TrainedModel::~TrainedModel() = default;

std::string v1::TrainedModel::kind() const { return to_string(state_->model.kind); }

int64_t v1::TrainedModel::context() const { return state_->model.context; }

GeneratedText v1::TrainedModel::generate(std::string_view prompt, const GenerateSettings& settings,
                                         const std::function<void(std::string_view)>& on_text) {
  check_kind(state_->stored, ModelKind::language);
  if (settings.tokens < 0 || settings.top_k < 0) refuse("tokens and top_k cannot be negative");
  const GenerateOptions options{std::string(prompt),
                                settings.tokens,
                                {settings.temperature, settings.top_k, settings.top_p},
                                settings.seed ? *settings.seed : std::random_device()(),
                                settings.stop};
  const State::Turn turn(*state_);
  Generation made =
      headway::generate(state_->model, state_->decoder(), options, [&](std::string_view text) {
        if (on_text) on_text(text);
        return true;
      });
  return {std::move(made.text), made.tokens, made.finish_reason, options.seed};
}

std::vector<std::string> v1::TrainedModel::translate(const std::vector<std::string>& texts,
                                                     const TranslateSettings& settings,
                                                     const Listener& listener) {
  State& state = *state_;
  if (state.model.kind != ModelKind::parser || !settings.source_prefix.empty())
    check_kind(state.stored, ModelKind::translator);
  if (settings.beam < 1 || settings.beam > kWidestApiBeam)
    refuse("the beam must be from 1 to {}, not {}", kWidestApiBeam, settings.beam);
  check_text(settings.source_prefix, "the source prefix");
  for (const std::string& text : texts) check_text(text, "a text to translate");

  const State::Turn turn(state);
  const BeamOptions beam{settings.beam, settings.length_penalty};
  if (!state.translator || state.translator->beam() != beam)
    state.translator.emplace(state.model, state.weights, beam, kLinesInABatch);
  Relay relay(listener);
  std::vector<std::string> outputs;
  for (Translation& translation : state.translator->translate_texts(
           texts, settings.source_prefix, [&] { relay.progressed("translating", std::nullopt); })) {
    if (translation.cut)
      relay.note("warning", fmt::format("output {} did not end, and was cut", outputs.size() + 1));
    outputs.push_back(std::move(translation.best[0].text));
  }
  return outputs;
}

TextScore v1::TrainedModel::score(std::string_view text, const Listener& listener) {
  State& state = *state_;
  check_kind(state.stored, ModelKind::language);
  check_text(text, "the text to score");
  const std::vector<TokenId> tokens = state.model.tokenizer.encode(text);
  if (tokens.empty()) refuse("the text to score is empty");

  const State::Turn turn(state);
  Relay relay(listener);
  constexpr int64_t kLongestBriefText = 256;
  const Score score = std::ssize(tokens) <= std::min(state.model.context, kLongestBriefText)
                          ? state.score_briefly(tokens)
                          : state.score_in_windows(tokens, relay);
  if (!std::isfinite(score.nats)) fail("the model's loss on this text is not finite");
  return {score.tokens, score.bytes, score.loss(), score.perplexity(), score.bits_per_byte()};
}

}  // namespace headway
