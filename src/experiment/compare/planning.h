// Settles a race before its first run.
#pragma once

#include <map>

#include "experiment/compare/compare.h"
#include "experiment/compare/race_records.h"

namespace headway {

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
