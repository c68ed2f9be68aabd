// JSON schemas as grammars. tests/python has a validator judge what a model writes with them.
#include <gtest/gtest.h>

#include "base/json.h"
#include "decode/grammar/grammar_reader.h"
#include "decode/grammar/json_schema.h"
#include "helpers/files.h"

namespace headway::testing {
namespace {

bool fits_grammar(const std::shared_ptr<const Grammar>& grammar, const std::string& text) {
  GrammarReader reader(grammar);
  if (!reader.allows(text)) return false;
  reader.read(text);
  return reader.may_end();
}

void expect_texts(const std::string& schema, const std::vector<std::string>& good,
                  const std::vector<std::string>& bad) {
  const std::shared_ptr<const Grammar> grammar = grammar_of_schema(schema);
  for (const std::string& text : good)
    EXPECT_TRUE(fits_grammar(grammar, text)) << schema << " " << text;
  for (const std::string& text : bad)
    EXPECT_FALSE(fits_grammar(grammar, text)) << schema << " " << text;
}

TEST(Schemas, AllowOnlyJson) {
  expect_texts("{}", {"null", "-0.5e+3", "[1, [true], {}]", "{\n  \"a\": \"é\\u00e9\\n\"\n}"},
               {"", "01", "1.", "[1,]", "{\"a\"}", "\"\n\"", R"("\x")", R"("\ud800")",
                "\"\xC0\x80\"", "nul", "1 "});
}

TEST(Schemas, AnObjectHasItsRequiredPropertiesInOrder) {
  expect_texts(
      R"({"properties": {"a": {"type": "null"}, "b": {"enum": ["x", 1]}, "c": {"const": []}}, "required": ["b"]})",
      {R"({"b":1})", R"({"a": null, "b": "x"})", R"({"b": 1,"c": []})"},
      {"{}", R"({"a": null})", R"({"b": 2})", R"({,"b": 1})", R"({"b": 1, "d": 1})",
       R"({"b": 1, "b": 1})"});
  expect_texts(R"({"type": "object", "additionalProperties": {"type": "boolean"}})",
               {"{}", R"({"k": true, "l": false})"}, {R"({"k": 1})"});
}

TEST(Schemas, LengthsCountCharactersAndItems) {
  expect_texts(R"({"type": "string", "minLength": 2, "maxLength": 3})", {"\"日本\"", R"("a\nb")"},
               {"\"日\"", "\"abcd\""});
  expect_texts(R"({"items": {"type": "integer"}, "minItems": 2})", {"[1,2]", "[1, 2, 3, 4]"},
               {"[]", "[1]", "[1, 2.5]"});
  expect_texts(R"({"type": "array", "maxItems": 1})", {"[]", "[[1, 2]]"}, {"[1, 2]"});
}

TEST(Schemas, NumbersKeepWithinTheirLimits) {
  const auto whole =
      grammar_of_schema(R"({"type": "integer", "minimum": -17, "exclusiveMaximum": 203})");
  const auto real =
      grammar_of_schema(R"({"type": "number", "exclusiveMinimum": 0.1, "maximum": 10.25})");
  for (int i = -50; i<1100; i += i> 250 && i < 950 ? 50 : 1) {
    EXPECT_EQ(fits_grammar(whole, std::to_string(i)), i >= -17 && i < 203) << i;
    EXPECT_EQ(fits_grammar(real, Json(i / 100.0).dump()), i > 10 && i <= 1025) << i;
  }
  EXPECT_TRUE(fits_grammar(real, "10"));
  EXPECT_FALSE(fits_grammar(real, "0"));
}

TEST(Schemas, MayHaveManyProperties) {
  Json schema;
  for (int i = 0; i < 400; ++i)
    schema["properties"][std::to_string(i)] = {{"type", i % 2 == 0 ? "integer" : "string"},
                                               {"maxLength", 65535}};
  expect_texts(schema.dump(), {R"({"8": 1, "399": "a"})"}, {R"({"9": 1})"});
}

TEST(Schemas, MayReferToThemselves) {
  expect_texts(
      R"({"$ref": "#/$defs/tree", "$defs": {"tree": {"anyOf": [{"type": "null"}, {"items": {"$ref": "#/$defs/tree"}}]}}})",
      {"null", "[[null, []], null]"}, {"[[1]]", "[[]"});
}

TEST(Schemas, WhatCannotBeKeptToIsRefusedByName) {
  for (const auto& [schema, name] : std::vector<std::pair<std::string, std::string>>{
           {R"({"properties": {"day": {"type": "string", "pattern": "a"}}})",
            "'pattern' at #/properties/day"},
           {R"({"oneOf": [{}]})", "'oneOf'"},
           {R"({"enum": ["a"], "minLength": 2})", "'minLength' beside 'enum'"},
           {R"({"type": "integer", "minimum": 1.2, "maximum": 1.8})", "no number"},
           {R"({"type": "text"})", "#/type"},
           {R"({"$ref": "other.json"})", "#/$ref"},
           {R"({"$ref": "#"})", "no JSON fits"},
           {"{", "not valid JSON"}}) {
    EXPECT_THAT(refusal_of([&text = schema] { grammar_of_schema(text); }), HasSubstr(name));
  }
}

}  // namespace
}  // namespace headway::testing
