// What a race learns from and is scored on, encoded once for each tokenizer and context.
#pragma once

#include <map>

#include "experiment/compare/race.h"
#include "train/plan.h"

namespace headway {

class RaceRecords {
 public:
  // For a race that has entrants, files that the request does not name are those that it began
  // with. Keeps a reference to `logger`.
  RaceRecords(const Race& race, const TrainRequest& request, Logger& logger);

  [[nodiscard]] const Records& records() const { return *records_; }
  // With the entrant's recipe. If it has no context yet, the model has the usual one.
  RunPlan plan_for(const Entrant& entrant, Architecture architecture);

 private:
  Logger& logger_;
  std::unique_ptr<Records> records_;
  std::map<std::tuple<std::string, int64_t, int64_t>, RunPlan> plans_;
};

}  // namespace headway
