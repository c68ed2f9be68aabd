// The parts of a self-contained HTML page. Every text that goes in is escaped.
#pragma once

#include <string>
#include <vector>

#include "experiment/report/tables.h"

namespace headway::html {

std::string escape(std::string_view text);

// `body` is HTML.
std::string page(const std::string& title, const std::string& body);
std::string paragraph(const std::string& text, const char* kind = "");
std::string table(const Table& table);
// Lines that start with + and - are coloured.
std::string difference(const std::string& code);
std::string folded_code(const std::string& summary, const std::string& code);

}  // namespace headway::html
