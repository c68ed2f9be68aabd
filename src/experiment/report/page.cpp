#include "experiment/report/page.h"

#include <sstream>

#include "base/fail.h"
#include "base/unicode.h"
#include "experiment/compare/own_files.h"

namespace headway::html {
namespace {

constexpr const char* kStyle = R"(
:root { color-scheme: light dark; --ink: #1c2128; --soft: #5b6570; --rule: #dde1e6; --paper: #fff; --warn: #fff4d6;
  --c0: #57606a; --c1: #0969da; --c2: #d1580f; --c3: #1a7f37; --c4: #8250df; --c5: #cf222e; --c6: #0b8a94;
  --c7: #bf3989; --c8: #9a6700; --c9: #6b7d00 }
@media (prefers-color-scheme: dark) { :root { --ink: #e3e8ee; --soft: #9aa5b1; --rule: #333b44; --paper: #12161b;
  --warn: #3b3012; --c0: #aab4bf; --c1: #58a6ff; --c2: #f0883e; --c3: #56d364; --c4: #bc8cff; --c5: #ff7b72;
  --c6: #39c5cf; --c7: #f778ba; --c8: #e3b341; --c9: #b5cc3f } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper); max-width: 66rem;
  margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem; margin-bottom: .2rem } h2 { font-size: 1.1rem; margin: 1.8rem 0 .4rem }
.soft { color: var(--soft); margin: .4rem 0 } .warning { background: var(--warn); padding: .5rem .8rem; border-radius: 4px }
.conclusion { font-size: 1.15rem; font-weight: 600 }
.scroll, pre { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .25rem 1.3rem .25rem 0; border-bottom: 1px solid var(--rule); white-space: nowrap }
th { color: var(--soft); font-weight: 500 }
.charts { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(26rem, 100%), 1fr)); gap: 0 2rem }
svg { width: 100%; max-width: 36rem; font-size: 12px } svg text { fill: var(--soft) } .grid { stroke: var(--rule) }
.key span { margin-right: 1rem; display: inline-block } summary { cursor: pointer } pre { font-size: 13px }
.wrapped td:last-child { white-space: normal } .matrix td { text-align: right; padding: .25rem .6rem } .matrix th { padding: .25rem .6rem }
ins, del { text-decoration: none } ins { color: var(--c3) } del { color: var(--c5) }
)";

}  // namespace

std::string escape(std::string_view text) {
  std::string escaped;
  for (const char c : replace_invalid_utf8(text)) {
    const bool special = std::string_view("<>&\"'").find(c) != std::string_view::npos;
    escaped += special ? fmt::format("&#{};", int{c}) : std::string(1, c);
  }
  return escaped;
}

std::string page(const std::string& title, const std::string& body) {
  return fmt::format("{0}<title>{1}</title>\n<style>{2}</style>\n<h1>{1}</h1>\n{3}</html>\n",
                     kPageStart, escape(title), kStyle, body);
}

std::string paragraph(const std::string& text, const char* kind) {
  return text.empty() ? "" : fmt::format("<p class=\"{}\">{}</p>\n", kind, escape(text));
}

std::string table(const Table& table) {
  std::string rows;
  for (const std::vector<std::string>& row : table.rows) {
    const char* const tag = rows.empty() ? "th" : "td";
    rows += "<tr>";
    for (const std::string& cell : row) rows += fmt::format("<{0}>{1}</{0}>", tag, escape(cell));
    rows += "</tr>\n";
  }
  return fmt::format("<h2>{}</h2>\n<div class=\"scroll\"><table>\n{}</table></div>\n{}",
                     escape(table.title), rows, paragraph(table.caption, "soft"));
}

std::string difference(const std::string& code) {
  std::string lines;
  std::istringstream stream(code);
  for (std::string line; std::getline(stream, line);) {
    const char* const kind = line.starts_with('+') ? "ins" : line.starts_with('-') ? "del" : "span";
    lines += fmt::format("<{0}>{1}</{0}>\n", kind, escape(line));
  }
  return "<pre>" + lines + "</pre>\n";
}

std::string folded_code(const std::string& summary, const std::string& code) {
  return fmt::format("<details><summary>{}</summary><pre>{}</pre></details>\n", escape(summary),
                     escape(code));
}

}  // namespace headway::html
