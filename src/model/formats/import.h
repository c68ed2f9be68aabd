// Reading a Hugging Face folder as a model.
#pragma once

#include <functional>

#include "base/logger.h"
#include "model/model.h"

namespace headway::importer {

// Makes a model one of the named kind, with the symbols or the head that it needs.
using Adopt =
    std::function<void(Model&, std::string_view kind, const std::vector<std::string>& labels)>;

struct Imported {
  Model model;
  std::vector<Input> parameters;
};

// The parameters' values go into `workspace`.
Imported read_model(const fs::path& folder, const Adopt& adopt, Workspace& workspace,
                    Logger& logger);

}  // namespace headway::importer
