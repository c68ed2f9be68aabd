// A language model as llama.cpp and Ollama read it.
#pragma once

#include "model/formats/gguf_file.h"

namespace headway::formats {

struct Gguf {
  GgufKeys keys;
  std::vector<PublicTensor> tensors;  // which refer to what they were made of
};

// `storage` is for its matrices. Throws with the part that llama.cpp lacks.
Gguf gguf_of(const Exported& exported, const std::string& name, std::optional<Storage> storage,
             Logger& logger);

// The keys of the tokenizer and the chat template. Throws likewise.
GgufKeys gguf_tokenizer(const Model& model, Logger& logger);

// Its first line, which names the GGUF file beside it.
std::string modelfile_source(const std::string& gguf_name);
std::string modelfile_of(const Model& model, const std::string& gguf_name, Logger& logger);

}  // namespace headway::formats
