#include "model/formats/tokenizer_steps.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/words.h"

namespace headway::importer {
namespace {

using nlohmann::json;

// Padding and truncation happen only if a caller asks for them.
constexpr Keys kTokenizerFile = {
    .honoured = "added_tokens normalizer pre_tokenizer model post_processor decoder",
    .inert = "version padding truncation"};

constexpr Keys kTokenizerSettings = {
    .honoured = "tokenizer_class added_tokens_decoder truncation_side",
    // Where it came from; how a caller's batches are padded and cut; and the template of a chat,
    // which no prompt is put through.
    .inert =
        "name_or_path _name_or_path _commit_hash transformers_version backend is_local "
        "local_files_only use_fast from_slow processor_class tokenizer_file full_tokenizer_file "
        "vocab_file merges_file special_tokens_map_file model_max_length max_len max_length stride "
        "truncation truncation_strategy padding padding_side pad_to_multiple_of pad_token_type_id "
        "model_input_names trim_offsets chat_template",
    .fixed = R"({"split_special_tokens": false})"};

struct Method {
  std::string_view name;
  std::string_view classes;
  std::string_view type;  // of its model
  Keys model;
  Keys settings;
};

constexpr std::array<Method, 3> kMethods = {
    {{"byte-pairs",
      "GPT2Tokenizer",
      "BPE",
      // Every byte has a token, so nothing is unknown.
      {"type vocab merges", "unk_token fuse_unk byte_fallback", R"({"dropout": 0})"},
      // transformers does not clean up the text of byte pairs.
      {"", "clean_up_tokenization_spaces", R"({"errors": "replace"})"}},
     {"word-pieces",
      "BertTokenizer DistilBertTokenizer",
      "WordPiece",
      {"type vocab unk_token", "",
       R"({"continuing_subword_prefix": "##", "max_input_chars_per_word": 100})"},
      // An encoder's ids are never turned back into text.
      {"do_lower_case strip_accents tokenize_chinese_chars",
       "clean_up_tokenization_spaces add_prefix_space",
       R"({"do_basic_tokenize": true, "clean_text": true, "wordpieces_prefix": "##"})"}},
     {"unigram",
      "T5Tokenizer",
      "Unigram",
      {"type vocab unk_id"},
      // Only the tokenizer that reads spiece.model has a legacy behaviour.
      {"extra_ids clean_up_tokenization_spaces", "legacy",
       R"({"add_prefix_space": true, "add_eos_token": true})"}}}};

// These do just what tokenizer.json says. The others take some settings from tokenizer_config.json.
constexpr std::string_view kPlainClasses = "PreTrainedTokenizer TokenizersBackend";

struct Step {
  std::string_view method;
  std::string_view stage;
  std::string_view type;
  Keys keys{};
  bool needed = false;
};

constexpr Keys kMetaspace = {.fixed = R"({"replacement": "▁", "str_rep": "▁",
    "add_prefix_space": true, "prepend_scheme": "always", "split": true})"};
constexpr Keys kOffsetsOnly = {.inert = "add_prefix_space trim_offsets use_regex"};
constexpr Keys kTemplate = {"single pair special_tokens"};

constexpr std::array<Step, 16> kSteps = {
    {{"byte-pairs",
      "pre_tokenizer",
      "ByteLevel",
      {"", "trim_offsets", R"({"use_regex": true})"},
      true},
     {"byte-pairs", "post_processor", "ByteLevel", kOffsetsOnly},
     {"byte-pairs", "post_processor", "TemplateProcessing", kTemplate},
     {"byte-pairs", "decoder", "ByteLevel", kOffsetsOnly},
     {"word-pieces",
      "normalizer",
      "BertNormalizer",
      {"lowercase strip_accents handle_chinese_chars", "", R"({"clean_text": true})"},
      true},
     {"word-pieces", "pre_tokenizer", "BertPreTokenizer", {}, true},
     {"word-pieces", "post_processor", "TemplateProcessing", kTemplate},
     {"word-pieces", "post_processor", "BertProcessing", {"cls sep"}},
     {"word-pieces", "decoder", "WordPiece", {"", "prefix cleanup"}},
     {"unigram", "normalizer", "Precompiled", {"precompiled_charsmap"}},
     // Text is cut at white space, so these two change nothing.
     {"unigram", "normalizer", "Replace", {"content", "", R"({"pattern": {"Regex": " {2,}"}})"}},
     {"unigram", "normalizer", "Strip", {"", "strip_left strip_right"}},
     {"unigram", "pre_tokenizer", "WhitespaceSplit"},
     {"unigram", "pre_tokenizer", "Metaspace", kMetaspace, true},
     {"unigram", "post_processor", "TemplateProcessing", kTemplate},
     {"unigram", "decoder", "Metaspace", kMetaspace}}};

const Method& method_named(std::string_view name) {
  return *std::ranges::find(kMethods, name, &Method::name);
}

std::string class_of(const Config& file) {
  return replace_all(file.text("tokenizer_class", ""), "Fast", "");
}

// Whether there is one or a sequence.
void add_steps(const Config& step, std::vector<Config>& steps) {
  if (step.at("type") != "Sequence") {
    if (!step.all().empty()) steps.push_back(step);
    return;
  }
  step.check({{"type normalizers pretokenizers processors decoders"}});
  for (const char* key : {"normalizers", "pretokenizers", "processors", "decoders"}) {
    for (const Config& part : step.parts(key)) add_steps(part, steps);
  }
}

// A stage that the file does not mention is as the family has it.
std::vector<Config> checked_steps(const Config& whole, std::string_view method) {
  std::vector<Config> all;
  for (const char* stage : {"normalizer", "pre_tokenizer", "post_processor", "decoder"}) {
    std::vector<Config> steps;
    add_steps(whole.part(stage), steps);
    const auto is_here = [&](const Step& step) {
      return step.method == method && step.stage == stage;
    };
    for (const Config& step : steps) {
      const auto* const known = std::ranges::find_if(kSteps, [&](const Step& each) {
        return is_here(each) && each.type == step.text("type", "");
      });
      if (known == kSteps.end()) step.refuse_setting("type");
      step.check({{"type"}, known->keys});
      all.push_back(step);
    }
    for (const Step& wanted : kSteps) {
      const auto is_it = [&](const Config& step) { return step.text("type", "") == wanted.type; };
      if (is_here(wanted) && wanted.needed && whole.all().contains(stage) &&
          std::ranges::none_of(steps, is_it))
        whole.refuse_setting(stage, fmt::format("it must have a step {}", wanted.type));
    }
  }
  return all;
}

// Such as "101 A 102 B:1 102:1": the ids and texts in turn, with their segments if `segments`.
std::string layout_of(const Config& step, const std::string& key, bool segments) {
  std::vector<std::string> words;
  for (const Config& item : step.parts(key)) {
    const Config part = item.part(item.has("Sequence") ? "Sequence" : "SpecialToken");
    const std::string name = part.text("id", "");
    const json ids = step.part("special_tokens").part(name).at("ids");
    words.push_back(item.has("Sequence") ? name : (ids.size() == 1 ? ids.front() : ids).dump());
    if (segments && part.has("type_id") && part.at("type_id") != 0)
      words.back() += ":" + part.at("type_id").dump();
  }
  return join(words, " ");
}

// Headway itself puts these tokens round a text, so the template must agree.
void check_template(const Config& step, const Vocabulary& vocabulary) {
  const bool is_bert = vocabulary.method == "word-pieces";
  const auto require = [&](const char* key, const std::string& layout) {
    if (step.has(key) && layout_of(step, key, is_bert) != layout)
      step.refuse_setting(key, fmt::format("Headway lays out the ids as '{}'", layout));
  };
  require("single", is_bert ? fmt::format("{} A {}", vocabulary.start, vocabulary.end)
                    : vocabulary.method == "unigram" ? fmt::format("A {}", vocabulary.end)
                                                     : "A");
  if (is_bert)
    require("pair", fmt::format("{0} A {1} B:1 {1}:1", vocabulary.start, vocabulary.end));
}

void read_step(const Config& step, Vocabulary& vocabulary) {
  const std::string type = step.text("type", "");
  const auto named = [&](TokenId id) { return json::array({vocabulary.tokens[id], id}); };
  if (type == "TemplateProcessing") check_template(step, vocabulary);
  if (type == "Precompiled") vocabulary.character_map = step.text("precompiled_charsmap", "");
  if (type == "Replace" && step.text("content", " ") != "▁") step.require("content", " ");
  if (type == "BertProcessing") {
    step.require("cls", named(vocabulary.start));
    step.require("sep", named(vocabulary.end));
  }
}

void read_normalizer(const std::vector<Config>& steps, const Config& settings,
                     Vocabulary& vocabulary) {
  const auto step = std::ranges::find(steps, "BertNormalizer",
                                      [](const Config& each) { return each.text("type", ""); });
  const bool step_prevails = is_listed(kPlainClasses, class_of(settings));
  const auto setting = [&](const char* key, const char* in_step, bool usual) {
    return step != steps.end() && (step_prevails || !settings.all().contains(key))
               ? step->flag(in_step, usual)
               : settings.flag(key, usual);
  };
  vocabulary.lowers_case = setting("do_lower_case", "lowercase", true);
  vocabulary.strips_accents = setting("strip_accents", "strip_accents", vocabulary.lowers_case);
  vocabulary.splits_ideographs = setting("tokenize_chinese_chars", "handle_chinese_chars", true);
}

}  // namespace

void check_tokenizer_class(const Config& file, const std::string& method) {
  const std::string name = class_of(file);
  if (!name.empty() && !is_listed(kPlainClasses, name) &&
      !is_listed(method_named(method).classes, name))
    file.refuse_setting("tokenizer_class");
}

void read_steps(const Config& whole, const Config& settings, Vocabulary& vocabulary) {
  const Method& method = method_named(vocabulary.method);
  settings.check({method.settings, kTokenizerSettings, kNamedTokens});
  whole.check({kTokenizerFile});
  const Config model = whole.part("model");
  model.require("type", method.type);
  model.check({method.model});
  const std::vector<Config> steps = checked_steps(whole, method.name);
  for (const Config& step : steps) read_step(step, vocabulary);
  // Without one, a family's own class still adds the start and the end.
  if (method.name != "byte-pairs" && is_listed(kPlainClasses, class_of(settings)) &&
      whole.all().contains("post_processor") && !whole.has("post_processor"))
    whole.refuse_setting("post_processor", "Headway ends every text with a special token");
  if (method.name == "word-pieces") {
    model.require("unk_token", vocabulary.tokens[vocabulary.unknown]);
    read_normalizer(steps, settings, vocabulary);
  } else if (method.name == "unigram") {
    model.require("unk_id", vocabulary.unknown);
    vocabulary.tidies_spaces = settings.flag("clean_up_tokenization_spaces", false);
  }
}

}  // namespace headway::importer
