// A model's description, and the folder that stores it with its weights (docs/formats.md).
#pragma once

#include <string>
#include <vector>

#include "arch/lower.h"
#include "backend/workspace.h"
#include "text/tokenizer.h"

namespace headway {

constexpr const char* kConfigFile = "config.json";
constexpr const char* kArchitectureFile = "model.arch";
constexpr const char* kWeightsFile = "model.safetensors";

struct Model {
  Architecture architecture;
  Tokenizer tokenizer;
  int64_t context = 0;
  // Whether it learned from records, and so knows the token that ends a document.
  bool ends_documents = false;
  std::vector<std::string> text_fields{};

  [[nodiscard]] Sizes sizes(int64_t batch) const {
    return {tokenizer.size(), context, batch, ends_documents ? tokenizer.end_of_document() : -1};
  }
  // What stands before the first token of a text: the end of a document, or else of a line.
  [[nodiscard]] TokenId start_token() const;
};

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

}  // namespace headway
