#include "model/formats/public_tensors.h"

#include <algorithm>

#include "base/fail.h"

namespace headway::formats {
namespace {

// The reverse of what importing does. `parts` are the parameters that stand side by side in it.
std::vector<float> assembled(const Exported& exported, const std::vector<Input>& parts,
                             int64_t width) {
  std::vector<float> whole(parts[0].shape.rows() * width);
  for (const Input& part : parts) {
    const int64_t first = exported.counterpart.origins.at(part.name).first_column;
    const std::vector<float> own = exported.weights.merged(part);
    const int64_t columns = part.shape.width();
    for (int64_t row = 0; row < part.shape.rows(); ++row) {
      // Where their tensor lacks our first score, the others are taken relative to it.
      const float base = first < 0 ? own[row * columns] : 0;
      for (int64_t column = std::max<int64_t>(-first, 0); column < columns; ++column)
        whole[row * width + column + first] = own[row * columns + column] - base;
    }
  }
  return exported.counterpart.origins.at(parts[0].name).transposed ? transpose(whole, width)
                                                                   : whole;
}

}  // namespace

Exported::Exported(const StoredModel& stored, const Adopt& adopt)
    : model(stored.model), counterpart(find_counterpart(model, adopt)), weights(stored) {
  if (model.tokenizer.imported() == nullptr && model.kind != kLanguageModel)
    refuse(
        "its tokenizer was trained here, and such a one has a counterpart only in a language "
        "model");
  Model plain = model;
  plain.architecture.adapter = {};
  parameters = parameters_to_store(
      plain, model.kind == kEncoder && weights.contains("pooled.weight"), adopt);
}

std::vector<PublicTensor> Exported::tensors(
    const std::function<bool(const std::string&)>& wanted) const {
  std::map<std::string, std::vector<Input>> by_tensor;
  for (const Input& parameter : parameters) {
    if (!wanted || wanted(parameter.name))
      by_tensor[counterpart.origins.at(parameter.name).tensor].push_back(parameter);
  }
  std::vector<PublicTensor> all;
  for (const auto& named : by_tensor) {
    const std::vector<Input>& parts = named.second;
    const Input& first = parts[0];
    const Origin& origin = counterpart.origins.at(first.name);
    if (named.first == "score.bias") {
      if (std::ranges::count(weights.merged(first), 0.0F) < first.shape.size())
        refuse("the bias of its head has no counterpart in GPT2ForSequenceClassification");
      continue;
    }
    const int64_t width =
        first.shape.width() * std::ssize(parts) + std::min<int64_t>(origin.first_column, 0);
    std::vector<int64_t> dims(first.shape.dims.end() - first.rank, first.shape.dims.end());
    dims.back() = width;
    if (origin.transposed) std::ranges::reverse(dims);
    const Storage storage =
        model.architecture.adapter ? Storage::f32 : weights.file_of(first.name).storage(first);
    all.push_back({{named.first, dims, storage},
                   [this, parts, width] { return assembled(*this, parts, width); }});
    if (named.first == "qa_outputs.weight")
      all.push_back({{"qa_outputs.bias", {2}, storage}, [] { return std::vector<float>(2); }});
  }
  return all;
}

std::vector<float> transpose(std::span<const float> values, int64_t width) {
  const int64_t rows = std::ssize(values) / width;
  std::vector<float> turned(values.size());
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < width; ++j) turned[j * rows + i] = values[i * width + j];
  }
  return turned;
}

void write_safetensors(const fs::path& path, const std::vector<PublicTensor>& tensors) {
  std::vector<DeclaredTensor> declared(tensors.size());
  std::ranges::transform(tensors, declared.begin(), &PublicTensor::declared);
  AtomicFile file(path);
  file.write(tensor_header(declared, {{"format", "pt"}}));
  for (const PublicTensor& tensor : tensors)
    file.write(stored_bytes(tensor.values(), tensor.declared.storage));
  file.commit();
}

}  // namespace headway::formats
