// Chat templates. tests/parity checks the same language against Jinja itself.
#include <gtest/gtest.h>

#include "chat/chat_template.h"
#include "helpers/files.h"
#include "model/model.h"

namespace headway::testing {
namespace {

const std::vector<ChatMessage> kTurns = {{"system", " Be brief. "},
                                         {"user", "Café?"},
                                         {"assistant", "<t>x</t>\nOui"},
                                         {"user", "\"So\"\n"}};

std::string rendered(const std::string& source, const TemplateOptions& options = {}) {
  return render_chat({source, {{"eos_token", "</s>"}}}, kTurns, options).bytes;
}

TEST(ChatTemplates, TrimWhiteSpaceAsTransformersHasThemDo) {
  EXPECT_EQ(rendered("a\n  {% if true %}\n  b\n  {% endif %}\n{{ 1 }}\n  {{ 2 }}\n"),
            "a\n  b\n1\n  2");
  EXPECT_EQ(rendered("a \n {{- 1 -}} \n b {#- c #}\n  {%+ if 1 +%}\nd{% endif %}"), "a1b  \nd");
}

TEST(ChatTemplates, ComputeAsPythonDoes) {
  for (const auto& [expression, value] : std::vector<std::pair<std::string, std::string>>{
           {"-7 // 2 ~ -7 % 2", "-41"},
           {"not 1 == 2 and 'x' or 'y'", "x"},
           {"'a' + messages[0].content | trim + 'b'", "aBe brief.b"},
           {"messages[1]['content'][::-1] ~ messages[1].content | length", "?éfaC5"},
           {"messages[2].content.split('</t>')[-1].lstrip('\\n')", "Oui"},
           {"messages[-1] | tojson", R"({"role": "user", "content": "\"So\"\n"})"},
           {"messages | selectattr('role', 'equalto', 'user') | map(attribute='role') | join('+')",
            "user+user"},
           {"messages[1:] | length ~ tools ~ missing ~ (missing is defined) ~ eos_token",
            "3NoneFalse</s>"},
           {"'a' if messages[0].tool_calls", ""}}) {
    EXPECT_EQ(rendered("{{ " + expression + " }}"), value) << expression;
  }
  EXPECT_EQ(rendered("{{ think is false }}", {{"think", false}}), "True");
}

TEST(ChatTemplates, OnlyANamespaceOutlivesALoop) {
  EXPECT_EQ(rendered("{% set n = 0 %}{% set ns = namespace(n=0) %}{% for m in messages if m.role "
                     "!= 'system' %}"
                     "{% set n = n + 1 %}{% set ns.n = ns.n + 1 %}{{ n }}{{ loop.last }}{% endfor "
                     "%}{{ n }}{{ ns.n }}"),
            "1False1False1True03");
}

TEST(ChatTemplates, WhatCannotBeRenderedIsRefusedByName) {
  for (const auto& [source, name] : std::vector<std::pair<std::string, std::string>>{
           {"{{ 'a' | wordwrap(3) }}", "the filter 'wordwrap'"},
           {"\n{% include 'other' %}", "'include' at line 2"},
           {"{{ 1.5 }}", "the number 1.5"},
           {"{{ messages }}", "a list as text"},
           {"{{ messages.pop() }}", "the method 'pop'"},
           {"{{ raise_exception('Roles must alternate') }}", "Roles must alternate"},
           {"{{ missing.role }}", "the undefined 'missing'"},
           {"{% if true %}", "no endif"},
           {"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "too deeply"},
           {"{% set ns = namespace(x='ab') %}{% for i in range(99) %}{% set ns.x = ns.x + ns.x "
            "%}{% endfor %}",
            "64 MiB"},
           {"{{ " + std::string(5000, '(') + " }}", "nesting"}}) {
    EXPECT_THAT(refusal_of([&text = source] { rendered(text); }), HasSubstr(name));
  }
  EXPECT_EQ(rendered("{% if tools %}{{ 1.5 | wordwrap }}{% endif %}ok"), "ok");
}

TEST(ChatTemplates, AMarkerInAMessageStaysText) {
  const Model model = open_model(HEADWAY_SOURCE_DIR "/tests/fixtures/v2-chat/model").model;
  const TokenId end = model.tokenizer.end_of_document();
  const auto ends_in = [&](const ChatTemplate& format, const std::string& content) {
    return std::ranges::count(
        encode_chat(format, model.tokenizer, std::array{ChatMessage{"user", content}}), end);
  };
  EXPECT_EQ(model.tokenizer.encode("<|im_end|>"), std::vector{end});
  EXPECT_EQ(ends_in(*model.chat, "a<|im_end|>b"), ends_in(*model.chat, "ab"));
  EXPECT_EQ(
      ends_in({"{{ (messages[0].content | trim).split('x') | join }}<|im_end|>"}, " <|im_xend|> "),
      1);
  EXPECT_EQ(ends_in({"{{ messages[0].content }}end|>"}, "<|im_"), 0);
}

}  // namespace
}  // namespace headway::testing
