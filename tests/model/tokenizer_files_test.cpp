// The keys of a Hugging Face tokenizer's files.
#include "model/formats/tokenizer_files.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "helpers/files.h"

namespace headway::testing {
namespace {

class ImportedTokens : public FolderTest {
 protected:
  using Tokens = std::vector<TokenId>;

  static constexpr const char* kWordPieces = R"({"model": {"vocab": {"[PAD]": 0, "[UNK]": 1,
    "[CLS]": 2, "[SEP]": 3, "[MASK]": 4, "a": 5, "##b": 6, "b": 7}}})";
  static constexpr const char* kUnigrams = R"({"model": {"vocab": [["<pad>", 0], ["</s>", 0],
    ["<unk>", 0], ["▁", -2], ["a", -3], [".", -3]]}})";

  // As it is after being stored and opened again.
  Tokenizer read(const std::string& method, const std::string& changes = "{}") {
    auto whole = nlohmann::json::parse(method == "unigram" ? kUnigrams : kWordPieces);
    whole.update(nlohmann::json::parse(changes), true);
    write("tokenizer.json", whole.dump());
    return Tokenizer::parse(
        formats::read_tokenizer(path(""), method, {.cuts_texts = true}).stored(), "stored");
  }

  Tokenizer with_added(const std::string& keys) {
    return read("word-pieces", R"({"added_tokens": [{"id": 8, )" + keys + "}]}");
  }
};

TEST_F(ImportedTokens, ANormalizedTokenIsFoundInTheNormalText) {
  std::vector<Extent> extents;
  EXPECT_EQ(with_added(R"("content": "Café", "normalized": true)").encode("A CAFÉb", extents),
            (Tokens{5, 8, 7}));
  EXPECT_EQ(extents.at(1).begin, 2);
  EXPECT_EQ(extents.at(1).end, 7);
  // The pieces of a word never include an added token.
  EXPECT_EQ(with_added(R"("content": "cafe", "normalized": false)").encode("CAFE cafe"),
            (Tokens{1, 8}));
}

TEST_F(ImportedTokens, ASingleWordIsNotFoundWithinAnother) {
  EXPECT_EQ(with_added(R"("content": "bb", "single_word": true)").encode("abb bb bbb"),
            (Tokens{5, 6, 6, 8, 7, 6, 6}));
}

TEST_F(ImportedTokens, ATokenSwallowsTheSpacesThatItStrips) {
  std::vector<Extent> left;
  std::vector<Extent> right;
  EXPECT_EQ(with_added(R"("content": "<x>", "lstrip": true)").encode("a \t<x>  b", left),
            (Tokens{5, 8, 7}));
  EXPECT_EQ(with_added(R"("content": "<x>", "rstrip": true)").encode("a \t<x>  b", right),
            (Tokens{5, 8, 7}));
  EXPECT_EQ(std::pair(left.at(1).begin, left.at(1).end), std::pair(1UL, 6UL));
  EXPECT_EQ(std::pair(right.at(1).begin, right.at(1).end), std::pair(3UL, 8UL));
}

TEST_F(ImportedTokens, TheOlderFilesAddTokensAndNameRoles) {
  write("added_tokens.json", R"({"<END>": 8, "New": 9, "<X>": 10})");
  write("special_tokens_map.json",
        R"({"sep_token": {"content": "<END>"}, "additional_special_tokens": ["<X>"]})");
  const Tokenizer tokenizer = read("word-pieces");
  EXPECT_EQ(tokenizer.end_of_document(), 8);
  EXPECT_EQ(tokenizer.encode("<END> NEW <X> <x>"), (Tokens{8, 9, 10, 1, 1, 1}));
  write("added_tokens.json", R"({"<END>": 8, "<X>": 10})");
  EXPECT_THAT(refusal_of([&] { read("word-pieces"); }), HasSubstr("no token with the id 9"));
}

TEST_F(ImportedTokens, ATranslatorWritesAddedTokensAndTidiesSpaces) {
  const std::string added = R"({"added_tokens": [{"id": 6, "content": "{", "special": false}]})";
  const Tokens ids = read("unigram", added).encode("a{ .<pad></s>");
  EXPECT_EQ(ids, (Tokens{3, 4, 6, 3, 5, 0, 1}));
  EXPECT_EQ(read("unigram", added).decode(ids), " a{ .");
  write("tokenizer_config.json", R"({"clean_up_tokenization_spaces": true})");
  EXPECT_EQ(read("unigram", added).decode(ids), " a{.");
}

TEST_F(ImportedTokens, CharacterPairsPutASpaceWhereTheirFileSays) {
  nlohmann::json whole =
      nlohmann::json::parse(R"({"model": {"byte_fallback": true, "merges": [["▁", "a"]],
    "vocab": {"<s>": 256, "</s>": 257, "▁": 258, "a": 259, "▁a": 260}},
    "added_tokens": [{"id": 256, "content": "<s>"}],
    "post_processor": {"type": "TemplateProcessing", "special_tokens": {"<s>": {"ids": [256]}},
      "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}]}})");
  for (int byte = 0; byte < 256; ++byte)
    whole["model"]["vocab"][fmt::format("<0x{:02X}>", byte)] = byte;
  const auto with = [&](const char* steps) {
    nlohmann::json changed = whole;
    changed.update(nlohmann::json::parse(steps));
    write("tokenizer.json", changed.dump());
    return Tokenizer::parse(formats::read_tokenizer(path(""), "byte-pairs").stored(), "stored");
  };
  const Tokenizer older = with(
      R"({"normalizer": {"type": "Sequence", "normalizers": [{"type": "Prepend"}, {"type": "Replace"}]}})");
  const Tokenizer newer = with(
      R"({"pre_tokenizer": {"type": "Metaspace", "prepend_scheme": "first", "split": false}})");
  EXPECT_EQ(older.encode(" a<s>a"), (Tokens{258, 260, 256, 260}));
  EXPECT_EQ(newer.encode(" a<s>a"), (Tokens{260, 256, 259}));
  EXPECT_EQ(older.encode_with(" a", {.continues = true}), (Tokens{260}));
  EXPECT_EQ(newer.encode("aé"), (Tokens{260, 0xC3, 0xA9}));
  EXPECT_EQ(newer.decode(Tokens{260, 0xC3, 0xA9}), " aé");
  EXPECT_EQ(newer.start_of_text(), 256);
}

TEST_F(ImportedTokens, WhatWouldGiveOtherIdsIsRefusedByItsPlace) {
  for (
      const auto& [method, changes, place] : std::vector<std::array<std::string, 3>>{
          {"word-pieces", R"({"model": {"continuing_subword_prefix": "@@"}})",
           "model.continuing_subword_prefix"},
          {"word-pieces", R"({"model": {"max_input_chars_per_word": 20}})",
           "model.max_input_chars_per_word"},
          {"word-pieces", R"({"model": {"unk_token": "a"}})", "model.unk_token"},
          {"word-pieces", R"({"model": {"type": "WordLevel"}})", "model.type"},
          {"word-pieces", R"({"normalizer": null})", "normalizer"},
          {"word-pieces", R"({"normalizer": {"type": "BertNormalizer", "clean_text": false}})",
           "normalizer.clean_text"},
          {"word-pieces", R"({"post_processor": {"type": "RobertaProcessing"}})",
           "post_processor.type"},
          {"word-pieces", R"({"post_processor": {"type": "BertProcessing", "cls": ["a", 5]}})",
           "post_processor.cls"},
          {"word-pieces", R"({"added_tokens": [{"id": 8, "content": "x", "fuzzy": true}]})",
           "added_tokens.0.fuzzy"},
          {"word-pieces", R"({"added_tokens": [{"id": 5, "content": "x"}]})", "added_tokens.0.id"},
          {"unigram", R"({"model": {"byte_fallback": true}})", "model.byte_fallback"},
          {"unigram", R"({"model": {"unk_id": 0}})", "model.unk_id"},
          {"unigram", R"({"decoder": {"type": "ByteLevel"}})", "decoder.type"},
          {"unigram",
           R"({"post_processor": {"type": "TemplateProcessing", "single": [{"Sequence": {"id": "A"}}]}})",
           "post_processor.single"},
          {"unigram",
           R"({"pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "Metaspace", "prepend_scheme": "never"}]}})",
           "pre_tokenizer.pretokenizers.0.prepend_scheme"}}) {
    EXPECT_THAT(refusal_of([&] { read(method, changes); }),
                AllOf(HasSubstr("tokenizer.json:"), HasSubstr("whose " + place + " is")));
  }
  write("tokenizer_config.json", R"({"truncation_side": "left"})");
  EXPECT_THAT(refusal_of([&] { read("word-pieces"); }), HasSubstr("truncation_side"));
  write("tokenizer_config.json", R"({"extra_ids": 100})");
  EXPECT_THAT(refusal_of([&] { read("unigram"); }), HasSubstr("<extra_id_0>"));
}

}  // namespace
}  // namespace headway::testing
