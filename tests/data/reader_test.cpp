// Reading text as people's files really come.
#include "data/reader.h"

#include <gtest/gtest.h>
#include <zlib.h>
#include <zstd.h>

#include "data/holdout.h"
#include "helpers/files.h"

namespace headway::testing {
namespace {

std::string zstd_of(const std::string& text) {
  std::string packed(ZSTD_compressBound(text.size()), '\0');
  packed.resize(ZSTD_compress(packed.data(), packed.size(), text.data(), text.size(), 1));
  return packed;
}

std::string utf16_of(std::u16string_view text, bool big_endian) {
  std::string bytes(bytes_of(u"\uFEFF" + std::u16string(text)));
  for (size_t i = 0; big_endian && i < bytes.size(); i += 2) std::swap(bytes[i], bytes[i + 1]);
  return bytes;
}

class Reader : public FolderTest {
 protected:
  // The pieces, with '|' after each and '$' after a record.
  std::string pieces_of(const std::vector<std::string>& paths, const TextFormat& format = {}) {
    std::string all;
    read_text(open_text(paths, format, path("")), [&](const Piece& piece) {
      all += std::string(piece.text) + (piece.ends_record ? "$" : "|");
    });
    return all;
  }

  std::string pieces_in(const std::string& contents, const std::string& name = "a.txt") {
    return pieces_of({write(name, contents)});
  }

  std::string error_in(const std::string& contents, const std::string& name = "a.txt") {
    return refusal_of([&] { pieces_in(contents, name); });
  }

  std::string gzip_of(const std::string& text) {
    gzFile file = gzopen(path("packed").c_str(), "wb");
    gzwrite(file, text.data(), text.size());
    gzclose(file);
    return read_file(path("packed"));
  }
};

TEST_F(Reader, MarksLineEndsAndCompressionChangeNothing) {
  // Long enough that line ends and characters fall across the reader's blocks.
  const std::string clean = sample_text(300'000) + replace_all(sample_text(9000), "\n", " ") +
                            "\n" + std::string(5000, 'x') + "\n";
  const std::string expected = pieces_in(clean);
  EXPECT_EQ(replace_all(expected, "|", ""), clean);
  const std::string windows = replace_all(clean, "\n", "\r\n");
  const std::string skippable("\x5E\x2A\x4D\x18\2\0\0\0hi", 10);
  for (const std::string& variant :
       {"\uFEFF" + clean, windows, clean.substr(0, clean.size() - 1), gzip_of("\uFEFF" + windows),
        zstd_of(clean), gzip_of(clean.substr(0, 1)) + gzip_of(clean.substr(1)),
        zstd_of(clean.substr(0, 7)) + zstd_of(clean.substr(7)),
        gzip_of(clean) + std::string(100'000, '\0'),
        std::string(skippable).append(zstd_of(clean)).append(skippable)}) {
    EXPECT_TRUE(pieces_in(variant) == expected) << variant.substr(0, 20);
  }
}

TEST_F(Reader, Utf16WithAMarkIsConverted) {
  std::u16string wide;
  std::string narrow;
  for (int i = 0; i < 20'000; ++i) {
    wide += u"é日😀x\r\n";
    narrow += "é日😀x\n|";
  }
  EXPECT_TRUE(pieces_in(utf16_of(wide, false)) == narrow);
  EXPECT_TRUE(pieces_in(utf16_of(wide, true)) == narrow);
  EXPECT_THAT(error_in(utf16_of(std::u16string(u"ok\nbad ") + char16_t{0xD800} + u"!\n", false)),
              HasSubstr("a.txt:2:"));
  EXPECT_THAT(error_in(utf16_of(u"odd", false) + "x"), HasSubstr("a.txt:1:"));
}

TEST_F(Reader, OnlyLfAndCrlfEndALine) {
  EXPECT_EQ(pieces_in("a\rb\u2028c\u0085d\fe\r\r\nf"), "a\rb\u2028c\u0085d\fe\r\n|f\n|");
}

TEST_F(Reader, InvalidUtf8IsReportedWithFileAndLine) {
  for (const std::string bad :
       {"\xE9", "\xC0\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xE6\x97"}) {
    EXPECT_THAT(error_in("one\r\ntwo\rstill two\n" + std::string(9000, 'x') + bad + "\nfour\n"),
                AllOf(HasSubstr("a.txt:3:"), HasSubstr("UTF-8")));
  }
}

TEST_F(Reader, BinaryEmptyMissingAndCutFilesAreRefusedByName) {
  EXPECT_THAT(error_in(std::string("\x89PNG\r\n\x1A\n\0\0", 10), "a.png"),
              HasSubstr("a.png is a binary file"));
  for (const std::string& nothing : {std::string(), std::string("\uFEFF"), gzip_of("")})
    EXPECT_THAT(error_in(nothing), HasSubstr("a.txt is empty"));
  EXPECT_THAT(refusal_of([&] { pieces_of({path("absent.txt")}); }),
              HasSubstr("absent.txt: No such file"));
  for (const std::string& packed : {gzip_of(sample_text(9000)), zstd_of(sample_text(9000))}) {
    EXPECT_THAT(error_in(packed.substr(0, packed.size() - 3)),
                HasSubstr("a.txt ends in the middle"));
    EXPECT_THAT(error_in(packed.substr(0, 4) + std::string(99, '\xFF')),
                HasSubstr("a.txt is a damaged"));
  }
}

TEST_F(Reader, FoldersAreReadInOrderOfNameWithoutHiddenFiles) {
  write("d/b/2.txt", "two");
  write("d/c.txt.zst", zstd_of("three"));
  write("d/a.txt", "one");
  write("d/.git/index", std::string(9, '\0'));
  EXPECT_EQ(pieces_of({path("d"), write("e.txt", "four")}), "one\n|$two\n|$three\n|$four\n|$");
  fs::create_directory(path("none"));
  EXPECT_THAT(refusal_of([&] { pieces_of({path("none")}); }), HasSubstr("holds no files"));
}

TEST_F(Reader, LinksInAFolderAreFollowed) {
  write("d/a.txt", "one");
  write("elsewhere/b.txt", "two");
  fs::create_directory_symlink(path("elsewhere"), path("d/link"));
  fs::create_directory_symlink(path("d"), path("elsewhere/back"));
  EXPECT_EQ(pieces_of({path("d")}), "one\n|$two\n|$");
}

TEST_F(Reader, JsonLinesGiveOneRecordEach) {
  const std::string records =
      "\uFEFF{\"text\": \"a\\nb \\u00e9\", \"title\": \"T\"}\r\n\n{\"text\": \"\", \"title\": "
      "null}\n{\"title\": \"U\", \"text\": \"c\"}";
  EXPECT_EQ(pieces_in(records, "a.jsonl"), "a\n|b é$c$");
  EXPECT_EQ(pieces_in(gzip_of(records), "A.JSONL.GZ"), "a\n|b é$c$");
  EXPECT_EQ(
      pieces_of({write("a.data", records), write("b.txt", "plain")}, {{"title", "text"}, true}),
      "T\n|a\n|b é$U\n|c$plain\n|$");
}

TEST_F(Reader, ABadRecordIsReportedWithItsLine) {
  const auto error_after_one = [&](const std::string& line) {
    return error_in("{\"text\": \"a\"}\n" + line, "a.jsonl");
  };
  EXPECT_THAT(error_after_one("{\"text\": \"cut"),
              HasSubstr("a.jsonl, line 2: this is not valid JSON"));
  EXPECT_THAT(error_after_one(std::string(100'000, '[') + std::string(100'000, ']')),
              HasSubstr("a.jsonl, line 2:"));
  EXPECT_THAT(error_after_one("{\"body\": \"b\"}"),
              AllOf(HasSubstr("a.jsonl, line 2:"), HasSubstr("--text-field from: body")));
  EXPECT_THAT(error_after_one("{\"text\": {\"a\": 5}}"), HasSubstr("from: text.a"));
  EXPECT_THAT(error_in("\n\n", "a.jsonl"), HasSubstr("is empty"));
}

TEST_F(Reader, AVeryLongLineComesInBoundedPieces) {
  std::string line;
  while (line.size() < 3'000'000) line += "日本語";
  size_t total = 0;
  read_text(open_text({write("a.txt", line)}, {}, path("")), [&](const Piece& piece) {
    EXPECT_LE(piece.text.size(), kLongestPiece);
    total += piece.text.size();
  });
  EXPECT_EQ(total, line.size() + 1);
}

TEST_F(Reader, ATextThatChangesBetweenPassesIsNoticed) {
  const ScannedText text = scan_text(open_text({write("a.txt", "before")}, {}, path("")));
  write("a.txt", "after");
  EXPECT_THAT(refusal_of([&] { read_split(text, {}, [](const Piece&, bool) {}); }),
              HasSubstr("changed"));
}

}  // namespace
}  // namespace headway::testing
