// Settles a race before its first run.
#pragma once

#include <map>

#include "experiment/compare/compare.h"
#include "experiment/compare/race.h"
#include "train/plan.h"

namespace headway {

// What a race learns from and is scored on, encoded once for each tokenizer and context.
class RaceRecords {
 public:
  // For a race that has entrants, files that the request does not name are those that it began
  // with. Keeps a reference to `logger`.
  RaceRecords(const Race& race, const TrainRequest& request, Logger& logger);

  [[nodiscard]] Records& records() const { return *records_; }
  // With the entrant's recipe. If it has no context yet, the model has the usual one.
  RunPlan plan_for(const Entrant& entrant, Architecture architecture);

 private:
  Logger& logger_;
  std::unique_ptr<Records> records_;
  std::map<std::tuple<std::string, int64_t, int64_t>, RunPlan> plans_;
};

struct PlannedRace {
  Race race;
  std::unique_ptr<RaceRecords> data;
};

// What a fair race would hold equal.
std::map<std::string, std::string> facts_of(const Model& model, const Recipe& recipe);

// A race resumes only where this is the same.
std::string describe_hardware(const Backend& backend);

// Takes a few steps with each entrant, so that one which cannot run is refused at once.
PlannedRace plan_race(const CompareOptions& options, const std::shared_ptr<Backend>& backend,
                      TrainObserver& observer);

// Throws if the text has changed since the race began.
PlannedRace reopen_race(Race race, const CompareOptions& options, TrainObserver& observer);

}  // namespace headway
