#include "train/averaging.h"

#include <algorithm>

#include "base/fail.h"
#include "base/words.h"
#include "train/optimizer.h"

namespace headway {
namespace {

Input kept_copy(const Input& parameter, int64_t slot) {
  return state_like(parameter, fmt::format("average/{}/", slot));
}

std::vector<float> values_of(Workspace& workspace, const Input& tensor) {
  std::vector<float> values(tensor.shape.size());
  workspace.buffer(tensor).read(values);
  return values;
}

}  // namespace

std::vector<Input> averaged_copies(const std::vector<Input>& parameters, int64_t count,
                                   int64_t validations) {
  std::vector<Input> copies;
  for (int64_t slot = 0; count > 1 && slot < std::min(count, validations); ++slot) {
    for (const Input& parameter : parameters) copies.push_back(kept_copy(parameter, slot));
  }
  return copies;
}

int64_t averaging_bytes(const std::vector<Input>& parameters, int64_t count, int64_t other_bytes,
                        const Backend& backend) {
  const int64_t bytes =
      count_elements(averaged_copies(parameters, count, count)) * bytes_per_element(DType::float32);
  if (bytes > 0 && bytes + other_bytes > backend.free_bytes()) {
    refuse("an average of {} needs {} more memory than there is; lower --average", count,
           format_bytes(static_cast<double>(bytes + other_bytes - backend.free_bytes())));
  }
  return bytes;
}

void swap_in_average(Workspace& workspace, const std::vector<Input>& parameters, int64_t count,
                     int64_t number) {
  if (count == 1) return;
  const int64_t filled = std::min(count, number + 1);
  for (const Input& parameter : parameters) {
    std::vector<float> mean = values_of(workspace, parameter);
    workspace.buffer(kept_copy(parameter, number % count)).write(mean);
    // A frozen table may hold ids or counts, whose mean is nothing.
    if (parameter.rate == 0) continue;
    std::ranges::fill(mean, 0.0F);
    for (int64_t slot = 0; slot < filled; ++slot) {
      const std::vector<float> kept = values_of(workspace, kept_copy(parameter, slot));
      for (size_t i = 0; i < mean.size(); ++i) mean[i] += kept[i] / static_cast<float>(filled);
    }
    workspace.buffer(parameter).write(mean);
  }
}

void swap_out_average(Workspace& workspace, const std::vector<Input>& parameters, int64_t count,
                      int64_t number) {
  if (count == 1) return;
  for (const Input& parameter : parameters)
    workspace.buffer(parameter).write(values_of(workspace, kept_copy(parameter, number % count)));
}

}  // namespace headway
