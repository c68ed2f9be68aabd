// The library's loaded model, which several threads may share.
#include <atomic>
#include <mutex>
#include <thread>

#include "app/generating.h"
#include "app/labelled.h"
#include "app/lines.h"
#include "app/text.h"
#include "app/translation.h"
#include "base/fail.h"
#include "listener_observer.h"

namespace headway {
namespace {

app::OnText unless_empty(const app::OnText& on_text) {
  return [&on_text](std::string_view text) {
    if (on_text && !text.empty()) on_text(text);
  };
}

}  // namespace

struct v1::TrainedModel::State {
  // Holds the model for one call. A callback that asked for it again would wait for ever.
  class Lock {
   public:
    Lock(State& state, const Listener& listener) : observer(listener), state_(state) {
      if (state.owner == std::this_thread::get_id())
        refuse("a model cannot be used from within its own callback");
      while (!state.mutex.try_lock_for(std::chrono::milliseconds(100)))
        observer.progressed("waiting for another thread", {});
      state.owner = std::this_thread::get_id();
    }
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock() {
      state_.owner = std::thread::id();
      state_.mutex.unlock();
    }

    ListenerObserver observer;

   private:
    State& state_;
  };

  State(const fs::path& folder, const LoadSettings& settings, Logger& logger)
      : loaded(folder,
               {.name = settings.device,
                .threads = settings.threads,
                .cache_folder = settings.cache_dir,
                .weights = settings.weights},
               logger, settings.set, settings.context) {
    loaded.weights(logger);
  }

  app::LoadedModel loaded;
  std::timed_mutex mutex;
  std::atomic<std::thread::id> owner;
};

v1::TrainedModel::TrainedModel(const fs::path& folder, const LoadSettings& settings,
                               const Listener& listener) {
  ListenerObserver observer(listener);
  state_ = std::make_unique<State>(folder, settings, observer);
}

v1::TrainedModel::TrainedModel(TrainedModel&& other) noexcept = default;
TrainedModel& v1::TrainedModel::operator=(TrainedModel&& other) noexcept = default;
v1::TrainedModel::~TrainedModel() = default;

std::string v1::TrainedModel::kind() const { return state_->loaded.model().kind; }

int64_t v1::TrainedModel::context() const { return state_->loaded.model().context; }

GeneratedText v1::TrainedModel::generate(std::string_view prompt, const GenerateSettings& settings,
                                         const std::function<void(std::string_view)>& on_text,
                                         const Listener& listener) {
  State::Lock lock(*state_, listener);
  return app::generate(state_->loaded, prompt, settings, unless_empty(on_text), lock.observer);
}

GeneratedText v1::TrainedModel::chat(const std::vector<ChatMessage>& messages,
                                     const GenerateSettings& settings,
                                     const std::function<void(std::string_view)>& on_text,
                                     const Listener& listener) {
  State::Lock lock(*state_, listener);
  return app::chat(state_->loaded, messages, settings, unless_empty(on_text), lock.observer);
}

std::vector<TranslatedText> v1::TrainedModel::translate(const std::vector<std::string>& texts,
                                                        const TranslateSettings& settings,
                                                        const Listener& listener) {
  State::Lock lock(*state_, listener);
  return app::translate_texts(state_->loaded, texts, settings, lock.observer);
}

TextScore v1::TrainedModel::score(std::string_view text, const Listener& listener) {
  State::Lock lock(*state_, listener);
  return app::evaluate_text(state_->loaded, text, lock.observer);
}

TextScore v1::TrainedModel::evaluate(const std::vector<fs::path>& files,
                                     const EvalSettings& settings, const Listener& listener) {
  State::Lock lock(*state_, listener);
  return app::evaluate_files(state_->loaded, {files.begin(), files.end()}, settings, lock.observer);
}

LineScores v1::TrainedModel::evaluate_lines(const fs::path& file, const EvalSettings& settings,
                                            const Listener& listener) {
  State::Lock lock(*state_, listener);
  return app::score_lines(state_->loaded, {file}, settings, lock.observer);
}

LabelledScore v1::TrainedModel::evaluate_labelled(const fs::path& file,
                                                  const LabelledEvalSettings& settings,
                                                  const Listener& listener) {
  State::Lock lock(*state_, listener);
  return app::evaluate_labelled(state_->loaded, file, settings, lock.observer);
}

PredictSummary v1::TrainedModel::predict(const std::vector<PredictInput>& inputs,
                                         const Listener& listener) {
  State::Lock lock(*state_, listener);
  return app::predict(state_->loaded, inputs, lock.observer);
}

PredictSummary v1::TrainedModel::predict_file(const fs::path& file, const ColumnOptions& columns,
                                              const Listener& listener) {
  State::Lock lock(*state_, listener);
  return app::predict_file(state_->loaded, file, columns, lock.observer).summary;
}

}  // namespace headway
