// A task owns all that differs between kinds of model: the records that it reads, how they become
// examples, its scores, and what its models are used for. Code outside this folder asks a task what
// to do, and never which one it is.
#pragma once

#include <memory>

#include "tasks/records.h"

namespace headway {

// What can be done with a model.
enum class Use : uint8_t { generate, score_text, translate, parse, predict, finetune };

struct TaskTraits {
  std::string_view kind;     // as config.json has it
  std::string_view noun;     // "a translator"
  std::string_view advice;   // the commands that suit it
  std::string_view example;  // one of them, with {} for the model's folder
  std::vector<Use> uses;
  DataForm form = kText;
  std::string_view data_flags{};  // with which `train` is asked for it, if FILE is not enough
  std::string_view usual_architecture{};
  // The usual seeds of a search by evolution and of PAR's, if those are others.
  std::string_view seed_architecture{};
  std::string_view par_architecture{};
  bool is_searchable = true;

  // The score of its own outputs, such as "BLEU", and its key in JSON. Empty if it has none.
  std::string_view quality{};
  std::string_view quality_key{};
  // If not, it has no bits per byte, and its quality chooses the weights to keep.
  bool models_text = true;
  // If not, the `train.` settings that a model was pre-trained with are passed over.
  bool inherits_recipe = true;
};

class Task : public TaskTraits {
 public:
  explicit Task(TaskTraits traits) : TaskTraits(std::move(traits)) {}
  virtual ~Task() = default;

  [[nodiscard]] bool can(Use use) const;

  // Throws unless training can start from that model.
  virtual void check_parent(const StoredModel& parent) const;
  // Throws unless the architecture has just the stacks that this kind of model needs. As it
  // stands, those are an encoder and a decoder.
  virtual void check_architecture(const Architecture& architecture, const Sizes& sizes) const;
  // Makes a model one of this kind, with the symbols or the head that it needs.
  virtual void adopt(Model& model, const std::vector<std::string>& /*labels*/ = {}) const {
    model.kind = kind;
  }
  // Of a batch of so many examples that fill the context.
  [[nodiscard]] virtual Sizes sizes(const Model& model, int64_t rows) const {
    return model.sizes(rows);
  }

  // Call it through `read_records`, which gives it the files to read in `named`.
  [[nodiscard]] virtual std::unique_ptr<Records> read(const Provenance& named,
                                                      const DataRequest& request,
                                                      const ReadContext& context,
                                                      Logger& logger) const = 0;
  // Over a text that is encoded already, or the files that `Dataset::fix_shape` wrote.
  [[nodiscard]] virtual std::shared_ptr<const Dataset> over_tokens(TokenFile train,
                                                                   TokenFile valid) const = 0;
  // How many different ids those files may hold.
  [[nodiscard]] virtual int64_t ids_in_files(const Model& model) const {
    return model.tokenizer.size();
  }
};

// For `check_architecture`, given the graph of a training step.
void check_not_encoder(const Architecture& architecture, const Graph& graph);
void check_no_memory(const Architecture& architecture, const Graph& graph);

// Throw if the kind needs a newer Headway.
const Task& task_named(std::string_view kind);
inline const Task& task_of(const Model& model) { return task_named(model.kind); }
// That of the run which made the model. Chats teach a model that is then like any language model.
const Task& task_of(const Model& model, const Provenance& provenance);

// The task that the flags which name the data ask for. Throws if they contradict one another.
// `encoder_at_hand` is asked whether the model to train is an encoder, if that is left to decide.
const Task& choose_task(const DataRequest& request, const std::function<bool()>& encoder_at_hand);
// For a new run, where what the files hold has a say too.
const Task& choose_new_task(const DataRequest& request, bool has_parent,
                            const std::function<bool()>& encoder_at_hand);
// Throws if the request names other data than that of a stored run, which is in `folder`.
void check_same_task(const DataRequest& request, const Task& stored, const fs::path& folder);

// Throws unless the model has that use, and names the commands that suit it.
void require_use(const StoredModel& stored, Use use);
StoredModel open_model(const fs::path& folder, Use use);
// `wanted` is such as "a translator".
[[noreturn]] void refuse_kind(const StoredModel& stored, std::string_view wanted);

}  // namespace headway
