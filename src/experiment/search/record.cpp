#include "experiment/search/record.h"

#include <algorithm>

#include "base/fail.h"
#include "base/json.h"

namespace headway::search {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Hurdle, share, bar)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Trial, architecture, seed, rate, seconds, yardstick, deadline,
                                   scored_tokens, unseen, hurdles, probe, supernet)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Snapshot, done, blocks)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Outcome, failure, scores, loss, steps, step_seconds, yardstick,
                                   token_seconds, busy_seconds, history, ended)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Instruction, name, form, inputs, constant, dimension, branches,
                                   fixed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Subprogram, name, parameters, arguments, arity, is_block,
                                   instructions, names_made)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Genome, subprograms, constants, dimensions, layers, heads, stem)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SearchConfig, method, seed, train_flags, seconds, proxy_seconds,
                                   confirmation_runs, seeds, rate, random_start, tunes_rate,
                                   population, tournament, hurdles, fewest_parameters,
                                   most_parameters, penalties, attention_latency,
                                   feed_forward_latency, yardstick, step_seconds, token_seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Supernet, penalty, outcome)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Findings, file, difference, summary, winner, speedup, low, high,
                                   verdict, pruned, races)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SearchState, phase, explored, finished, seconds, worker_seconds,
                                   busy_seconds, refused, repeated, supernets, findings)

void to_json(nlohmann::json& stored, const Search& search) {
  stored = static_cast<const SearchState&>(search);
  stored["terms"] = search.settings;
}
void from_json(const nlohmann::json& stored, Search& search) {
  stored.get_to(static_cast<SearchState&>(search));
  stored.at("terms").get_to(search.settings);
}

namespace {

using nlohmann::json;

template <typename Read>
auto read_json(const Read& read) {
  try {
    return read();
  } catch (const json::exception& error) {
    refuse("a record of the search is damaged: {}", error.what());
  }
}

}  // namespace

template <typename Value>
std::string to_stored(const Value& value) {
  return json_text(json(value));
}

template <typename Value>
Value from_stored(const std::string& text) {
  return read_json([&] { return json::parse(text).get<Value>(); });
}

template std::string to_stored(const Trial&);
template std::string to_stored(const Outcome&);
template std::string to_stored(const Genome&);
template std::string to_stored(const Search&);
template Trial from_stored(const std::string&);
template Outcome from_stored(const std::string&);
template Genome from_stored(const std::string&);
template Search from_stored(const std::string&);

std::string to_patch(const Genome& seed, const Genome& genome) {
  return json::diff(seed, genome).dump();
}

Genome from_patch(const Genome& seed, const std::string& patch) {
  return read_json([&] { return json(seed).patch(json::parse(patch)).get<Genome>(); });
}

std::vector<int> finishers(const Search& search) {
  std::vector<int> places;
  for (int i = 0; i < std::ssize(search.candidates); ++i) {
    const Outcome& outcome = search.candidates[i].outcome;
    if (outcome.failure.empty() && std::ssize(outcome.scores) > search.settings.hurdles)
      places.push_back(i);
  }
  std::ranges::stable_sort(places, is_fitter,
                           [&](int i) -> const Candidate& { return search.candidates[i]; });
  return places;
}

std::string pattern_of(const Snapshot& snapshot) {
  std::string pattern;
  for (const BlockShares& shares : snapshot.blocks)
    pattern += "sf-"[std::ranges::max_element(shares) - shares.begin()];
  return pattern;
}

}  // namespace headway::search
