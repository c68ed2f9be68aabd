#include "decode/grammar/json_schema.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <tuple>

#include "base/fail.h"
#include "base/json.h"
#include "base/words.h"
#include "decode/grammar/grammar_reader.h"
#include "decode/grammar/json_atoms.h"

namespace headway {
namespace {

constexpr int kDeepestSchema = 64;
constexpr int64_t kMostSchemaFields = 8192;
// A higher maximum is taken for this, which keeps within it too.
constexpr int64_t kLongestCount = 4096;

constexpr std::string_view kAnnotations =
    "title description default examples deprecated readOnly writeOnly $schema $id $comment $defs "
    "definitions";
constexpr std::string_view kConstraints =
    "type enum const anyOf allOf $ref properties required additionalProperties items minItems "
    "maxItems "
    "minLength maxLength minimum maximum exclusiveMinimum exclusiveMaximum";
constexpr std::string_view kJsonTypes = "object array string number integer boolean null";

bool is_among(std::string_view words, const std::string& word) {
  return std::ranges::count(words_of(words), word) > 0;
}

// A part of the schema, with its JSON pointer.
struct Subschema {
  const Json& json;
  std::string place;

  [[nodiscard]] bool has(const std::string& key) const { return json.contains(key); }
  [[nodiscard]] Subschema at(const std::string& key) const {
    return {json.at(key), fmt::format("{}/{}", place, key)};
  }
  [[nodiscard]] Subschema at(size_t i) const {
    return {json.at(i), fmt::format("{}/{}", place, i)};
  }
  [[noreturn]] void refuse_as(std::string_view why) const {
    refuse("the schema's {} {}", place, why);
  }
};

bool is_of_type(const Json& value, const std::string& type) {
  if (type == "integer")
    return value.is_number() && value.get<double>() == std::floor(value.get<double>());
  return type == value.type_name();
}

std::vector<std::string> texts_in(const Subschema& list) {
  if (list.json.is_string()) return {list.json.get<std::string>()};
  if (!list.json.is_array() ||
      !std::ranges::all_of(list.json, [](const Json& one) { return one.is_string(); }))
    list.refuse_as("must be a list of strings");
  return list.json.get<std::vector<std::string>>();
}

std::vector<std::string> types_in(const Subschema& schema) {
  if (!schema.has("type")) {
    if (schema.has("properties") || schema.has("required")) return {"object"};
    return schema.has("items") ? words_of("array") : words_of(kJsonTypes);
  }
  std::vector<std::string> types = texts_in(schema.at("type"));
  if (types.empty() || !std::ranges::all_of(types, [](const std::string& type) {
        return is_among(kJsonTypes, type);
      }))
    schema.at("type").refuse_as("must be among " + join(words_of(kJsonTypes)));
  return types;
}

// The least and the most, which is kNone if there is no limit.
std::pair<int64_t, int64_t> counts_in(const Subschema& schema, const std::string& of) {
  const auto count = [&](const std::string& key, int64_t usual) {
    if (!schema.has(key)) return usual;
    const Json& given = schema.json.at(key);
    if (!is_of_type(given, "integer") || given.get<double>() < 0)
      schema.at(key).refuse_as("must be a whole number");
    return static_cast<int64_t>(
        std::min(given.get<double>(), static_cast<double>(kLongestCount + 1)));
  };
  const int64_t least = count("min" + of, 0);
  const int64_t most = std::min(count("max" + of, Grammar::kNone), kLongestCount);
  if (least > (most == Grammar::kNone ? kLongestCount : most))
    schema.at("min" + of)
        .refuse_as(fmt::format("must be at most max{}, and at most {}", of, kLongestCount));
  return {least, most};
}

std::vector<NumberLimit> limits_in(const Subschema& schema, const std::string& included,
                                   const std::string& excluded) {
  std::vector<NumberLimit> limits;
  for (const std::string& key : {included, excluded}) {
    if (!schema.has(key)) continue;
    if (!schema.json.at(key).is_number()) schema.at(key).refuse_as("must be a number");
    limits.push_back({schema.json.at(key).get<double>(), key == excluded});
  }
  return limits;
}

// Each function gives a rule.
class SchemaCompiler {
 public:
  SchemaCompiler(const Json& root, Grammar& grammar)
      : root_(root),
        grammar_(grammar),
        space_(json_space_rule(grammar)),
        character_(json_character_rule(grammar)),
        comma_(grammar.text(",", grammar.call(space_, kDone))) {}

  int rule_of(const Subschema& schema) {
    if (schema.json == true || (schema.json.is_object() && keywords_of(schema).empty()))
      return anything();
    if (!schema.json.is_object()) schema.refuse_as("must be an object");
    if (++depth_ > kDeepestSchema) schema.refuse_as("is nested too deeply");
    const int rule = schema.has("$ref")                          ? referred(schema)
                     : schema.has("anyOf")                       ? one_of_schemas(schema, "anyOf")
                     : schema.has("allOf")                       ? one_of_schemas(schema, "allOf")
                     : schema.has("enum") || schema.has("const") ? one_of_values(schema)
                                                                 : one_of_types(schema);
    --depth_;
    return rule;
  }

 private:
  static constexpr int kDone = Grammar::kEnd;

  // Those that constrain a value.
  static std::vector<std::string> keywords_of(const Subschema& schema) {
    std::vector<std::string> keywords;
    for (const auto& item : schema.json.items()) {
      if (is_among(kAnnotations, item.key())) continue;
      if (!is_among(kConstraints, item.key()))
        refuse("the schema has '{}' at {}, which is not supported; the keywords are {}", item.key(),
               schema.place, join(words_of(kConstraints)));
      keywords.push_back(item.key());
    }
    return keywords;
  }

  static void require_alone(const Subschema& schema, const std::string& keyword,
                            std::string_view companions = {}) {
    for (const std::string& other : keywords_of(schema)) {
      if (other != keyword && !is_among(companions, other))
        refuse("the schema has '{}' beside '{}' at {}, which is not supported", other, keyword,
               schema.place);
    }
  }

  int anything() {
    if (anything_ == Grammar::kNone) {
      anything_ = grammar_.either({});
      const Json free = Json::object();
      grammar_.add_choice(anything_, one_of_types({free, "#"}));
    }
    return anything_;
  }

  int rule_under(const Subschema& schema, const std::string& key) {
    return schema.has(key) ? rule_of(schema.at(key)) : anything();
  }

  int referred(const Subschema& schema) {
    require_alone(schema, "$ref");
    const Subschema reference = schema.at("$ref");
    const std::string place = reference.json.is_string() ? reference.json.get<std::string>() : "";
    if (!place.starts_with('#'))
      reference.refuse_as("must be a place in this schema, such as #/$defs/name");
    if (const auto known = referred_.find(place); known != referred_.end()) return known->second;
    const Json* target = nullptr;
    try {
      target = &root_.at(Json::json_pointer(place.substr(1)));
    } catch (const Json::exception&) {
      reference.refuse_as(fmt::format("is {}, and there is no such place", place));
    }
    const int rule = grammar_.either({});
    referred_[place] = rule;
    grammar_.add_choice(rule, rule_of({*target, place}));
    return rule;
  }

  int one_of_schemas(const Subschema& schema, const std::string& keyword) {
    require_alone(schema, keyword);
    const Subschema list = schema.at(keyword);
    if (!list.json.is_array() || list.json.empty()) list.refuse_as("must be a list of schemas");
    if (keyword == "allOf" && list.json.size() > 1)
      list.refuse_as("has several schemas, which is not supported");
    std::vector<int> choices;
    for (size_t i = 0; i < list.json.size(); ++i) choices.push_back(rule_of(list.at(i)));
    return grammar_.either(choices);
  }

  int one_of_values(const Subschema& schema) {
    const std::string keyword = schema.has("const") ? "const" : "enum";
    // Some versions of Pydantic write both for one value.
    const bool repeats = schema.has("const") && schema.has("enum") &&
                         schema.json.at("enum") == Json::array({schema.json.at("const")});
    require_alone(schema, keyword, repeats ? "type enum" : "type");
    const Json values =
        keyword == "const" ? Json::array({schema.json.at(keyword)}) : schema.json.at(keyword);
    if (!values.is_array()) schema.at(keyword).refuse_as("must be a list");
    const std::vector<std::string> types = types_in(schema);
    std::vector<int> choices;
    for (const Json& value : values) {
      if (std::ranges::any_of(types,
                              [&](const std::string& type) { return is_of_type(value, type); }))
        choices.push_back(grammar_.text(json_text(value), kDone));
    }
    if (choices.empty()) schema.at(keyword).refuse_as("has no value of the type that is asked for");
    return grammar_.either(choices);
  }

  int one_of_types(const Subschema& schema) {
    std::vector<int> choices;
    const std::vector<std::string> listed = types_in(schema);
    for (const std::string& type : std::set(listed.begin(), listed.end())) {
      if (type == "object") choices.push_back(object(schema));
      if (type == "array") choices.push_back(array(schema));
      if (type == "string") choices.push_back(quoted_text(counts_in(schema, "Length")));
      if (type == "number" || (type == "integer" && std::ranges::count(listed, "number") == 0))
        choices.push_back(number(schema, type == "integer"));
      if (type == "boolean")
        choices.push_back(
            grammar_.either({grammar_.text("true", kDone), grammar_.text("false", kDone)}));
      if (type == "null") choices.push_back(grammar_.text("null", kDone));
    }
    return grammar_.either(choices);
  }

  int number(const Subschema& schema, bool is_integer) {
    const std::vector<NumberLimit> lower = limits_in(schema, "minimum", "exclusiveMinimum");
    const std::vector<NumberLimit> upper = limits_in(schema, "maximum", "exclusiveMaximum");
    std::optional<int>& rule = numbers_[{is_integer, lower, upper}];
    if (!rule) rule = json_number_rule(grammar_, is_integer, lower, upper);
    if (!rule) schema.refuse_as("has limits between which no number can be written");
    return *rule;
  }

  int quoted_text(std::pair<int64_t, int64_t> lengths) {
    int& rule = strings_[lengths];
    if (rule == kDone)
      rule = grammar_.text("\"", grammar_.repeat(character_, lengths.first, lengths.second,
                                                 grammar_.text("\"", kDone)));
    return rule;
  }

  // `item` so many times between brackets.
  int bracketed(std::string_view brackets, int item, int64_t least, int64_t most) {
    const int close = grammar_.text(brackets.substr(1), kDone);
    std::vector<int> choices;
    if (least == 0) choices.push_back(close);
    if (most != 0)
      choices.push_back(grammar_.repeat(item, std::max<int64_t>(least, 1), most,
                                        grammar_.call(space_, close), comma_));
    return grammar_.text(brackets.substr(0, 1), grammar_.call(space_, grammar_.either(choices)));
  }

  int array(const Subschema& schema) {
    const auto [least, most] = counts_in(schema, "Items");
    return bracketed("[]", rule_under(schema, "items"), least, most);
  }

  // What follows a key. Not a rule, unless `next` is the end.
  int after_key(int value, int next) {
    const int rest = grammar_.call(value, next);
    return grammar_.text(":", grammar_.either({rest, grammar_.text(" ", rest)}));
  }

  // It has the properties that the schema names, in their order, and others only if it names none.
  int object(const Subschema& schema) {
    const std::vector<std::string> listed =
        schema.has("required") ? texts_in(schema.at("required")) : std::vector<std::string>();
    const std::set<std::string> required(listed.begin(), listed.end());
    const bool is_closed =
        schema.has("additionalProperties") && schema.json.at("additionalProperties") == false;
    std::vector<std::pair<std::string, int>> members;
    std::set<std::string> named;
    if (schema.has("properties")) {
      const Subschema properties = schema.at("properties");
      if (!properties.json.is_object()) properties.refuse_as("must be an object");
      for (const auto& item : properties.json.items()) {
        named.insert(item.key());
        members.emplace_back(item.key(), rule_of(properties.at(item.key())));
      }
    }
    const int other = is_closed ? Grammar::kNone : rule_under(schema, "additionalProperties");
    for (const std::string& name : listed) {
      if (!named.insert(name).second) continue;
      if (is_closed)
        schema.at("required").refuse_as(fmt::format("has '{}', which is no property", name));
      members.emplace_back(name, other);
    }
    if (members.empty() && !is_closed)
      return bracketed("{}",
                       grammar_.call(quoted_text({0, Grammar::kNone}), after_key(other, kDone)), 0,
                       Grammar::kNone);

    int as_first =
        grammar_.text("}", kDone);  // of the members from here on, if none has been written
    int as_later = grammar_.call(space_, as_first);
    for (size_t i = members.size(); i-- > 0;) {
      const auto& [name, value] = members[i];
      const int member = grammar_.text(json_text(Json(name)), after_key(value, as_later));
      const int after_comma = grammar_.call(comma_, member);
      as_first = required.contains(name) ? member : grammar_.either({member, as_first});
      as_later = required.contains(name) ? after_comma : grammar_.either({after_comma, as_later});
    }
    return grammar_.text("{", grammar_.call(space_, as_first));
  }

  const Json& root_;
  Grammar& grammar_;
  int space_;
  int character_;
  int comma_;
  int anything_ = Grammar::kNone;
  // Rules that are made once, as some take thousands of states.
  std::map<std::string, int> referred_;
  std::map<std::tuple<bool, std::vector<NumberLimit>, std::vector<NumberLimit>>, std::optional<int>>
      numbers_;
  std::map<std::pair<int64_t, int64_t>, int> strings_;
  int depth_ = 0;
};

}  // namespace

std::shared_ptr<const Grammar> grammar_of_schema(const std::string& json) {
  const JsonSize size = measure_json(json);
  if (json.size() > kLongestSchema || size.depth > kDeepestSchema ||
      size.members > kMostSchemaFields) {
    refuse("a schema may have {} KiB and {} fields, nested {} deep", kLongestSchema >> 10U,
           kMostSchemaFields, kDeepestSchema);
  }
  Json root;
  try {
    root = Json::parse(json);
  } catch (const Json::exception& error) {
    refuse("the schema is not valid JSON: {}", error.what());
  }
  const auto grammar = std::make_shared<Grammar>();
  grammar->start = SchemaCompiler(root, *grammar).rule_of({root, "#"});
  const GrammarReader trial(grammar);  // throws now on what would fail at the first token
  return grammar;
}

}  // namespace headway
