// A model's description, and the folder that stores it with its weights (docs/formats.md).
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "arch/lower.h"
#include "backend/workspace.h"
#include "text/pair_batches.h"
#include "text/tokenizer.h"

namespace headway {

constexpr const char* kConfigFile = "config.json";
constexpr const char* kArchitectureFile = "model.arch";
constexpr const char* kWeightsFile = "model.safetensors";

// A denoiser is an encoder and decoder that learns from plain text, by restoring hidden spans.
enum class ModelKind : uint8_t { language, translator, parser, denoiser };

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
  std::vector<std::string>
      symbols{};  // brackets and tags, or sentinels; their ids follow the text's

  [[nodiscard]] int64_t vocab() const { return tokenizer.size() + std::ssize(symbols); }
  [[nodiscard]] Sizes sizes(int64_t batch) const;
  // For a batch of pairs.
  [[nodiscard]] Sizes sizes(const PairShape& shape) const {
    return {vocab(), shape.target, shape.rows, tokenizer.end_of_document(),
            1,       shape.source, context};
  }
  // What stands before the first token of a text: the end of a document, or else of a line.
  [[nodiscard]] TokenId start_token() const;
};

// Gives a model of a text the sentinels that its context needs.
void make_denoiser(Model& model);

struct StoredModel {
  Model model;
  fs::path folder;
  std::string training;  // JSON: how it was trained, which is no concern of this layer

  void load_weights(Workspace& workspace, const std::vector<Input>& parameters) const;
};

// Writes everything but the weights. The config comes last: a folder that has one is a model.
void save_description(const fs::path& folder, const Model& model, const std::string& training);

// Throws if a file is missing, has been edited, or comes from a newer Headway.
StoredModel open_model(const fs::path& folder);
// Also if it is of another kind, and names the command that suits it.
StoredModel open_model(const fs::path& folder, ModelKind wanted);
void check_kind(const StoredModel& stored, ModelKind wanted);

// Throws unless the architecture has an encoder exactly if that kind of model needs one.
void check_architecture_suits(const Architecture& architecture, const Sizes& sizes, ModelKind kind);

}  // namespace headway
