// Searching for a better architecture, from text files to best.arch (docs/searching.md).
#pragma once

#include "experiment/search/record.h"
#include "experiment/search/workers.h"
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

// Starts, resumes or extends the search in the options' folder, which the workers must serve.
// `backend` is like a worker's. The search is not `finished` after an interrupt.
Search run_search(const SearchOptions& options, const Backend& backend, Workers& workers,
                  SearchObserver& observer);

// Takes no lock, so the search may be running.
Search load_search(const fs::path& folder);

}  // namespace headway::search
