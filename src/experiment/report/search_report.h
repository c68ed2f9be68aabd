// A search, finished or not: for the terminal, for other programs, and as a page.
#pragma once

#include "experiment/compare/analysis.h"
#include "experiment/report/tables.h"
#include "experiment/search/record.h"

namespace headway {

struct SearchReport {
  struct Confirmation {
    std::string name;
    Race race;
    Analysis analysis;
  };

  fs::path folder;
  search::Search search;
  std::vector<Confirmation> races;
};

SearchReport report_of(const fs::path& folder, search::Search search);

// The live view: one line, and a few more for a terminal.
std::string search_headline(const search::Search& search);
std::vector<std::string> search_details(const search::Search& search);

std::string search_text(const SearchReport& report);
std::string search_json(const SearchReport& report);
std::string search_page(const SearchReport& report);

// The page and the JSON, and the files of each race.
void write_search_files(const SearchReport& report);

// The parts that those share.

// How many candidates failed, by the kind of failure.
std::map<std::string, int> count_failures(const search::Search& search);
// How many were scored at each hurdle, and at the end.
std::vector<int> count_survivors(const search::Search& search);
// From the seed to the winner, or until there is one, to the champion.
std::vector<int> lineage_of(const search::Search& search);
std::string describe_effort(const search::Search& search);
// These two have only their header if there is nothing to show.
Table worth_table(const search::Search& search);
Table spaces_table(const search::Search& search);
// Empty unless the winner is faster.
std::string describe_repayment(const search::Search& search);
Table standings_of(const SearchReport::Confirmation& confirmation);

}  // namespace headway
