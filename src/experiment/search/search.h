// Searching for a better architecture, from text files to best.arch (docs/searching.md).
#pragma once

#include "experiment/search/record.h"
#include "experiment/search/workers/workers.h"
#include "train/train.h"

namespace headway::search {

constexpr double kDefaultSearchSeconds = 1800;

struct SearchOptions : SearchSettings {
  TrainRequest train{};              // its time is that of the whole search
  std::string method = "evolution";  // "random" or "par"
};

class SearchObserver : public TrainObserver {
 public:
  // Called about ten times a second.
  virtual void advanced(const Search& /*search*/) {}
};

// The threads that a new search's budget is on.
int threads_of_budget(const SearchOptions& options, const Workers& workers);

// Starts, resumes or extends the search in the options' folder, which the workers must serve.
// `backend` has those threads. The search is not `finished` after an interrupt.
Search run_search(const SearchOptions& options, Backend& backend, Workers& workers,
                  SearchObserver& observer);

// Takes no lock, so the search may be running.
Search load_search(const fs::path& folder);

}  // namespace headway::search
