#include "experiment/search/journal.h"

#include <sqlite3.h>

#include "base/fail.h"
#include "base/hash.h"
#include "experiment/search/record.h"

namespace headway::search {
namespace {

constexpr int kJournalVersion = 2;
constexpr int kApplicationId = 0x48645779;  // "HdWy"
constexpr int kLockWaitMilliseconds = 60'000;

}  // namespace

Journal::Journal(fs::path path, bool writable) : path_(std::move(path)) {
  // Even a reader must be able to undo the half-made change of a search that was killed.
  sqlite3* opened = nullptr;
  const int status = sqlite3_open_v2(
      path_.c_str(), &opened, SQLITE_OPEN_READWRITE | (writable ? SQLITE_OPEN_CREATE : 0), nullptr);
  database_.reset(opened, sqlite3_close);
  if (status != SQLITE_OK) refuse("cannot open {}: {}", path_.string(), sqlite3_errstr(status));
  sqlite3_busy_timeout(opened, kLockWaitMilliseconds);

  if (run("SELECT name FROM sqlite_master").empty()) {
    if (!writable) refuse("{} holds no search", path_.string());
    run("BEGIN");
    run(fmt::format("PRAGMA application_id = {}", kApplicationId).c_str());
    run(fmt::format("PRAGMA user_version = {}", kJournalVersion).c_str());
    run("CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL)");
    run("CREATE TABLE runs (request TEXT PRIMARY KEY, outcome TEXT NOT NULL)");
    run("CREATE TABLE candidates (id INTEGER PRIMARY KEY, parent INTEGER NOT NULL, mutation TEXT "
        "NOT NULL, hash TEXT NOT NULL UNIQUE, genome TEXT NOT NULL, parameters INTEGER NOT NULL, "
        "seconds REAL NOT NULL, outcome TEXT NOT NULL, origin TEXT NOT NULL)");
    run("COMMIT");
  }
  if (std::stoi(run("PRAGMA application_id")[0][0]) != kApplicationId)
    refuse("{} is not the journal of a search", path_.string());
  if (version() > kJournalVersion) {
    refuse("{} has format version {}, and this Headway reads up to {}; use a newer one",
           path_.string(), version(), kJournalVersion);
  }
}

std::vector<Journal::Row> Journal::run(const char* sql, const Row& values) const {
  sqlite3_stmt* statement = nullptr;
  int status = sqlite3_prepare_v2(database_.get(), sql, -1, &statement, nullptr);
  const std::shared_ptr<sqlite3_stmt> owner(statement, sqlite3_finalize);
  for (int i = 0; i < std::ssize(values) && status == SQLITE_OK; ++i)
    status = sqlite3_bind_text(statement, i + 1, values[i].c_str(), -1, SQLITE_STATIC);
  std::vector<Row> rows;
  if (status == SQLITE_OK) status = sqlite3_step(statement);
  for (; status == SQLITE_ROW; status = sqlite3_step(statement)) {
    Row& row = rows.emplace_back();
    for (int i = 0; i < sqlite3_column_count(statement); ++i) {
      const auto* const text = reinterpret_cast<const char*>(sqlite3_column_text(statement, i));
      row.emplace_back(text != nullptr ? text : "");
    }
  }
  if (status == SQLITE_DONE) return rows;
  const std::string reason = sqlite3_errmsg(database_.get());
  if (status == SQLITE_CORRUPT || status == SQLITE_NOTADB || status == SQLITE_ERROR)
    refuse("{} is damaged: {}", path_.string(), reason);
  fail("cannot use {}: {}", path_.string(), reason);
}

int Journal::version() const { return std::stoi(run("PRAGMA user_version")[0][0]); }

std::optional<Search> Journal::load() const {
  const std::optional<std::string> state = fact("state");
  if (!state) return std::nullopt;
  auto search = from_stored<Search>(*state);
  const auto number = [&](const std::string& text, double most = 1e15) {
    const double value = std::strtod(text.c_str(), nullptr);
    if (!(std::abs(value) <= most)) refuse("{} is damaged: it holds {}", path_.string(), text);
    return value;
  };
  // Version 1 chose its winner only while confirming, so that is still to do.
  if (version() == 1) {
    search.explored = search.finished;
    search.raced = !search.findings.races.empty();
  }
  const std::string query = fmt::format(
      "SELECT id, parent + 0, mutation, hash, genome, parameters + 0, seconds + 0, outcome, {} "
      "FROM "
      "candidates ORDER BY id",
      version() == 1 ? "'{}'" : "origin");
  for (const Row& row : run(query.c_str())) {
    const int64_t id = std::ssize(search.candidates);
    const auto origin = from_stored<Candidate>(row[8]);
    const Candidate& added = search.candidates.emplace_back(
        Candidate{static_cast<int>(number(row[1], 1e9)), row[2], row[3], row[4],
                  static_cast<int64_t>(number(row[5])), number(row[6]),
                  from_stored<Outcome>(row[7]), origin.space, origin.champion, origin.design});
    if (row[0] != std::to_string(id) || added.parent < -1 || added.parent >= id ||
        std::ranges::count(search.champions, added.champion) == 0 || added.champion > id ||
        std::ssize(added.outcome.scores) > search.settings.hurdles + 1 ||
        (added.outcome.failure.empty() && added.outcome.scores.empty()))
      refuse("{} is damaged at candidate {}", path_.string(), id);
  }
  if (search.findings.winner < 0 ||
      search.findings.winner >= std::max<int64_t>(std::ssize(search.candidates), 1))
    refuse("{} is damaged: its winner is not among its candidates", path_.string());
  const auto is_scored = [&](int i) {
    return i >= 0 && i < std::ssize(search.candidates) &&
           has_finished(search, search.candidates[i]);
  };
  if (search.champions.empty() || search.champions[0] != 0 ||
      !std::all_of(search.champions.begin() + 1, search.champions.end(), is_scored) ||
      !std::ranges::all_of(search.retests, [&](const auto& one) { return is_scored(one.first); }))
    refuse("{} is damaged: a champion is not among its candidates", path_.string());
  return search;
}

void Journal::save(const Search& search) {
  run("BEGIN IMMEDIATE");
  if (version() == 1) {
    run("ALTER TABLE candidates ADD COLUMN origin TEXT NOT NULL DEFAULT '{}'");
    run("PRAGMA user_version = 2");
  }
  for (size_t id = std::stoul(run("SELECT coalesce(max(id) + 1, 0) FROM candidates")[0][0]);
       id < search.candidates.size(); ++id) {
    const Candidate& c = search.candidates[id];
    run("INSERT INTO candidates VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        {std::to_string(id), std::to_string(c.parent), c.mutation, c.hash, c.genome,
         std::to_string(c.parameters), fmt::format("{:.3f}", c.seconds), to_stored(c.outcome),
         to_stored(c)});
  }
  set_fact("state", to_stored(search));
  run("COMMIT");
}

std::optional<std::string> Journal::fact(const std::string& name) const {
  const std::vector<Row> rows = run("SELECT value FROM facts WHERE name = ?", {name});
  return rows.empty() ? std::nullopt : std::optional(rows[0][0]);
}

void Journal::set_fact(const std::string& name, const std::string& value) {
  run("INSERT OR REPLACE INTO facts VALUES (?, ?)", {name, value});
}

std::optional<Outcome> Journal::find_run(const Trial& trial) const {
  const std::vector<Row> rows =
      run("SELECT outcome FROM runs WHERE request = ?", {hash_hex(to_stored(trial))});
  return rows.empty() ? std::nullopt : std::optional(from_stored<Outcome>(rows[0][0]));
}

void Journal::add_run(const Trial& trial, const Outcome& outcome) {
  run("INSERT OR REPLACE INTO runs VALUES (?, ?)",
      {hash_hex(to_stored(trial)), to_stored(outcome)});
}

}  // namespace headway::search
