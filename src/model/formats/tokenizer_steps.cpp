#include "model/formats/tokenizer_steps.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/words.h"
#include "tokenize/imported/word_pattern.h"

namespace headway::formats {
namespace {

using nlohmann::json;

// Padding and truncation happen only if a caller asks for them.
constexpr Keys kTokenizerFile = {
    .honoured = "added_tokens normalizer pre_tokenizer model post_processor decoder",
    .inert = "version padding truncation"};

constexpr Keys kTokenizerSettings = {
    .honoured = "tokenizer_class added_tokens_decoder truncation_side chat_template",
    // Where it came from, and how a caller's batches are padded and cut.
    .inert =
        "name_or_path _name_or_path _commit_hash transformers_version backend is_local "
        "local_files_only use_fast from_slow processor_class tokenizer_file full_tokenizer_file "
        "vocab_file merges_file special_tokens_map_file model_max_length max_len max_length stride "
        "truncation truncation_strategy padding padding_side pad_to_multiple_of pad_token_type_id "
        "model_input_names trim_offsets vocab_size use_default_system_prompt",
    .fixed = R"({"split_special_tokens": false})"};

struct Method {
  std::string_view name;
  std::string_view classes;
  std::string_view type;  // of its model
  Keys model;
  Keys settings;
};

constexpr std::array<Method, 5> kMethods = {
    {{"byte-pairs",
      "GPT2Tokenizer Qwen2Tokenizer LlamaTokenizer RobertaTokenizer",
      "BPE",
      // With a token for what is unknown, every byte must have one of its own.
      {"type vocab merges ignore_merges unk_token", "fuse_unk byte_fallback", R"({"dropout": 0})"},
      // transformers does not clean up the text of pairs.
      {"add_bos_token", "clean_up_tokenization_spaces legacy", R"({"errors": "replace"})"}},
     {"character-pairs",
      "LlamaTokenizer",
      "BPE",
      {"type vocab merges byte_fallback", "unk_token fuse_unk", R"({"dropout": 0})"},
      // tokenizer.json says where a space is added.
      {"add_bos_token", "clean_up_tokenization_spaces legacy add_prefix_space"}},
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
      "T5Tokenizer XLMRobertaTokenizer",
      "Unigram",
      {"type vocab unk_id"},
      // Only the tokenizer that reads spiece.model has a legacy behaviour, and only BERT's the
      // rest.
      {"extra_ids clean_up_tokenization_spaces", "legacy do_lower_case tokenize_chinese_chars",
       R"({"add_prefix_space": true, "add_eos_token": true})"}},
     {"two-sided",
      "MarianTokenizer",
      "",
      {},
      {"clean_up_tokenization_spaces", "source_lang target_lang source_spm target_spm vocab"}}}};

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

constexpr Keys kMarkingSpaces = {"prepend_scheme add_prefix_space split", "",
                                 R"({"replacement": "▁", "str_rep": "▁"})"};

constexpr std::array<Step, 30> kSteps = {
    {{"byte-pairs", "normalizer", "NFC"},
     {"byte-pairs", "pre_tokenizer", "Digits", {"individual_digits"}},
     {"byte-pairs", "pre_tokenizer", "Split", {"pattern", "", R"({"behavior": "Isolated"})"}},
     {"byte-pairs", "pre_tokenizer", "ByteLevel", {"use_regex", "trim_offsets"}, true},
     {"byte-pairs", "post_processor", "ByteLevel", kOffsetsOnly},
     {"byte-pairs", "post_processor", "TemplateProcessing", kTemplate},
     {"byte-pairs",
      "post_processor",
      "RobertaProcessing",
      {"cls sep", "add_prefix_space trim_offsets"}},
     {"byte-pairs", "decoder", "ByteLevel", kOffsetsOnly},
     {"character-pairs", "normalizer", "Prepend", {.fixed = R"({"prepend": "▁"})"}},
     {"character-pairs",
      "normalizer",
      "Replace",
      {.fixed = R"({"pattern": {"String": " "}, "content": "▁"})"}},
     {"character-pairs", "pre_tokenizer", "Metaspace", kMarkingSpaces},
     {"character-pairs", "post_processor", "TemplateProcessing", kTemplate},
     {"character-pairs",
      "decoder",
      "Replace",
      {.fixed = R"({"pattern": {"String": "▁"}, "content": " "})"}},
     {"character-pairs", "decoder", "Metaspace", kMarkingSpaces},
     {"character-pairs", "decoder", "ByteFallback"},
     {"character-pairs", "decoder", "Fuse"},
     {"character-pairs",
      "decoder",
      "Strip",
      {.fixed = R"({"content": " ", "start": 1, "stop": 0})"}},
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
     {"unigram",
      "post_processor",
      "RobertaProcessing",
      {"cls sep", "add_prefix_space trim_offsets"}},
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

std::vector<Config> steps_of(const Config& whole, const char* stage) {
  std::vector<Config> steps;
  add_steps(whole.part(stage), steps);
  return steps;
}

bool has_step(const std::vector<Config>& steps, std::string_view type) {
  return std::ranges::any_of(steps,
                             [&](const Config& step) { return step.text("type", "") == type; });
}

// A stage that the file does not mention is as the family has it.
std::vector<Config> checked_steps(const Config& whole, std::string_view method) {
  std::vector<Config> all;
  for (const char* stage : {"normalizer", "pre_tokenizer", "post_processor", "decoder"}) {
    const std::vector<Config> steps = steps_of(whole, stage);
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
      if (is_here(wanted) && wanted.needed && whole.all().contains(stage) &&
          !has_step(steps, wanted.type))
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

// Headway itself puts these tokens round a text, so the template must agree. For pairs, it may name
// a token to begin with.
void read_template(const Config& step, Vocabulary& vocabulary) {
  const std::vector<std::string> items = words_of(layout_of(step, "single", false));
  if (vocabulary.method.ends_with("-pairs") && items.size() == 2) {
    const json id = json::parse(items[0], nullptr, false);
    if (id.is_number_unsigned() && id < vocabulary.tokens.size())
      vocabulary.start = id.get<TokenId>();
  }
  const bool is_bert = vocabulary.mask >= 0;
  const auto require = [&](const char* key, const std::string& layout) {
    if (step.has(key) && layout_of(step, key, is_bert) != layout)
      step.refuse_setting(key, fmt::format("Headway lays out the ids as '{}'", layout));
  };
  require("single", is_bert ? fmt::format("{} A {}", vocabulary.start, vocabulary.end)
                    : vocabulary.method == "unigram" ? fmt::format("A {}", vocabulary.end)
                    : vocabulary.start >= 0          ? fmt::format("{} A", vocabulary.start)
                                                     : "A");
  if (is_bert)
    require("pair",
            fmt::format(fmt::runtime(vocabulary.doubles_separator() ? "{0} A {1} {1} B {1}"
                                                                    : "{0} A {1} B:1 {1}:1"),
                        vocabulary.start, vocabulary.end));
}

void read_step(const Config& step, Vocabulary& vocabulary) {
  const std::string type = step.text("type", "");
  const auto named = [&](TokenId id) { return json::array({vocabulary.tokens[id], id}); };
  if (type == "TemplateProcessing") read_template(step, vocabulary);
  if (type == "Precompiled") vocabulary.character_map = step.text("precompiled_charsmap", "");
  if (type == "Replace" && step.text("content", " ") != "▁") step.require("content", " ");
  if (type == "RobertaProcessing" && vocabulary.mask < 0) step.refuse_setting("type");
  if (type == "BertProcessing" || type == "RobertaProcessing") {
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

void read_byte_pairs(const Config& whole, Vocabulary& vocabulary) {
  const Config model = whole.part("model");
  vocabulary.composes = has_step(steps_of(whole, "normalizer"), "NFC");
  vocabulary.prefers_words = model.flag("ignore_merges", false);
  if (const auto unknown = std::ranges::find(vocabulary.tokens, model.text("unk_token", ""));
      unknown != vocabulary.tokens.end() && !unknown->empty())
    vocabulary.unknown = static_cast<TokenId>(unknown - vocabulary.tokens.begin());

  std::vector<std::string>& patterns = vocabulary.patterns;
  const std::vector<Config> steps = steps_of(whole, "pre_tokenizer");
  for (const Config& step : steps) {
    const std::string type = step.text("type", "");
    if (type == "Digits") {
      patterns.emplace_back(step.flag("individual_digits", false) ? "\\p{N}" : "\\p{N}+");
    } else if (type == "Split") {
      patterns.push_back(step.part("pattern").text("Regex", ""));
      if (patterns.back().empty()) step.refuse_setting("pattern", "it must be a Regex");
    } else if (&step != &steps.back()) {
      whole.refuse_setting("pre_tokenizer", "ByteLevel must be its last step");
    } else if (!step.flag("use_regex", true)) {
      if (patterns.empty()) patterns.emplace_back(kWholeTextPattern);
    } else if (!patterns.empty()) {
      patterns.emplace_back(kGpt2Pattern);
    }
  }
}

// Older files mark spaces in the normalizer, and newer ones in the pre-tokenizer.
void read_character_pairs(const Config& whole, Vocabulary& vocabulary) {
  const std::vector<Config> older = steps_of(whole, "normalizer");
  const std::vector<Config> newer = steps_of(whole, "pre_tokenizer");
  if (newer.size() > 1 || (newer.empty() && !has_step(older, "Replace")))
    whole.refuse_setting("pre_tokenizer", "one step must turn spaces into ▁");
  if (!older.empty() && !vocabulary.normalized.empty())
    whole.refuse_setting("normalizer", "with this, no added token may be normalized");
  for (const Config& step : newer) {
    const std::string scheme = step.text("prepend_scheme", "always");
    if (!is_listed("always first never", scheme)) step.refuse_setting("prepend_scheme");
    if (scheme != "never" && step.flag("add_prefix_space", true)) vocabulary.first_space = scheme;
    vocabulary.cuts_at_spaces = step.flag("split", true);
  }
  if (has_step(older, "Prepend")) vocabulary.first_space = "every";
}

}  // namespace

std::string method_of(const Config& whole, const std::string& usual) {
  const json& model = whole.at("model");
  if (usual == "word-pieces" && model.contains("type") && model.at("type") == "Unigram")
    return "unigram";
  const bool spells_in_bytes = model.contains("byte_fallback") && model.at("byte_fallback") == true;
  return usual == "byte-pairs" && spells_in_bytes &&
                 !has_step(steps_of(whole, "pre_tokenizer"), "ByteLevel")
             ? "character-pairs"
             : usual;
}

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
  const bool of_pairs = method.type == "BPE";
  if (of_pairs && vocabulary.mask < 0) settings.require("add_bos_token", vocabulary.start >= 0);
  // Without one, a family's own class still adds the start and the end.
  if (!of_pairs && is_listed(kPlainClasses, class_of(settings)) &&
      whole.all().contains("post_processor") && !whole.has("post_processor"))
    whole.refuse_setting("post_processor", "Headway ends every text with a special token");
  if (method.name == "word-pieces") {
    model.require("unk_token", vocabulary.tokens[vocabulary.unknown]);
    read_normalizer(steps, settings, vocabulary);
  } else if (method.name == "unigram" || method.name == "two-sided") {
    model.require("unk_id", vocabulary.unknown);
    vocabulary.tidies_spaces = settings.flag("clean_up_tokenization_spaces", false);
  } else if (method.name == "byte-pairs") {
    read_byte_pairs(whole, vocabulary);
  } else {
    read_character_pairs(whole, vocabulary);
  }
}

}  // namespace headway::formats
