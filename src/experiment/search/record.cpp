#include "experiment/search/record.h"

#include <algorithm>

#include "base/fail.h"
#include "base/json.h"

namespace headway::search {

// Those with defaults have gained fields since version 1.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Hurdle, share, bar)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StepCharge, share, added)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Trial, architecture, seed, rate, seconds, yardstick, deadline,
                                   scored_tokens, unseen, hurdles, probe, supernet, threads, charge,
                                   only_times, yardstick_threads)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Snapshot, done, blocks)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Outcome, failure, scores, loss, steps, step_seconds,
                                                count_seconds, yardstick, token_seconds,
                                                busy_seconds, history, ended)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Instruction, name, form, inputs, constant, dimension, branches,
                                   fixed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Subprogram, name, parameters, arguments, arity, is_block,
                                   instructions, names_made)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Genome, subprograms, constants, dimensions, layers,
                                                heads, counts, weights, stem)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Range, name, values, ordered)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Part, name, text)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Choices, ranges, parts)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Design, parts, settings)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Candidate, space, champion, design)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(SearchConfig, method, seed, presets, train_flags,
                                                seconds, proxy_seconds, threads, confirmation_runs,
                                                seeds, earlier_entrants, rate, spaces, vocabularies,
                                                random_start, tunes_rate, population, tournament,
                                                hurdles, fewest_parameters, most_parameters,
                                                limits_count_tables, penalties, attention_latency,
                                                feed_forward_latency, yardstick, step_seconds,
                                                token_seconds, charge, noise, doubling)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Supernet, penalty, outcome)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Worth, change, loss_without)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Findings, file, difference, summary, winner,
                                                speedup, low, high, verdict, pruned, kept,
                                                unweighed, doubling, races)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(SearchState, phase, explored, raced, finished,
                                                seconds, worker_seconds, busy_seconds, refused,
                                                repeated, champions, retests, supernets, findings)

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
template std::string to_stored(const Choices&);
template std::string to_stored(const Candidate&);
template Choices from_stored(const std::string&);
template Candidate from_stored(const std::string&);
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

bool has_finished(const Search& search, const Candidate& candidate) {
  const Outcome& outcome = candidate.outcome;
  return outcome.failure.empty() && std::ssize(outcome.scores) > search.settings.hurdles;
}

std::vector<int> finishers(const Search& search) {
  std::vector<int> places;
  for (int i = 0; i < std::ssize(search.candidates); ++i) {
    if (has_finished(search, search.candidates[i])) places.push_back(i);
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
