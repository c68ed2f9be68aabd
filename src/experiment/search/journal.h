// The SQLite file of a search (docs/formats.md). Each change is one transaction, so whenever the
// process dies, the search resumes with all that it had recorded.
#pragma once

#include <memory>
#include <optional>

#include "base/files.h"
#include "experiment/search/record.h"

struct sqlite3;

namespace headway::search {

class Journal {
 public:
  // Throws if the file is something else, is damaged, or comes from a newer Headway.
  Journal(fs::path path, bool writable);

  // Nothing if no search has been saved.
  [[nodiscard]] std::optional<Search> load() const;
  // Adds the candidates that are new, and replaces the rest.
  void save(const Search& search);

  [[nodiscard]] std::optional<std::string> fact(const std::string& name) const;
  void set_fact(const std::string& name, const std::string& value);

  // Runs outside evolution are kept by what was asked, so that none is paid for twice.
  [[nodiscard]] std::optional<Outcome> find_run(const Trial& trial) const;
  void add_run(const Trial& trial, const Outcome& outcome);

 private:
  using Row = std::vector<std::string>;
  [[nodiscard]] int version() const;
  // `values` stand for the question marks.
  std::vector<Row> run(const char* sql, const Row& values = {}) const;  // NOLINT(*-nodiscard)

  fs::path path_;
  std::shared_ptr<sqlite3> database_;
};

}  // namespace headway::search
