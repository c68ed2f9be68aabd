// A run's data, from the files that a user names to a dataset.
#pragma once

#include <functional>

#include "data/holdout.h"
#include "headway/options.h"
#include "tasks/dataset.h"

namespace headway {

class Task;

constexpr const char* kRepliesObjective = "replies";  // of chats

struct DataRequest {
  std::vector<std::string> files{};  // of text
  // In place of `files`: two parallel files, one that holds both sides, trees, or a labelled file.
  std::string source{};
  std::string target{};
  std::string pairs{};
  std::string trees{};
  std::string labelled{};
  std::vector<std::string> valid_files{};
  std::string valid_source{};
  std::string valid_target{};
  std::vector<std::string> test_files{};  // of a race

  std::vector<std::string> text_fields{};
  std::vector<std::string> include{};  // of folders; see TextFormat
  std::vector<std::string> exclude{};
  std::string encoding{};  // for a labelled file, that of `columns` serves too
  ColumnOptions columns{};
  std::string objective{};  // for `files`: "next", "spans", "masked" or kRepliesObjective
  std::string normalize{};  // for pairs: "nfc" or "none"
  fs::path cache_folder{};
  std::function<void()> while_reading{};  // called often, and may throw

  // Whichever flags named them.
  [[nodiscard]] std::vector<std::string> training_files() const;
  [[nodiscard]] std::vector<std::string> validation_files() const;
  [[nodiscard]] bool reads_a_pipe() const;
};

// Where a run's data and first weights came from, so that it can be resumed on the same.
struct Provenance {
  std::vector<std::string> files{};
  std::vector<std::string> valid_files{};
  std::vector<std::string> include{};  // these five as in TextFormat
  std::vector<std::string> exclude{};
  std::string encoding{};
  bool expect_records = false;
  bool detects_format = false;
  std::string fingerprint{};
  Holdout holdout{};
  double excerpt = 1;  // the share of the text that is read at all
  std::string from{};
  bool from_competes = false;  // whether the inherited weights may stay the best
  std::string objective{};     // if the kind of the model does not tell it
  bool rehearses = false;      // see Dataset::rehearsal
};

struct ReadContext {
  const Model* model = nullptr;        // that the run starts from or resumes
  const Provenance* stored = nullptr;  // if it resumes
  fs::path out{};                      // no data is taken from it
  double readable_bytes = HUGE_VAL;    // of a far longer text, only an excerpt is read
  int threads = 1;
  const Cluster* ranks = &Cluster::alone();
  int parallelism = 1;  // of the device of each rank
  std::optional<int64_t> asked_context{};
};

// A task's records, read and split.
class Records {
 public:
  virtual ~Records() = default;

  // Learns from the training side only.
  [[nodiscard]] virtual Tokenizer fit_tokenizer(const std::string& kind, int64_t vocab) const = 0;
  // Of plain text, which is all that an architecture is sized for.
  virtual int64_t count_tokens(const Tokenizer& /*tokenizer*/, Logger& /*logger*/) { return 0; }
  // Gives a model its kind, its context and whatever else follows from the records. It has its
  // architecture and its tokenizer, and if there is a parent, all the rest of that too.
  virtual void complete(Model& model, const TrainSettings& chosen, Logger& logger) = 0;
  virtual std::shared_ptr<const Dataset> encode(Model& model, Logger& logger) = 0;
  // Whether the parent's weights can be judged fairly on the validation data.
  virtual bool lets_compete(const Provenance& of_parent, Logger& logger) const = 0;

  Provenance provenance;
  std::string test_fingerprint;
  int64_t text_bytes = 0;
  int64_t usual_vocab = 0;
  bool takes_ngrams = false;       // as its tokens
  std::vector<std::string> facts;  // name=value, for the architectures that define those names
  std::string fresh_prefix;        // of the parameters that are not inherited
};

// Files that the request does not name are those of the stored run. Keeps a pointer to the
// context's model and ranks.
std::unique_ptr<Records> read_records(const Task& task, const DataRequest& request,
                                      const ReadContext& context, Logger& logger);

// For a note: the first few words of a user's text, in quotation marks and with no control code.
std::string quote_start(std::string_view text);
// The same with more, from both of its ends.
std::string quote_ends(std::string_view text);

std::vector<std::string> absolute_paths(std::vector<std::string> paths);
// Those that are given, or else the stored ones, unless they were a pipe.
std::vector<std::string> files_again(const std::vector<std::string>& given,
                                     const std::vector<std::string>& stored);

}  // namespace headway
