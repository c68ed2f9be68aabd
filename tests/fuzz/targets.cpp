// What the fuzzer gives its inputs to; $HEADWAY_FUZZ names one. A reader may refuse an input. Any
// other exception is a fault, and so is a property that does not hold.
#include <cstdlib>
#include <map>
#include <stdexcept>

#include "base/unicode.h"
#include "chat/replies.h"
#include "compile/decoding_step.h"
#include "data/chats.h"
#include "data/pairs.h"
#include "data/reader.h"
#include "decode/grammar/json_schema.h"
#include "metrics/brackets.h"
#include "model/formats/checkpoint.h"
#include "model/formats/tokenizer_files.h"
#include "model/tensor_file.h"
#include "serve/completion_request.h"
#include "tasks/labelled/items.h"
#include "tasks/labelled/label_forms.h"
#include "tasks/pairs/line_parts.h"

namespace headway {
namespace {

constexpr std::string_view kSample = "  The cat's café, 12 ﬁsh ▁ 日本語\t[SEP]</s>\n\n😀 ab abc";

void expect(bool holds, const char* property) {
  if (!holds) throw std::logic_error(property);
}

// Not through `write_file`, which would wait for the disk.
std::string place(const std::string& name, std::string_view bytes) {
  const fs::path path = fs::path(std::getenv("HEADWAY_FUZZ_FOLDER")) / name;
  fs::create_directories(path.parent_path());
  fs::remove(path);
  File::append(path).write(bytes);
  return path.string();
}

void unless_refused(const std::function<void()>& read) {
  try {
    read();
  } catch (const InputError&) {
    // On purpose: this is the right answer to bad input.
  }
}

const Model& blank_model() {
  static const Model model{.architecture = {},
                           .tokenizer = Tokenizer::of_characters({}),
                           .context = 64,
                           .chat = ChatTemplate{"{{ messages[-1].content }}:"}};
  return model;
}

void use_tokenizer(const Tokenizer& tokenizer) {
  std::vector<Extent> extents;
  const std::vector<TokenId> ids = tokenizer.encode(kSample, extents);
  const std::string decoded = tokenizer.decode(ids);
  expect(ids == tokenizer.encode(kSample) && ids.size() == extents.size(), "extents are by token");
  for (const auto& [begin, end] : extents)
    expect(begin <= end && end <= kSample.size(), "an extent is within the text");
  expect(tokenizer.imported() != nullptr || decoded == kSample, "our own tokenizers are lossless");
}

void fuzz_architectures(std::string_view bytes) {
  const Architecture architecture = load_architecture(place("a.arch", bytes));
  const std::string printed = to_string(architecture);
  try {
    expect(to_string(parse_architecture(printed, "printed")) == printed, "printing is stable");
  } catch (const InputError& error) {
    throw std::logic_error(std::string("what is printed parses: ") + error.what());
  }
  const Sizes sizes{.vocab = 11, .context = 4};
  lower(architecture, sizes, Mode::training);
  derive_decoding_step(
      keep_output(lower(architecture, sizes, Mode::inference), kLogitsOutput, false), 1);
}

void fuzz_tensors(std::string_view bytes) {
  const fs::path path = place("model.safetensors", bytes);
  unless_refused([&] { const TensorFile ours(path); });
  const formats::Checkpoint theirs(path.parent_path(), "bert.");
  for (const std::string& name : theirs.names())
    unless_refused([&] { static_cast<void>(theirs.read(name)); });
}

void fuzz_trees(std::string_view bytes) {
  const Lines lines = read_lines(place("a.ptb", bytes));
  unless_refused([&] { metrics::parse_bracket_rules(lines); });
  const metrics::BracketRules rules = metrics::usual_bracket_rules();
  const std::vector<Tree> trees = parse_trees(lines);
  for (const Tree& tree : trees) {
    metrics::bracket_counts(tree, trees[0], rules);
    to_string(without_labels(tree, rules.deleted));
    if (tree.leaves.empty()) continue;
    const std::string printed = to_string(tree);
    expect(to_string(parse_trees({"printed", {printed}}).at(0)) == printed, "printing is stable");
  }
}

// The target stands for whatever a model might write.
void keep_spans_of(const TextPair& pair) {
  const auto [sentences, after] = split_line(pair.source, {true, true, true}, nullptr);
  std::string whole;
  for (const auto& [before, text, spans] : sentences) {
    whole += before + text;
    StandIns numbers;
    for (size_t i = 0; i < spans.size(); ++i) numbers.emplace_back(std::to_string(47 + i));
    const std::string restored = restore_spans(pair.target, text, spans, numbers).text;
    expect(valid_utf8_length(restored) == restored.size(), "a translation is UTF-8");
    for (const KeptSpan& span : spans)
      expect(restored.find(trim(span.text)) != std::string::npos, "a span is kept");
  }
  expect(whole + after == pair.source, "the parts make up the line");
  const Glossary glossary({{pair.target, "term"}}, "a glossary");
  split_line(pair.source, {true, true, true}, &glossary);
}

void fuzz_tables(std::string_view bytes) {
  for (const char* name : {"a.csv", "a.tsv", "a.json", "a.jsonl", "a.txt"}) {
    const std::string path = place(name, bytes);
    unless_refused([&] {
      read_text(open_text({path}, {}, fs::path(path).parent_path()), [](const Piece& piece) {
        expect(valid_utf8_length(piece.text) == piece.text.size(), "a piece is UTF-8");
      });
    });
    unless_refused([&] {
      for (const TextPair& pair : read_pairs({path}, {}).pairs) keep_spans_of(pair);
    });
    unless_refused([&] {
      const Tokenizer& tokenizer = blank_model().tokenizer;
      const ChatTemplate format = plain_template(tokenizer);
      read_chats(path, "", [&](const Chat& chat) {
        for (const MarkedTokens& text :
             ReplyMarker(format, tokenizer, 256).mark(chat.messages, chat.learned).texts)
          expect(text.tokens.back() == tokenizer.end_of_document() && text.in_reply.back(),
                 "a reply is whole");
      });
    });
    unless_refused([&] {
      const labelled::LabelledData data =
          labelled::read_labelled(path, {.learn = labelled::kLearnAny}, blank_model(), true);
      for (const labelled::Item& item : data.items) {
        for (const std::string& text : item.texts)
          expect(valid_utf8_length(text) == text.size(), "a text is UTF-8");
      }
    });
  }
}

void fuzz_tokenizers(std::string_view bytes) {
  use_tokenizer(Tokenizer::parse(std::string(bytes), "a tokenizer"));
}

void fuzz_hub_tokenizers(std::string_view bytes) {
  const size_t merges = std::min(bytes.find("#version"), bytes.size());
  place("old/vocab.json", bytes.substr(0, merges));
  place("old/merges.txt", bytes.substr(merges));
  for (const fs::path file : {place("old/vocab.txt", bytes), place("new/tokenizer.json", bytes)}) {
    for (const char* method : {"byte-pairs", "word-pieces", "unigram"})
      unless_refused([&] { use_tokenizer(formats::read_tokenizer(file.parent_path(), method)); });
  }
}

void fuzz_templates(std::string_view bytes) {
  const jinja::Text text =
      render_chat({std::string(bytes)}, std::array{ChatMessage{"user", std::string(kSample)}});
  expect(valid_utf8_length(text.bytes) == text.bytes.size(), "a chat is UTF-8");
  expect(text.typed.size() == text.bytes.size(), "each byte has an origin");
}

void fuzz_schemas(std::string_view bytes) {
  GrammarReader reader(grammar_of_schema(std::string(bytes)));
  std::string text;
  for (size_t draw = 0; text.size() < 64 && !reader.must_end(); draw += 101) {
    size_t tried = 0;
    while (tried < 256 && !reader.allows(std::string(1, static_cast<char>(draw + tried)))) ++tried;
    if (tried == 256) return;  // it refers to itself and to nothing else
    text += static_cast<char>(draw + tried);
    reader.read(text.substr(text.size() - 1));
  }
  expect(!reader.may_end() || Json::accept(text), "what fits a schema is JSON");
}

void fuzz_requests(std::string_view bytes) {
  static const Workspace no_weights(nullptr);
  static const serve::Options options;
  const Json body = serve::parse_body(std::string(bytes));
  const auto read =
      body.contains("messages") ? serve::read_chat_request : serve::read_completion_request;
  const serve::CompletionRequest request =
      read(body, {"model", blank_model(), no_weights, options});
  Continuation continuation(blank_model(), request.choices.at(0).options);
  const std::vector<float> logits(blank_model().vocab());
  for (int step = 0; step < 4 && !continuation.done(); ++step)
    continuation.advance([&](int64_t /*ignored*/) { return std::span(logits); });
}

}  // namespace
}  // namespace headway

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const auto target = std::map<std::string, void (*)(std::string_view)>{
      {"architectures", headway::fuzz_architectures},
      {"tensors", headway::fuzz_tensors},
      {"trees", headway::fuzz_trees},
      {"tables", headway::fuzz_tables},
      {"tokenizers", headway::fuzz_tokenizers},
      {"hub", headway::fuzz_hub_tokenizers},
      {"templates", headway::fuzz_templates},
      {"schemas", headway::fuzz_schemas},
      {"requests",
       headway::fuzz_requests}}.at(std::getenv("HEADWAY_FUZZ"));
  headway::unless_refused([&] { target({reinterpret_cast<const char*>(data), size}); });
  return 0;
}
