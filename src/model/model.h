// A model's description, and the folder that stores it with its weights (docs/formats.md).
#pragma once

#include <future>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "arch/lower.h"
#include "backend/workspace.h"
#include "chat/chat_template.h"
#include "data/counts/ngram_table.h"
#include "data/pair_batches.h"
#include "model/replacement.h"
#include "tokenize/tokenizer.h"

namespace headway {

// How an imported model's folder says that it is to be run.
struct GenerationDefaults {
  std::vector<TokenId> ends{};     // that end a text, besides the tokenizer's own
  std::optional<TokenId> start{};  // stands in for an empty prompt
  // Each of the rest gives way to what the user asks for.
  std::optional<int64_t> tokens{};
  std::optional<int64_t> total_tokens{};  // with the prompt's
  std::optional<double> temperature{};
  std::optional<int64_t> top_k{};
  std::optional<double> top_p{};
  std::optional<double> min_p{};
  std::optional<double> repetition_penalty{};
  std::vector<std::string> stops{};
  std::optional<int> beam{};

  // The most to generate after so many. Throws if those leave no room.
  [[nodiscard]] std::optional<int64_t> tokens_after(int64_t prompt) const;
};

struct Model {
  using Field = std::variant<int64_t, std::string, std::vector<std::string>>;

  Architecture architecture;
  Tokenizer tokenizer;
  int64_t context = 0;
  // Whether it learned from records, and so knows the token that ends a document.
  bool ends_documents = false;
  std::vector<std::string> text_fields{};
  std::string kind{};     // names its task (tasks/task.h)
  bool composes = false;  // whether its text is put in Unicode's form NFC
  // Brackets and tags, sentinels, or an encoder's start and mask. Their ids follow the text's.
  std::vector<std::string> symbols{};
  bool bidirectional = false;             // each token sees the whole text
  std::map<std::string, Field> fields{};  // what its task adds to config.json
  GenerationDefaults generation{};
  std::vector<std::shared_ptr<const NgramTable>> tables{};  // see counts.h
  std::optional<ChatTemplate> chat{};

  // Zero or empty if it has no such field.
  template <typename Type>
  [[nodiscard]] const Type& field(const std::string& key) const {
    static const Type kNone{};
    const auto found = fields.find(key);
    const Type* const value = found == fields.end() ? nullptr : std::get_if<Type>(&found->second);
    return value != nullptr ? *value : kNone;
  }

  [[nodiscard]] int64_t vocab() const { return tokenizer.size() + std::ssize(symbols); }
  // For so many rows of the whole context.
  [[nodiscard]] Sizes sizes(int64_t batch) const;
  // For a batch of sources and targets.
  [[nodiscard]] Sizes sizes(const PairShape& shape) const;
  [[nodiscard]] std::vector<Input> parameters(Mode mode) const;
  // What stands before the first token of a text: its own token for that, or the end of a
  // document, or else of a line.
  [[nodiscard]] TokenId start_token() const;
  // The tokens of a prompt, after whatever must stand before them. Never empty.
  [[nodiscard]] std::vector<TokenId> with_start(std::vector<TokenId> prompt) const;
  // Whether generating it ends the text.
  [[nodiscard]] bool ends_text(TokenId token) const;
};

class TensorFile;

struct StoredModel {
  Model model;
  fs::path folder;
  std::string training;  // JSON: how it was trained, which is no concern of this layer
  std::shared_future<std::shared_ptr<const TensorFile>> weights{};  // opened when first asked for

  // All the weights that inference reads, which cannot be changed. A copy of the result shares
  // them, but not later state.
  [[nodiscard]] Workspace load_for_inference(std::shared_ptr<Backend> backend) const;
};

// Writes everything but the weights. The config comes last: a folder that has one is a model.
void save_description(const fs::path& folder, const Model& model, const std::string& training);

// Throws if a file is missing, has been edited, or comes from a newer Headway.
StoredModel open_model(const fs::path& named);
// The same, and checks the weights meanwhile. Their faults are still thrown when they are used.
StoredModel open_for_inference(const fs::path& named);

}  // namespace headway
