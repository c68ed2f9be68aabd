#include "train/replicas.h"

#include "base/fail.h"

namespace headway {
namespace {

bool is_sharded(const Cluster& ranks, const Input& tensor) {
  return ranks.size() > 1 && tensor.name.starts_with(kMemoryPrefix);
}

Input with_all_rows(const Cluster& ranks, Input memory) {
  memory.shape.dims[kBatch] *= ranks.size();
  return memory;
}

}  // namespace

Fact architecture_fact(const Architecture& architecture) {
  return checksum_fact("the architecture", to_string(architecture));
}

void check_same_run(const Cluster& ranks, const RunPlan& plan) {
  if (ranks.size() == 1) return;
  const Model& model = plan.model;
  std::vector<Fact> facts = {checksum_fact("the data", plan.provenance.fingerprint),
                             checksum_fact("the tokenizer", model.tokenizer.stored()),
                             architecture_fact(model.architecture),
                             {"the context", std::to_string(model.context)},
                             {"the choice of --from", plan.provenance.from_competes ? "1" : "0"}};
  for (const Setting& setting : all_settings()) {
    if (setting.scope != Scope::model)
      facts.push_back(
          {fmt::format("the setting {}", setting.name), to_string(setting.get(plan.recipe))});
  }
  check_agreement(ranks, facts);
}

void check_unpiped(const Cluster& ranks, const DataRequest& request) {
  if (ranks.size() > 1 && request.reads_a_pipe())
    refuse("only one rank could read a pipe; save the data to a file that all of them can read");
}

void copy_from_first_rank(const Cluster& ranks, Workspace& workspace,
                          const std::vector<Input>& tensors) {
  if (ranks.size() == 1) return;
  constexpr int64_t kFloatsAtOnce = 1 << 20;
  std::vector<float> block;
  for (const Input& tensor : tensors) {
    Buffer& buffer = workspace.buffer(tensor);
    for (int64_t at = 0; at < tensor.shape.size(); at += kFloatsAtOnce) {
      block.resize(std::min(kFloatsAtOnce, tensor.shape.size() - at));
      if (ranks.rank() == 0) buffer.read(block, at);
      ranks.broadcast(block);
      if (ranks.rank() > 0) buffer.write(block, at);
    }
  }
}

void save_pooled(const Cluster& ranks, const fs::path& path, Workspace& workspace,
                 std::vector<Input> tensors, const Metadata& metadata) {
  HostTensors memories;
  for (Input& tensor : tensors) {
    if (!is_sharded(ranks, tensor)) continue;
    std::vector<float> own(tensor.shape.size());
    workspace.buffer(tensor).read(own);
    memories[tensor.name] = ranks.collect(own);
    tensor = with_all_rows(ranks, tensor);
  }
  if (ranks.rank() == 0) save_tensors(path, workspace, tensors, metadata, memories);
}

void load_pooled(const Cluster& ranks, const fs::path& path, Workspace& workspace,
                 const std::vector<Input>& tensors) {
  std::optional<TensorFile> file;
  if (ranks.rank() == 0) file.emplace(path);
  for (const Input& tensor : tensors) {
    if (!is_sharded(ranks, tensor)) {
      if (file) file->load(workspace, tensor);
      copy_from_first_rank(ranks, workspace, {tensor});
      continue;
    }
    const Input whole = with_all_rows(ranks, tensor);
    std::vector<float> values = file ? file->values(whole) : std::vector<float>(whole.shape.size());
    ranks.broadcast(values);
    const int64_t own = tensor.shape.size();
    workspace.buffer(tensor).write(std::span(values).subspan(ranks.rank() * own, own));
  }
}

}  // namespace headway
