// A language model learns the replies of chats.
#include "tasks/chats/chat_task.h"

#include <algorithm>

#include "base/fail.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "base/words.h"
#include "data/packed_rows.h"
#include "model/counts.h"
#include "tasks/chats/chat_dataset.h"
#include "tasks/list.h"

namespace headway {
namespace {

// The longest context that a model says it can take, if its weights do not depend on that.
int64_t widest_context(const Model& model) {
  constexpr double kMostUnasked = 8192;
  const Definition* const longest = model.architecture.find("longest");
  if (longest == nullptr || longest->body.kind != Expression::Kind::number) return model.context;
  return std::max(model.context,
                  static_cast<int64_t>(std::min(longest->body.number, kMostUnasked)));
}

// It grows only if that saves more than a few chats.
int64_t context_for(const std::vector<EncodedChat>& chats, int64_t least, int64_t most) {
  std::vector<int64_t> lengths = {0};
  for (const EncodedChat& chat : chats) lengths.push_back(std::ssize(chat.examples.back().source));
  std::ranges::sort(lengths);
  const int64_t nearly_all = lengths[lengths.size() * 49 / 50];
  return nearly_all <= least ? least : std::min(round_up(nearly_all + 1, 256), most);
}

void add_tokens(const std::vector<EncodedChat>& chats, Hasher& hasher) {
  for (const EncodedChat& chat : chats) {
    for (const auto& [source, target] : chat.examples) {
      hasher.add(bytes_of(source));
      hasher.add(bytes_of(target));
    }
  }
  hasher.add("end");
}

void note_overlap(const std::vector<EncodedChat>& train, const std::vector<EncodedChat>& valid,
                  Logger& logger) {
  const auto key_of_chat = [](const EncodedChat& chat) {
    return hash64(bytes_of(prompt_of(chat.examples[0])));
  };
  std::set<uint64_t> seen;
  for (const EncodedChat& chat : train) seen.insert(key_of_chat(chat));
  const auto both = std::ranges::count_if(
      valid, [&](const EncodedChat& chat) { return seen.contains(key_of_chat(chat)); });
  if (both > 0)
    logger.note("overlap", fmt::format("{} of the validation chats begin as one in training does, "
                                       "which will flatter the model",
                                       both));
}

// The chats are encoded as they are read, since the fingerprint is that of their tokens.
class ChatRecords final : public Records {
 public:
  ChatRecords(const Provenance& named, const DataRequest& request, const ReadContext& context,
              Logger& logger)
      : model_(*context.model) {
    const int64_t least = context.asked_context.value_or(model_.context);
    // A resumed run has to read them just as it first did.
    model_.context = std::max(widest_context(model_), least);
    if (!model_.chat) logger.note("template", "the model has none, so it gets a plain one");
    EncodedChats train = encode_chats(model_, named.files, named.encoding, request.while_reading);
    const bool is_settled = context.stored != nullptr || context.asked_context;
    model_.context = is_settled ? least : context_for(train.chats, least, model_.context);
    cut_to_context(train, model_.context);
    report_losses(train, named.files, model_.context, logger);
    ends_ = train.ends;
    const std::string all = fmt::format("{}, with {} {}", train.chats.size(), train.replies,
                                        train.replies == 1 ? "reply" : "replies");
    const bool held_out = named.valid_files.empty();
    EncodedChats valid =
        held_out ? EncodedChats{hold_out_chats(train.chats)}
                 : encode_chats(model_, named.valid_files, named.encoding, request.while_reading);
    report_losses(valid, named.valid_files, model_.context, logger);
    logger.note("chats",
                fmt::format("{}; {} {}", all, valid.chats.size(),
                            held_out ? "of them held out for validation" : "more from --valid"));
    note_overlap(train.chats, valid.chats, logger);

    Hasher hasher;
    add_tokens(train.chats, hasher);
    add_tokens(valid.chats, hasher);
    provenance = {.fingerprint = hasher.hex(), .objective = kRepliesObjective};
    dataset_ =
        make_chat_dataset(std::move(train.chats), std::move(valid.chats), context.parallelism);
  }

  [[nodiscard]] Tokenizer fit_tokenizer(const std::string& /*kind*/,
                                        int64_t /*vocab*/) const override {
    return model_.tokenizer;
  }

  void complete(Model& model, const TrainSettings& chosen, Logger& logger) override {
    model.context = model_.context;
    if (!model.chat) model.chat = plain_template(model.tokenizer);
    for (const TokenId end : ends_) {
      if (!model.ends_text(end)) model.generation.ends.push_back(end);
    }
    model.architecture = labelled::without_memory(model.architecture);
    apply_setting(model.architecture, fmt::format("{}={}", kOptimizerSetting,
                                                  chosen.optimizer.value_or(Recipe().optimizer)));
    if (!mixes_counts(model)) return;
    logger.note("note",
                "the model's counts are of its earlier text, and would outvote what it learns now; "
                "they are left out");
    model.architecture = with_definitions(
        model.architecture, fmt::format("{} = 0\n{} = 0\n", kCountsOrder, kCountsCache));
  }
  std::shared_ptr<const Dataset> encode(Model& /*model*/, Logger& /*logger*/) override {
    return dataset_;
  }
  bool lets_compete(const Provenance& /*of_parent*/, Logger& /*logger*/) const override {
    return true;
  }

 private:
  Model model_;
  std::set<TokenId> ends_;
  std::shared_ptr<const Dataset> dataset_;
};

TaskTraits chat_traits() {
  TaskTraits traits = language_task();  // NOLINT(cppcoreguidelines-slicing): its traits alone
  traits.example = "headway chat {}";
  traits.form = kChats;
  traits.is_searchable = false;
  traits.inherits_recipe = false;
  return traits;
}

class ChatTask final : public Task {
 public:
  ChatTask() : Task(chat_traits()) {}

  void check_architecture(const Architecture& architecture, const Sizes& sizes) const override {
    language_task().check_architecture(architecture, sizes);
  }
  [[nodiscard]] std::unique_ptr<Records> read(const Provenance& named, const DataRequest& request,
                                              const ReadContext& context,
                                              Logger& logger) const override {
    if (named.files.empty()) refuse("no chats to train on; name a file, or - for standard input");
    if (context.model == nullptr) {
      refuse(
          "{} holds chats, which teach a model that can write already; name one with --from, or "
          "learn some fields as plain text with --text-field",
          named.files[0]);
    }
    if (!request.text_fields.empty()) refuse("--text-field is for plain text, and not for chats");
    return std::make_unique<ChatRecords>(named, request, context, logger);
  }
  [[nodiscard]] std::shared_ptr<const Dataset> over_tokens(TokenFile train,
                                                           TokenFile valid) const override {
    return language_task().over_tokens(std::move(train), std::move(valid));
  }
};

}  // namespace

const Task& chat_task() {
  static const ChatTask task;
  return task;
}

std::shared_ptr<const Dataset> read_chats_to_score(const Model& model, const DataRequest& request,
                                                   Logger& logger) {
  if (!task_of(model).can(Use::generate) ||
      choose_new_task(request, model.chat.has_value(), [] { return false; }).form != kChats)
    return nullptr;
  EncodedChats encoded =
      encode_chats(model, request.files, request.encoding, request.while_reading);
  report_losses(encoded, request.files, model.context, logger);
  logger.note("chats", fmt::format("{}; only their replies are scored", encoded.chats.size()));
  return make_chat_dataset({}, std::move(encoded.chats));
}

}  // namespace headway
