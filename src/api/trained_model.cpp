#include <atomic>
#include <mutex>
#include <random>
#include <thread>

#include "base/fail.h"
#include "base/unicode.h"
#include "command/device.h"
#include "data/reader.h"
#include "decode/generate.h"
#include "relay.h"
#include "tasks/translator.h"
#include "train/defaults.h"

namespace headway {
namespace {

constexpr int64_t kLinesInABatch = 32;
constexpr int kWidestApiBeam = 1024;

void check_text(std::string_view text, const char* name) {
  if (valid_utf8_length(text) < text.size()) refuse("{} is not valid UTF-8", name);
}

// In the pieces that a file would be read in. An imported token may span two lines.
std::vector<TokenId> encode_as_file(const Tokenizer& tokenizer, std::string_view text,
                                    Relay& relay) {
  if (tokenizer.imported() != nullptr) return tokenizer.encode(text);
  std::vector<TokenId> tokens;
  for (size_t length = 0; !text.empty(); text.remove_prefix(length)) {
    length = first_piece_length(text, kLongestPiece);
    tokenizer.encode(text.substr(0, length), tokens);
    relay.progressed("tokenising");
  }
  return tokens;
}

}  // namespace

struct v1::TrainedModel::State {
  // The right to use the model. A callback that asked for it again would wait for ever.
  class Turn {
   public:
    Turn(State& state, Relay& relay) : state_(state) {
      if (state.user == std::this_thread::get_id())
        refuse("a model cannot be used from within its own callback");
      while (!state.mutex.try_lock_for(std::chrono::milliseconds(100)))
        relay.progressed("waiting for another thread");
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
  std::timed_mutex mutex;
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
                                         const std::function<void(std::string_view)>& on_text,
                                         const Listener& listener) {
  check_kind(state_->stored, ModelKind::language);
  if (settings.tokens < 0 || settings.top_k < 0) refuse("tokens and top_k cannot be negative");
  const GenerateOptions options{std::string(prompt),
                                settings.tokens,
                                {settings.temperature, settings.top_k, settings.top_p},
                                settings.seed ? *settings.seed : std::random_device()(),
                                settings.stop};
  Relay relay(listener);
  const State::Turn turn(*state_, relay);
  const auto show = [&](std::string_view text) {
    if (on_text && !text.empty()) on_text(text);
    return true;
  };
  Generation made = headway::generate(state_->model, state_->decoder(), options, show,
                                      [&] { relay.progressed("generating"); });
  return {std::move(made.text), made.tokens, made.finish_reason, options.seed};
}

std::vector<TranslatedText> v1::TrainedModel::translate(const std::vector<std::string>& texts,
                                                        const TranslateSettings& settings,
                                                        const Listener& listener) {
  State& state = *state_;
  if (state.model.kind != ModelKind::parser || !settings.source_prefix.empty())
    check_kind(state.stored, ModelKind::translator);
  if (settings.beam < 1 || settings.beam > kWidestApiBeam)
    refuse("the beam must be from 1 to {}, not {}", kWidestApiBeam, settings.beam);
  check_text(settings.source_prefix, "the source prefix");
  for (const std::string& text : texts) check_text(text, "a text to translate");

  Relay relay(listener);
  const State::Turn turn(state, relay);
  const BeamOptions beam{settings.beam, settings.length_penalty};
  if (!state.translator || state.translator->beam() != beam)
    state.translator.emplace(state.model, state.weights, beam, kLinesInABatch);
  const auto [lines, owners] = split_into_lines(texts);
  const std::vector<Translation> by_line = state.translator->translate(
      lines, {}, settings.source_prefix, [&] { relay.progressed("translating"); });
  std::vector<TranslatedText> outputs;
  for (const auto& [best, parts, cut] : join_lines(by_line, owners)) {
    outputs.push_back({best[0].text, best[0].log_probability, parts, cut});
    if (cut)
      relay.note("warning", fmt::format("output {} did not end, and was cut", outputs.size()));
  }
  return outputs;
}

TextScore v1::TrainedModel::score(std::string_view text, const Listener& listener) {
  State& state = *state_;
  check_kind(state.stored, ModelKind::language);
  check_text(text, "the text to score");
  Relay relay(listener);
  const std::vector<TokenId> tokens = encode_as_file(state.model.tokenizer, text, relay);
  if (tokens.empty()) refuse("the text to score is empty");

  const State::Turn turn(state, relay);
  constexpr int64_t kLongestBriefText = 256;
  const Score score = std::ssize(tokens) <= std::min(state.model.context, kLongestBriefText)
                          ? state.score_briefly(tokens)
                          : state.score_in_windows(tokens, relay);
  if (!std::isfinite(score.nats)) fail("the model's loss on this text is not finite");
  return {score.tokens, score.bytes, score.loss(), score.perplexity(), score.bits_per_byte()};
}

}  // namespace headway
