// Reading a Hugging Face folder as a model.
#pragma once

#include <functional>

#include "base/logger.h"
#include "model/model.h"

namespace headway::formats {

// Makes a model one of the named kind, with the symbols or the head that it needs.
using Adopt =
    std::function<void(Model&, std::string_view kind, const std::vector<std::string>& labels)>;

struct Imported {
  Model model;
  std::vector<Input> parameters;
};

// An encoder also keeps what a classifier would read, if it comes `with_pooler`.
std::vector<Input> parameters_to_store(const Model& model, bool with_pooler, const Adopt& adopt);

// The parameters' values go into `workspace`.
Imported read_model(const fs::path& folder, const Adopt& adopt, Workspace& workspace,
                    Logger& logger);

}  // namespace headway::formats
