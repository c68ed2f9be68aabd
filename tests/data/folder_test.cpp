// Which files of a folder are read.
#include "data/folder.h"

#include <gtest/gtest.h>

#include "helpers/files.h"
#include "helpers/process.h"

namespace headway::testing {
namespace {

class SourceTree : public FolderTest {
 protected:
  void add(const std::vector<std::string>& names) {
    for (const std::string& name : names) write("d/" + name, sample_text(2000));
  }

  [[nodiscard]] std::string listed(const TextFormat& format = {}) const {
    std::string names;
    for (const Source& source : open_text({path("d")}, format, path("")).sources)
      names += source.name.substr(path("d/").size()) + " ";
    return names;
  }
};

TEST_F(SourceTree, WhatIsNoTextIsSkippedAndCountedButRefusedByName) {
  add({"a.py", "model/model.safetensors", "model/config.json"});
  write("d/empty.py", "");
  write("d/a.pyc", std::string("ab\0c", 4));
  write("d/late.txt", sample_text(200'000) + "caf\xE9\n");
  fs::create_symlink(path("absent"), path("d/link"));
  EXPECT_EQ(listed(), "a.py ");
  EXPECT_THAT(describe_skipped(open_text({path("d")}, {}, path(""))),
              AllOf(HasSubstr("2 binary or not valid text"), HasSubstr("1 empty"),
                    HasSubstr("1 holding a model"), HasSubstr("1 linked to nothing")));
  EXPECT_THAT(Process("headway train d/a.pyc --dry-run", path("")).wait().err,
              HasSubstr("is a binary file"));
  fs::remove(path("d/a.py"));
  EXPECT_THAT(refusal_of([&] { return listed(); }),
              HasSubstr("no files to read. Skipped: 2 binary"));
}

TEST_F(SourceTree, JsonLinesWithoutTextAreSkippedUnlessTheyAreTheData) {
  add({"a.py"});
  write("d/log.jsonl", "{\"step\": 1}\n");
  write("d/broken.jsonl", "{\"text\": \"a\"}\n{\"text\n");
  write("d/good.jsonl", "{\"text\": \"a\"}\n");
  EXPECT_EQ(listed(), "a.py good.jsonl ");
  write("d/a.py", "pass\n");
  EXPECT_THAT(refusal_of([&] { return listed(); }), HasSubstr("broken.jsonl, line 2"));
}

TEST_F(SourceTree, GitsRulesForIgnoringHold) {
  add({"a.log", "keep.log", "build/a", "src/build/a", "src/out", "out/a", "doc/x/y/a.tmp",
       "doc/a.tmp", "a.tmp", "src/own.c", "own.c", "src/b.log", "all/a", "#a"});
  write("d/.gitignore", "#a\r\n*.log \r\n!keep.log\n\n/build\nout/\ndoc/**/*.tmp\nall/**\n");
  write("d/src/.gitignore", "own.c\n!b.log");
  EXPECT_EQ(listed(), "#a a.tmp keep.log own.c src/b.log src/build/a src/out ");
  EXPECT_THAT(listed({.detect = false}), HasSubstr("a.log")) << "as a stored run read them";
}

TEST_F(SourceTree, IncludeAndExcludeNameFilesOrFolders) {
  add({"a.py", "a.md", "lib/b.py", "lib/test/c.py", "doc/d.md"});
  EXPECT_EQ(listed({.include = {"*.py"}, .exclude = {"test"}}), "a.py lib/b.py ");
  EXPECT_EQ(listed({.include = {"doc", "./lib/*.py"}}), "doc/d.md lib/b.py ");

  const std::string script =
      "headway train d --include '*.py' --exclude test --steps 2 --out m && "
      "headway train d --resume --out m";
  const Outcome outcome = Process(script, path("")).wait();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("in 2 files"), HasSubstr("2 not named by --include")));
}

}  // namespace
}  // namespace headway::testing
