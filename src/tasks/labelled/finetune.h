// Fine-tuning a language model or an encoder on a labelled file.
#pragma once

#include "tasks/labelled/columns.h"
#include "train/train.h"

namespace headway::labelled {

struct FinetuneOptions {
  // `from` is the model, and `files` and `valid_files` have at most one each.
  TrainOptions train;
  ColumnOptions columns;
  // Each is a number of layers from the bottom, "all", or a pattern of parameters' names.
  std::vector<std::string> frozen;
};

TrainResult finetune(const FinetuneOptions& options, const std::shared_ptr<Backend>& backend,
                     TrainObserver& observer);

}  // namespace headway::labelled
