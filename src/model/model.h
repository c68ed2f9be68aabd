// A model's description, and the folder that stores it with its weights (docs/formats.md).
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "arch/lower.h"
#include "backend/workspace.h"
#include "data/pair_batches.h"
#include "tokenize/tokenizer.h"

namespace headway {

constexpr const char* kConfigFile = "config.json";
constexpr const char* kArchitectureFile = "model.arch";
constexpr const char* kWeightsFile = "model.safetensors";

// A denoiser is an encoder and decoder that learns from plain text, by restoring hidden spans. The
// last three are encoders or language models that have been fine-tuned.
enum class ModelKind : uint8_t {
  language,
  translator,
  parser,
  denoiser,
  encoder,
  classifier,
  chooser,
  answerer
};

inline bool does_task(ModelKind kind) { return kind >= ModelKind::classifier; }
inline bool learns_from_pairs(ModelKind kind) {
  return kind == ModelKind::translator || kind == ModelKind::parser;
}
// As files store it.
std::string to_string(ModelKind kind);
std::optional<ModelKind> parse_kind(std::string_view name);

struct Model {
  Architecture architecture;
  Tokenizer tokenizer;
  int64_t context = 0;
  // Whether it learned from records, and so knows the token that ends a document.
  bool ends_documents = false;
  std::vector<std::string> text_fields{};
  ModelKind kind = ModelKind::language;
  int64_t longest_source = 0;  // that it has learned from, in tokens with the end
  bool composes = false;       // whether its text is put in Unicode's form NFC
  // Brackets and tags, sentinels, or an encoder's start and mask. Their ids follow the text's.
  std::vector<std::string> symbols{};
  bool bidirectional = false;  // an encoder, or what was fine-tuned from one
  // Of a fine-tuned model: a classifier's labels by number, and the columns that it learned from.
  std::vector<std::string> labels{};
  std::vector<std::string> columns{};  // of texts
  std::vector<std::string> choice_columns{};
  std::string truth_column{};

  [[nodiscard]] int64_t vocab() const { return tokenizer.size() + std::ssize(symbols); }
  [[nodiscard]] Sizes sizes(int64_t batch) const;
  // For a batch of pairs.
  [[nodiscard]] Sizes sizes(const PairShape& shape) const;
  // What stands before the first token of a text: an encoder's own token for that, or the end of a
  // document, or else of a line.
  [[nodiscard]] TokenId start_token() const;
  [[nodiscard]] TokenId mask_token() const;  // of an encoder
};

// Gives a model of a text that kind, and the symbols that it needs.
void set_kind(Model& model, ModelKind kind);

struct StoredModel {
  Model model;
  fs::path folder;
  std::string training;  // JSON: how it was trained, which is no concern of this layer

  void load_weights(Workspace& workspace, const std::vector<Input>& parameters) const;
  // All the weights that inference reads. A copy of the result shares them, but not later state.
  [[nodiscard]] Workspace load_for_inference(std::shared_ptr<Backend> backend) const;
};

// Writes everything but the weights. The config comes last: a folder that has one is a model.
void save_description(const fs::path& folder, const Model& model, const std::string& training);

// Throws if a file is missing, has been edited, or comes from a newer Headway.
StoredModel open_model(const fs::path& folder);
// Also if it is of another kind, and names the command that suits it.
StoredModel open_model(const fs::path& folder, ModelKind wanted);
void check_kind(const StoredModel& stored, ModelKind wanted);
// `wanted` is such as "a translator".
[[noreturn]] void refuse_kind(const StoredModel& stored, std::string_view wanted);

// Throws unless the architecture has just the stacks that that kind of model needs.
void check_architecture_suits(const Architecture& architecture, const Sizes& sizes, ModelKind kind);

}  // namespace headway
