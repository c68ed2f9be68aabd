// From a Hugging Face folder to an ordinary model folder.
#pragma once

#include "train/train.h"

namespace headway {

struct ImportOptions {
  fs::path folder;
  fs::path out;
  bool overwrite = false;
};

struct Imported {
  Model model;
  int64_t parameters = 0;
};

// Nothing in `out` changes until all of the folder has been read.
Imported import_model(const ImportOptions& options, const std::shared_ptr<Backend>& backend,
                      TrainObserver& observer);

}  // namespace headway
