// A model folder in use, with what it keeps from one call to the next.
#pragma once

#include "app/device.h"
#include "decode/generator.h"
#include "headway/headway.h"
#include "tasks/pairs/translation.h"
#include "tasks/task.h"
#include "tasks/text/windows.h"

namespace headway::app {

// Nothing is allocated, and no device opened, until it is first needed. For one thread at a time.
class LoadedModel {
 public:
  // `set` and `context` change what the folder says.
  LoadedModel(const fs::path& folder, DeviceOptions device, Logger& logger,
              const std::vector<std::string>& set = {}, std::optional<int64_t> context = {});
  LoadedModel(const LoadedModel&) = delete;
  LoadedModel& operator=(const LoadedModel&) = delete;

  [[nodiscard]] const StoredModel& stored() const { return stored_; }
  [[nodiscard]] const Model& model() const { return stored_.model; }
  [[nodiscard]] const Task& task() const { return task_of(model()); }
  [[nodiscard]] const DeviceOptions& device() const { return device_; }

  const std::shared_ptr<Backend>& backend(Logger& logger);
  // A copy shares the weights, and has state of its own.
  const Workspace& weights(Logger& logger);
  Generator& generator(Logger& logger);
  WindowScorer& scorer(Logger& logger);
  Translator& translator(const BeamOptions& beam, int64_t batch, Logger& logger);

 private:
  StoredModel stored_;
  DeviceOptions device_;
  std::shared_ptr<Backend> backend_;
  std::optional<Workspace> weights_;
  std::optional<Workspace> scoring_;
  std::optional<Generator> generator_;
  std::optional<WindowScorer> scorer_;
  std::optional<Translator> translator_;
  int64_t translator_batch_ = 0;
};

}  // namespace headway::app
