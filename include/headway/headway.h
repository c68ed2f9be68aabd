// Headway as a library (docs/cpp.md). It never prints or exits; it throws what error.h declares.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "headway/error.h"

namespace headway {
inline namespace v1 {

// As `headway --version` begins, such as "0.1.0".
std::string version();

// Something that has happened during a call.
struct Event {
  // "note" is a choice that was made, "warning" something to look into, "validation" a score on
  // held-out text, and "progress" comes up to ten times a second. More kinds may be added.
  std::string kind;
  std::string text{};            // for people
  std::optional<double> done{};  // the share of the work
  std::optional<int64_t> step{};
  std::optional<double> loss{};  // nats per token
};

// Called on the caller's thread. To stop the call, throw: work that can be resumed is saved, and
// then the exception goes on to the caller.
using Listener = std::function<void(const Event&)>;

// What `headway train`, `compare` or `search` would be given.
struct RunSettings {
  std::vector<std::filesystem::path> files{};
  std::filesystem::path out{};
  std::vector<std::string> flags{};  // any others of that command, such as {"--time", "5m"}
};

// In each of these, `json` is all that the command prints with --json.
struct TrainSummary {
  int64_t steps = 0;
  int64_t tokens = 0;
  int64_t parameters = 0;
  double train_seconds = 0;
  double valid_loss = 0;
  double valid_bits_per_byte = 0;
  std::string json;
};

struct CompareSummary {
  struct Entrant {
    std::string arch;
    double bits_per_byte = 0;
    double speedup = 0;  // with its 95% interval; NaN if it is not known
    double speedup_low = 0;
    double speedup_high = 0;
    std::string verdict;  // "baseline", "faster", "slower", "no difference", or empty
  };

  std::vector<Entrant> results;  // in the order of the --arch flags
  std::string json;
};

struct SearchSummary {
  std::filesystem::path best;  // an architecture file
  double speedup = 0;
  std::string verdict;
  std::string json;
};

enum class SearchMethod : uint8_t { evolve, par };

TrainSummary train_model(const RunSettings& settings, const Listener& listener = {});
CompareSummary compare_architectures(const RunSettings& settings, const Listener& listener = {});
// Its workers are processes of the `headway` program that was installed with this library.
SearchSummary search_architecture(SearchMethod method, const RunSettings& settings,
                                  const Listener& listener = {});

struct LoadSettings {
  std::string device = "auto";  // or "cpu" or "cuda"
  int threads = 0;              // 0: all that the process may use
};

struct GenerateSettings {
  int64_t tokens = 200;
  double temperature = 0.8;  // 0 always takes the likeliest token
  int64_t top_k = 0;         // 0 keeps all
  double top_p = 1;
  std::vector<std::string> stop{};
  std::optional<uint64_t> seed{};  // random if absent
};

struct GeneratedText {
  std::string text;  // what follows the prompt
  int64_t tokens = 0;
  std::string finish_reason;  // "length", "stop" or "end_of_document"
  uint64_t seed = 0;
};

struct TranslateSettings {
  int beam = 4;
  double length_penalty = 0.6;
  std::string source_prefix{};  // put before every sentence, as T5 needs
};

struct TranslatedText {
  std::string text;
  double log_probability = 0;
  int parts = 1;     // each line is one, and a line that is longer than the model knows is split
  bool cut = false;  // the output of a part did not end
};

struct TextScore {
  int64_t tokens = 0;
  int64_t bytes = 0;
  double loss = 0;  // nats per token
  double perplexity = 0;
  double bits_per_byte = 0;
};

// A model folder, loaded. All text is UTF-8. Several threads may use one, and take turns.
class TrainedModel {
 public:
  explicit TrainedModel(const std::filesystem::path& folder, const LoadSettings& settings = {},
                        const Listener& listener = {});
  TrainedModel(TrainedModel&& other) noexcept;
  TrainedModel& operator=(TrainedModel&& other) noexcept;
  ~TrainedModel();

  [[nodiscard]] std::string kind() const;  // as in its config.json
  [[nodiscard]] int64_t context() const;

  // `on_text` gets each piece of text as it appears. It too may throw, to stop.
  GeneratedText generate(std::string_view prompt, const GenerateSettings& settings = {},
                         const std::function<void(std::string_view)>& on_text = {},
                         const Listener& listener = {});
  // Line by line, with a translator or a parser.
  std::vector<TranslatedText> translate(const std::vector<std::string>& texts,
                                        const TranslateSettings& settings = {},
                                        const Listener& listener = {});
  // How well a language model predicts `text`, as `headway eval` measures it.
  TextScore score(std::string_view text, const Listener& listener = {});

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace v1
}  // namespace headway
