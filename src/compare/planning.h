// Settles a race before its first run, and gives each entrant its model and its text.
#pragma once

#include <map>

#include "compare/compare.h"
#include "train/setup.h"

namespace headway {

// The text of a race, encoded once for each tokenizer that an entrant asks for.
class RaceText {
 public:
  struct Encoded {
    Tokenizer tokenizer;
    Corpus corpus;
    std::optional<TokenFile> test;
  };

  // Keeps a reference to `observer`.
  RaceText(const CompareOptions& options, const TextFormat& format, TrainObserver& observer);

  const Encoded& encoded(const Entrant& entrant);
  Model model_of(const Entrant& entrant, Architecture architecture);
  [[nodiscard]] const Holdout& holdout() const { return text_.holdout; }
  void set_holdout(const Holdout& holdout) { text_.holdout = holdout; }  // before any encoding
  [[nodiscard]] std::string fingerprint() const { return text_.fingerprint(); }
  [[nodiscard]] std::string test_fingerprint() const { return test_ ? test_->fingerprint : ""; }

 private:
  Cache cache_;
  SplitText text_;
  std::optional<ScannedText> test_;
  TrainObserver& observer_;
  std::map<std::pair<std::string, int64_t>, Encoded> encoded_;
};

struct PlannedRace {
  Race race;
  RaceText text;
};

// What a fair race would hold equal.
std::map<std::string, std::string> facts_of(const Model& model, const Recipe& recipe);

// A race resumes only where this is the same.
std::string describe_hardware(const Backend& backend);

// Takes a few steps with each entrant, so that one which cannot run is refused at once.
PlannedRace plan_race(const CompareOptions& options, const std::shared_ptr<Backend>& backend,
                      TrainObserver& observer);

// Throws if the text has changed since the race began.
PlannedRace reopen_race(Race race, CompareOptions options, TrainObserver& observer);

}  // namespace headway
