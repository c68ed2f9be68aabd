// Telling what a race, a search or a report wrote from what a user put beside it.
#pragma once

#include "base/files.h"

namespace headway {

constexpr std::string_view kPageStart = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
)";

// Throws if there is such a file, and it does not start so.
void check_own_page(const fs::path& file);

// Of a run's, a race's or a seed's folder, or a race's folder of runs. A folder goes once it is
// empty.
void remove_own_files(const fs::path& folder);

}  // namespace headway
