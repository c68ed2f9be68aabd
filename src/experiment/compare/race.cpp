#include "experiment/compare/race.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "model/sealed_json.h"

namespace headway {

void to_json(nlohmann::json& stored, const Recipe& recipe) {
  stored = nlohmann::json::parse(to_json({recipe, {}}));
}
void from_json(const nlohmann::json& stored, Recipe& recipe) {
  recipe = parse_training(stored.dump()).recipe;
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Entrant, label, architecture, text, tokenizer, vocab, context,
                                   recipe, baseline, family, size, inserted, removed, facts,
                                   parameters, decode_seconds, step_seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Point, seconds, steps, bits_per_byte)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Job, entrant, seed, rung, rate_factor, sweep)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Run, job, diverged, end, loss, test_bits_per_byte, step_seconds,
                                   curve, gauges, yardstick)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Race, entrants, seeds, rungs, earlier_entrants, first_crossing,
                                   sweep, scaling, kind, composes, text_fields, test_files,
                                   test_fingerprint, hardware, notes, runs, finished)

namespace {

constexpr SealedFormat kFormat{"headway-race", 2};
constexpr int64_t kCurvePoints = 16;

// Unlike JSON's text, CBOR keeps a number that is not finite and a name that is not UTF-8.
std::string as_cbor(const nlohmann::json& value) {
  std::string bytes;
  nlohmann::json::to_cbor(value, bytes);
  return bytes;
}

nlohmann::json stored_race(const Race& race) {
  nlohmann::json stored = race;
  for (size_t i = 0; i < race.entrants.size(); ++i) {
    stored["entrants"][i]["recipe"] =
        nlohmann::json::parse(to_json({race.entrants[i].recipe, race.provenance}));
  }
  return stored;
}

Race race_from(const nlohmann::json& stored) {
  Race race = stored.get<Race>();
  if (!race.entrants.empty())
    race.provenance = parse_training(stored["entrants"][0]["recipe"].dump()).provenance;
  return race;
}

}  // namespace

const Run* Race::find(int entrant, int seed, int rung) const {
  const auto found = std::ranges::find_if(runs, [&](const Run& run) {
    return !run.job.sweep && run.job.entrant == entrant && run.job.seed == seed &&
           run.job.rung == rung;
  });
  return found == runs.end() ? nullptr : &*found;
}

int Race::sweep_seed() const {
  return !runs.empty() && runs[0].job.sweep ? runs[0].job.seed : seeds;
}

std::string Race::budget(int rung) const {
  return describe_budget(recipe_for(*this, {.rung = rung}));
}

Recipe recipe_for(const Race& race, const Job& job) {
  Recipe recipe = race.entrants[job.entrant].recipe;
  if (recipe.steps > 0) recipe.steps = std::max<int64_t>(recipe.steps >> job.rung, 1);
  recipe.time = std::ldexp(recipe.time, -job.rung);
  if (recipe.warmup > 0) recipe.warmup >>= job.rung;
  recipe.seed += job.seed + (!job.sweep && job.seed >= race.sweep_seed() ? 1 : 0);
  recipe.lr *= job.rate_factor;
  recipe.validations = race.first_crossing && !job.sweep ? kCurvePoints : 1;
  return recipe;
}

std::string pack(const Race& race) { return as_cbor(stored_race(race)); }
Race unpack_race(const std::string& bytes) { return race_from(nlohmann::json::from_cbor(bytes)); }
std::string pack(const Run& run) { return as_cbor(run); }
Run unpack_run(const std::string& bytes) { return nlohmann::json::from_cbor(bytes).get<Run>(); }

void save_race(const fs::path& folder, const Race& race) {
  write_sealed(folder / kRaceFile, kFormat, stored_race(race));
}

Race load_race(const fs::path& folder) {
  try {
    nlohmann::json stored = read_sealed(folder / kRaceFile, kFormat);
    // A race on plain text need not say so.
    stored.emplace("kind", "language-model");
    stored.emplace("composes", false);
    // Version 1 has neither of these.
    stored.emplace("earlier_entrants", 0);
    for (nlohmann::json& run : stored.at("runs")) run.emplace("yardstick", 0);
    return race_from(stored);
  } catch (const nlohmann::json::exception& error) {
    refuse("{} is damaged: {}", (folder / kRaceFile).string(), error.what());
  }
}

}  // namespace headway
